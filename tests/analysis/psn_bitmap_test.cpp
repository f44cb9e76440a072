#include "rocesniff/analysis/flows/psn_bitmap.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace rocesniff::analysis {
namespace {

constexpr std::size_t kPagesInAWindow = kPsnWindow / PsnBitmap::kPagePsns;

TEST(PsnBitmap, AgreesWithASetAsItsWindowMovesOverTheWrap) {
  std::mt19937 random(1);
  PsnBitmap::Pages pages(kPagesInAWindow);
  PsnBitmap bitmap;
  std::set<std::int64_t> plain;
  const auto range = [](std::int64_t begin, std::int64_t end) {
    return PsnRange{wire::psn_add(0, begin), wire::psn_add(0, end)};
  };
  const auto remove = [&](std::int64_t begin, std::int64_t end) {
    const std::size_t before = plain.size();
    plain.erase(plain.lower_bound(begin), plain.lower_bound(end));
    EXPECT_EQ(bitmap.remove(range(begin, end), pages), before - plain.size());
  };
  for (std::int64_t base = wire::kPsnMask - 150'000; base < wire::kPsnMask + 100'000; base += 53) {
    remove(base - 53, base);
    const std::int64_t size = 1 + random() % (random() % 50 == 0 ? 3000 : 70);
    const std::int64_t begin = base + static_cast<std::int64_t>(random() % (kPsnWindow - size + 1));
    if (random() % 2 == 0) {
      const std::size_t before = plain.size();
      for (std::int64_t psn = begin; psn < begin + size; ++psn) plain.insert(psn);
      ASSERT_EQ(bitmap.add(range(begin, begin + size), pages), size - (plain.size() - before));
    } else {
      remove(begin, begin + size);
    }
    ASSERT_EQ(bitmap.empty(), plain.empty());
    ASSERT_TRUE(plain.empty() || bitmap.span().begin == wire::psn_add(0, *plain.begin()));
    for (const std::int64_t psn : {begin - 1, begin, begin + size - 1, begin + size, begin + kPsnWindow, base})
      ASSERT_EQ(bitmap.contains(wire::psn_add(0, psn), pages), plain.contains(psn));
  }
  bitmap.remove(bitmap.span(), pages);
  for (std::size_t page = 0; page < kPagesInAWindow; ++page) EXPECT_NE(pages.take(), nullptr);
}

TEST(PsnBitmap, SaysWhatItHasNoRoomFor) {
  PsnBitmap::Pages pages(1);
  PsnBitmap bitmap;
  EXPECT_EQ(bitmap.add({2000, 2100}, pages), 2100 - PsnBitmap::kPagePsns);
  EXPECT_EQ(bitmap.add({2000 + kPsnWindow, 2010 + kPsnWindow}, pages), 10U);
  EXPECT_EQ(bitmap.remove({0, 100'000}, pages), PsnBitmap::kPagePsns - 2000);
  EXPECT_TRUE(bitmap.empty());
}

}  // namespace
}  // namespace rocesniff::analysis
