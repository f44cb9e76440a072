#pragma once

#include <cstddef>
#include <cstdint>

namespace rocesniff {

// Zeroed, page-aligned memory for large pools. It costs nothing until touched, and is left out of core dumps, since
// it may hold tenants' data.
class Mapping {
 public:
  enum class Pages { kOrdinary, kTransparentHuge, kReservedHuge };

  Mapping() = default;
  // kReservedHuge falls back to transparent huge pages when none are reserved. Throws Error.
  explicit Mapping(std::size_t size, Pages wanted = Pages::kTransparentHuge);
  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  std::uint8_t* data() const { return data_; }
  std::size_t size() const { return size_; }
  Pages pages() const { return pages_; }

 private:
  std::uint8_t* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t mapped_ = 0;
  Pages pages_ = Pages::kOrdinary;
};

}  // namespace rocesniff
