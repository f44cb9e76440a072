#pragma once

#include <array>
#include <cstdint>

#include "rocesniff/analysis/flows/basics.h"
#include "rocesniff/analysis/flows/pool.h"

namespace rocesniff::analysis {

// A set of PSNs that lie within kPsnWindow of each other. Only the parts that hold some take a page.
class PsnBitmap {
 public:
  static constexpr std::uint32_t kPagePsns = 2048;
  struct Page {
    std::array<std::uint64_t, kPagePsns / 64> words{};
  };
  using Pages = Pool<Page>;

  bool empty() const { return count_ == 0; }
  // From the lowest that it holds, to beyond the highest.
  PsnRange span() const { return span_; }
  bool contains(std::uint32_t psn, const Pages& pages) const;

  // Returns how many were not added: for want of a page, or because they do not fit the window with the others.
  std::uint32_t add(PsnRange psns, Pages& pages);
  // Returns how many of them it held.
  std::uint32_t remove(PsnRange psns, Pages& pages);

 private:
  static constexpr std::uint32_t kPages = kPsnWindow / kPagePsns;

  static std::uint32_t page_of(std::uint32_t psn) { return psn / kPagePsns % kPages; }
  static std::uint32_t word_of(std::uint32_t psn) { return psn % kPagePsns / 64; }
  void find_lowest(const Pages& pages);

  PsnRange span_;
  std::uint32_t count_ = 0;
  std::array<std::uint32_t, kPages> page_{};     // Its index in the pool.
  std::array<std::uint16_t, kPages> in_page_{};  // With 0, there is no page.
};

}  // namespace rocesniff::analysis
