#include "rocesniff/store/writer/write_budget.h"

#include <gmock/gmock.h>

namespace rocesniff::store::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

// Bytes a second that each port gets of a million, when it offers that many. Port 0 always asks first.
std::vector<double> admitted_rates(const std::vector<int>& offered, Priority priority = Priority::kOrdinary) {
  constexpr int kRecord = 500;
  constexpr int kSeconds = 100;
  WriteBudget budget(1'000'000, offered.size());
  std::vector<double> rates(offered.size());
  for (Nanos now = 0; now < kSeconds * kSecond; now += 100 * kMillisecond) {
    budget.refill(now);
    for (std::size_t port = 0; port < offered.size(); ++port) {
      for (int bytes = 0; bytes < offered[port] / 10; bytes += kRecord) {
        if (budget.admit(port, priority, kRecord)) rates[port] += kRecord;
      }
    }
  }
  for (double& rate : rates) rate /= kSeconds;
  return rates;
}

TEST(WriteBudget, AQuietPortLosesNothingAndTheBusyOnesSplitTheRest) {
  EXPECT_THAT(admitted_rates({9'000'000, 4'000'000, 200'000, 0}),
              ElementsAre(DoubleNear(400'000, 20'000), DoubleNear(400'000, 20'000), 200'000, 0));
}

TEST(WriteBudget, OnePortMayUseWhatTheIdleOnesLeave) {
  std::vector<int> offered(32);
  offered[5] = 950'000;
  EXPECT_EQ(admitted_rates(offered)[5], 950'000);
  offered[5] = 5'000'000;
  EXPECT_NEAR(admitted_rates(offered)[5], 1'000'000, 20'000);
}

TEST(WriteBudget, APortThatCorruptsEverythingDoesNotCostAnotherItsNaks) {
  EXPECT_EQ(admitted_rates({9'000'000, 800'000}, Priority::kNotable)[1], 800'000);
}

TEST(WriteBudget, TheAllowanceGoesAtFullSpeedAndOnlyOnce) {
  constexpr std::size_t kBlock = 64 * kKiB;
  WriteBudget budget(kMiB, 1, kGiB);
  const auto flood = [&budget](Nanos now) {
    budget.refill(now);
    std::uint64_t bytes = 0;
    while (budget.admit(0, Priority::kOrdinary, kBlock)) bytes += kBlock;
    return bytes;
  };
  EXPECT_EQ(flood(kSecond), kGiB + kMiB);
  EXPECT_EQ(flood(kHour), kMiB);
}

}  // namespace
}  // namespace rocesniff::store::test
