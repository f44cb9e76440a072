#include "rocesniff/host/rising_total.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace rocesniff::host {
namespace {

constexpr std::uint64_t kWrap = std::uint64_t{1} << 32;

std::uint64_t total_after(int bits, std::initializer_list<std::uint64_t> readings) {
  RisingTotal total(bits);
  for (const std::uint64_t reading : readings) total.update(reading);
  return total.value();
}

TEST(RisingTotal, CarriesOnAcrossAWrap) { EXPECT_EQ(total_after(32, {kWrap - 6, 4}), kWrap + 4); }

TEST(RisingTotal, FollowsAValueThatPassesItsWidth) { EXPECT_EQ(total_after(32, {kWrap - 6, kWrap + 9}), kWrap + 9); }

TEST(RisingTotal, DoesNotLeapAtAReset) {
  EXPECT_EQ(total_after(32, {1000, 3, 5}), 1005U);
  EXPECT_EQ(total_after(32, {3'000'000'000, 3}), 3'000'000'003U);
  EXPECT_EQ(total_after(64, {kWrap - 6, 4}), kWrap - 2);
}

TEST(RisingTotal, TakesAFallToALargeValueAsANewBaseline) {
  EXPECT_EQ(total_after(64, {9 * kWrap, 4 * kWrap, 4 * kWrap + 7}), 9 * kWrap + 7);
}

TEST(RisingTotal, KeepsUpWithAFastCounter) {
  RisingTotal total(32);
  for (std::uint64_t truth = 0; truth < 5 * kWrap; truth += 200'000'000) {
    total.update(truth % kWrap);
    ASSERT_EQ(total.value(), truth);
  }
}

RC_GTEST_PROP(RisingTotal, NeverFalls, (const std::vector<std::uint32_t>& readings)) {
  RisingTotal total(32);
  for (const std::uint32_t reading : readings) {
    const std::uint64_t before = total.value();
    total.update(reading);
    RC_ASSERT(total.value() >= before);
  }
}

}  // namespace
}  // namespace rocesniff::host
