#include "rocesniff/analysis/verdict.h"

#include <gtest/gtest.h>

namespace rocesniff::analysis {
namespace {

Totals totals_of(std::uint64_t packets, const TransportCounts& counts) {
  Totals totals{counts};
  totals.packets = packets;
  return totals;
}

}  // namespace

TEST(Verdict, IsInconclusiveWhenOverATenthWasMissed) {
  EXPECT_EQ(name(Verdict::of({}).result()), "no_rdma");
  EXPECT_EQ(name(Verdict::of({}, 5).result()), "inconclusive");
  EXPECT_TRUE(Verdict::of({.packets = 900}).not_judged().empty());
  EXPECT_EQ(name(Verdict::of({.packets = 900}, 100).result()), "healthy");
  EXPECT_EQ(name(Verdict::of({.packets = 900}, 101).result()), "inconclusive");
  EXPECT_EQ(Verdict::of(totals_of(110, {.uncaptured = 890}), 3).not_judged_text(),
            "the capture missed packets (890 packets, 89%)");
}

TEST(Verdict, ABusyHealthyConnectionDoesNotHideOneThatWasNotJudged) {
  EXPECT_EQ(name(Verdict::of(totals_of(1000, {.not_judged = {3}})).result()), "healthy");
  EXPECT_EQ(name(Verdict::of(totals_of(1000, {.not_judged = {11}})).result()), "inconclusive");
  EXPECT_EQ(name(Verdict::of(totals_of(27'000'000, {.not_judged = {0, 2000}})).result()), "inconclusive");
  EXPECT_EQ(name(Verdict::of(totals_of(1000, {.untracked_packets = 500})).result()), "inconclusive");
}

TEST(Verdict, ABusyHealthyPortDoesNotHideOneThatWasNotJudged) {
  Verdict host = Verdict::of({.packets = 27'000'000}, 7);
  host.merge(Verdict::of({.packets = 10}, 90));
  EXPECT_EQ(name(host.result()), "inconclusive");
  ASSERT_EQ(host.not_judged().size(), 1U);
  EXPECT_EQ(host.not_judged()[0].packets, 97U);
}

TEST(Verdict, AProblemOutranksDoubtEvenWithNoPackets) {
  Verdict verdict;
  verdict.add(Verdict::Reason::kNotCapturing, 0);
  verdict.add(Severity::kInfo);
  EXPECT_EQ(name(verdict.result()), "inconclusive");
  verdict.add(Severity::kWarning);
  EXPECT_EQ(name(verdict.result()), "warning");
  EXPECT_TRUE(verdict.incomplete());
}

TEST(Verdict, OldGapsDoNotCountAgainstRecentTime) {
  const Totals before = totals_of(100, {.uncaptured = 900, .not_judged = {0, 50}});
  const Verdict verdict = Verdict::between(before, totals_of(200, {.uncaptured = 900, .not_judged = {0, 20}}));
  EXPECT_EQ(name(verdict.result()), "healthy");
  EXPECT_TRUE(verdict.not_judged().empty());
}

}  // namespace rocesniff::analysis
