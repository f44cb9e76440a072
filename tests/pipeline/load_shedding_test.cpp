#include "rocesniff/pipeline/path/load_shedding.h"

#include <gtest/gtest.h>

namespace rocesniff::pipeline {
namespace {

TEST(LoadShedding, BeginsOnlyWhenFramesAreLostAgainAndAgain) {
  LoadShedding shedding;
  Nanos now = kHour;
  for (int i = 0; i < 100; ++i)
    EXPECT_FALSE(shedding.update(now += kMillisecond, true, 0)) << "a full queue that lost nothing";
  for (std::uint64_t dropped = 1; dropped < 5; ++dropped)
    EXPECT_FALSE(shedding.update(now += kSecond, true, dropped)) << "a burst now and then";
  shedding.update(now += kMillisecond, true, 10);
  EXPECT_TRUE(shedding.update(now += kMillisecond, true, 20));
}

TEST(LoadShedding, TriesEverythingAgainEverMoreRarely) {
  LoadShedding shedding;
  Nanos now = kHour;
  while (!shedding.update(now += kMillisecond, true, std::nullopt)) continue;
  for (const int seconds : {1, 2, 4, 8, 16, 32, 32}) {
    const Nanos began = now;
    while (shedding.update(now += kMillisecond, false, std::nullopt)) continue;
    EXPECT_EQ(now - began, seconds * kSecond);
    EXPECT_TRUE(shedding.update(now += kMillisecond, true, std::nullopt));
  }
  EXPECT_FALSE(shedding.update(now += kMinute, true, std::nullopt)) << "the overload is over";
}

TEST(LoadShedding, StrainEndsATrialBeforeAFrameIsLost) {
  LoadShedding shedding;
  Nanos now = kHour;
  for (int i = 0; i < 100; ++i)
    EXPECT_FALSE(shedding.update(now += kMillisecond, false, 0, true)) << "a burst, on a port that has lost nothing";
  for (std::uint64_t dropped = 1; !shedding.update(now += kMillisecond, true, dropped);) ++dropped;
  for (int i = 0; i < 5000; ++i)
    ASSERT_TRUE(shedding.update(now += kMillisecond, false, 9, true)) << "no time for a trial";
  while (shedding.update(now += kMillisecond, false, 9)) continue;
  EXPECT_TRUE(shedding.update(now += kMillisecond, false, 9, true));
}

}  // namespace
}  // namespace rocesniff::pipeline
