#include "rocesniff/base/mapping.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cerrno>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/base/units.h"

namespace rocesniff {

Mapping::Mapping(std::size_t size, Pages wanted) : size_(size), pages_(wanted) {
  constexpr std::size_t kHugePage = 2 * kMiB;
  mapped_ = wanted == Pages::kOrdinary ? size : (size + kHugePage - 1) / kHugePage * kHugePage;
  const auto map = [this](int flags) {
    return mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  };
  constexpr int kTwoMiBPages = 21 << MAP_HUGE_SHIFT;
  void* memory = wanted == Pages::kReservedHuge ? map(MAP_HUGETLB | kTwoMiBPages) : MAP_FAILED;
  if (memory == MAP_FAILED) {
    memory = map(0);
    if (memory == MAP_FAILED) {
      throw Error(fmt::format("cannot allocate {}: {}. Free memory, or lower the limits", format_size(size),
                              errno_text(errno)));
    }
    const bool huge = wanted != Pages::kOrdinary && madvise(memory, mapped_, MADV_HUGEPAGE) == 0;
    pages_ = huge ? Pages::kTransparentHuge : Pages::kOrdinary;
  }
  madvise(memory, mapped_, MADV_DONTDUMP);
  data_ = static_cast<std::uint8_t*>(memory);
}

Mapping::Mapping(Mapping&& other) noexcept { *this = std::move(other); }

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(mapped_, other.mapped_);
  std::swap(pages_, other.pages_);
  return *this;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, mapped_);
}

}  // namespace rocesniff
