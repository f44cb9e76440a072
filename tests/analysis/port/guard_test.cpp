#include "rocesniff/analysis/port/guard.h"

#include <gmock/gmock.h>

#include <functional>

#include "counting_port.h"
#include "rocesniff/analysis/port/impact.h"

namespace rocesniff::analysis {
namespace {

using Trouble = std::function<void(CountingPort&, int second, bool attached)>;

struct GuardedRun {
  GuardedRun(int seconds, const Trouble& trouble) {
    CountingPort port;
    bool was_attached = true;
    for (int second = 0; second < seconds; ++second) {
      const bool attached = !guard.wants_detached();
      if (!attached && was_attached) absences.push_back(0);
      if (!attached) ++absences.back();
      was_attached = attached;
      trouble(port, second, attached);
      guard.observe(port.next_second(), attached);
    }
  }

  Guard guard;
  std::vector<int> absences;  // Seconds.
};

TEST(Guard, LeavesAHealthyPortAloneThroughBursts) {
  const GuardedRun run(600, [](CountingPort& port, int second, bool) {
    if (second % 10 == 0) *port.sample.discards += 100'000;
  });
  EXPECT_TRUE(run.absences.empty());
}

TEST(Guard, BacksOffFurtherEachTimeThatItIsTheCause) {
  const GuardedRun run(
      4 * 3600, [](CountingPort& port, int, bool attached) { port.sample.pci_stalled_percent = attached ? 40 : 0; });
  EXPECT_THAT(run.absences, testing::SizeIs(10));
  EXPECT_EQ(run.absences[0], 4 + 30);
  EXPECT_EQ(run.absences[1], 4 + 60);
  EXPECT_EQ(run.absences[8], 4 + 3600);
  EXPECT_THAT(run.guard.reason(), testing::HasSubstr("PCIe stalls 40% of the time attached, 0% of the time detached"));
}

TEST(Guard, StaysWhenTheHarmIsSomebodyElses) {
  const GuardedRun run(1800, [](CountingPort& port, int, bool) { *port.sample.discards += 500; });
  EXPECT_EQ(run.guard.trips(), 0U);
  EXPECT_THAT(run.absences, testing::ElementsAre(4));
}

TEST(Guard, NoticesItsOwnHarmOnTopOfAnothers) {
  const GuardedRun run(120, [](CountingPort& port, int second, bool attached) {
    *port.sample.discards += second > 100 && attached ? 5000 : 500;
  });
  EXPECT_EQ(run.guard.trips(), 1U);
}

TEST(Guard, IsNotFooledByAJobThatEnds) {
  const GuardedRun run(60, [](CountingPort& port, int second, bool) {
    if (second < 4) *port.sample.discards += 500;
    if (second == 4) port.bytes_per_second = 0;
  });
  EXPECT_EQ(run.guard.trips(), 0U);
  EXPECT_THAT(run.absences, testing::ElementsAre(4));
}

TEST(Guard, ForgivesAfterALongHealthySpell) {
  const GuardedRun run(2050, [](CountingPort& port, int second, bool attached) {
    if (attached && (second < 100 || second > 2000)) *port.sample.discards += 500;
  });
  EXPECT_THAT(run.absences, testing::ElementsAre(34, 64, 34, testing::_));
}

Impact impact_of(const Trouble& trouble) {
  CountingPort port;
  ImpactTrial trial;
  for (int second = 0; second < 18; ++second) {
    const bool attached = second / 3 % 2 == 1;
    trouble(port, second, attached);
    trial.add(port.next_second(), attached);
  }
  return trial.result();
}

TEST(ImpactTrial, FindsLostThroughput) {
  const Impact impact = impact_of([](CountingPort& port, int, bool attached) {
    port.bytes_per_second = attached ? 8'000'000'000 : 10'000'000'000;
  });
  EXPECT_EQ(impact.verdict, Impact::Verdict::kHarmful);
  EXPECT_EQ(impact.rows.at(0).attached, 8e9);
  EXPECT_EQ(impact.rows.at(0).detached, 10e9);
}

TEST(ImpactTrial, IsNotFooledByATrendOrABurst) {
  const Impact impact = impact_of([](CountingPort& port, int second, bool) {
    port.bytes_per_second = port.bytes_per_second * 9 / 10;
    if (second == 10) *port.sample.discards += 100'000;
  });
  EXPECT_EQ(impact.verdict, Impact::Verdict::kHarmless) << impact.summary;
}

TEST(ImpactTrial, AnIdlePortProvesNothing) {
  EXPECT_EQ(impact_of([](CountingPort& port, int, bool) { port.bytes_per_second = 0; }).verdict,
            Impact::Verdict::kUnknown);
}

}  // namespace
}  // namespace rocesniff::analysis
