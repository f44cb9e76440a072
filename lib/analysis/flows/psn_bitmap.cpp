#include "rocesniff/analysis/flows/psn_bitmap.h"

namespace rocesniff::analysis {
namespace {

// Calls visit(first PSN, mask) for each 64-bit word that the range touches.
template <typename Visit>
void for_each_word(PsnRange psns, Visit visit) {
  while (!psns.empty()) {
    const std::uint32_t bits = std::min(64 - psns.begin % 64, psns.size());
    visit(psns.begin, ~std::uint64_t{0} >> (64 - bits) << psns.begin % 64);
    psns.begin = wire::psn_add(psns.begin, bits);
  }
}

}  // namespace

bool PsnBitmap::contains(std::uint32_t psn, const Pages& pages) const {
  return span_.contains(psn) && in_page_[page_of(psn)] != 0 &&
         (pages[page_[page_of(psn)]].words[word_of(psn)] >> psn % 64 & 1) != 0;
}

std::uint32_t PsnBitmap::add(PsnRange psns, Pages& pages) {
  PsnRange both = psns;
  if (!empty() && wire::psn_before(span_.begin, psns.begin)) both.begin = span_.begin;
  if (!empty() && wire::psn_before(psns.end, span_.end)) both.end = span_.end;
  if (both.size() > kPsnWindow || !both.contains(psns.begin) || (!empty() && !both.contains(span_.begin)))
    return psns.size();
  span_ = both;
  const std::uint32_t before = count_;
  for_each_word(psns, [&](std::uint32_t psn, std::uint64_t mask) {
    const std::uint32_t at = page_of(psn);
    if (in_page_[at] == 0) {
      const Page* page = pages.take();
      if (page == nullptr) return;
      page_[at] = pages.index_of(*page);
    }
    std::uint64_t& word = pages[page_[at]].words[word_of(psn)];
    in_page_[at] += std::popcount(mask & ~word);
    count_ += std::popcount(mask & ~word);
    word |= mask;
  });
  find_lowest(pages);
  return psns.size() - (count_ - before);
}

std::uint32_t PsnBitmap::remove(PsnRange psns, Pages& pages) {
  const auto offset = [this](std::uint32_t psn) {
    return std::clamp<std::int32_t>(wire::psn_diff(psn, span_.begin), 0, static_cast<std::int32_t>(span_.size()));
  };
  if (offset(psns.begin) >= offset(psns.end)) return 0;
  psns = {wire::psn_add(span_.begin, offset(psns.begin)), wire::psn_add(span_.begin, offset(psns.end))};
  const std::uint32_t before = count_;
  for_each_word(psns, [&](std::uint32_t psn, std::uint64_t mask) {
    const std::uint32_t at = page_of(psn);
    if (in_page_[at] == 0) return;
    Ptr<Page> page = &pages[page_[at]];
    std::uint64_t& word = page->words[word_of(psn)];
    in_page_[at] -= std::popcount(word & mask);
    count_ -= std::popcount(word & mask);
    word &= ~mask;
    if (in_page_[at] == 0) pages.give_back(page);
  });
  find_lowest(pages);
  return before - count_;
}

void PsnBitmap::find_lowest(const Pages& pages) {
  if (empty()) span_.begin = span_.end;
  while (!empty()) {
    const std::uint32_t psn = span_.begin;
    const std::uint64_t word =
        in_page_[page_of(psn)] == 0 ? 0 : pages[page_[page_of(psn)]].words[word_of(psn)] >> psn % 64;
    span_.begin = wire::psn_add(psn, word != 0 ? std::countr_zero(word) : 64 - psn % 64);
    if (word != 0) return;
  }
}

}  // namespace rocesniff::analysis
