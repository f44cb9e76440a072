#include "rocesniff/analysis/port/guard.h"

#include <gmock/gmock.h>

#include <functional>
#include <numeric>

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
  // Each test is a short absence, and then one that runs on into the backoff.
  ASSERT_THAT(run.absences, testing::SizeIs(20));
  EXPECT_EQ(run.absences[0], 2);
  EXPECT_EQ(run.absences[1], 8 + 30);
  EXPECT_EQ(run.absences[3], 8 + 60);
  EXPECT_EQ(run.absences[17], 8 + 3600);
  EXPECT_THAT(run.guard.reason(), testing::HasSubstr("PCIe stalls 40% of the time attached, 0% of the time detached"));
}

TEST(Guard, StaysWhenTheHarmIsSomebodyElses) {
  const GuardedRun run(1800, [](CountingPort& port, int, bool) { *port.sample.discards += 500; });
  EXPECT_EQ(run.guard.trips(), 0U);
  EXPECT_THAT(run.absences, testing::ElementsAre(3));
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
  EXPECT_THAT(run.absences, testing::ElementsAre(2));
}

TEST(Guard, IsNotFooledByAWorkloadOfAnyRhythm) {
  for (int busy = 1; busy <= 12; ++busy) {
    for (int quiet = 1; quiet <= 12; ++quiet) {
      for (int start = 0; start < busy + quiet; ++start) {
        const GuardedRun run(200, [=](CountingPort& port, int second, bool) {
          if ((second + start) % (busy + quiet) < busy) *port.sample.discards += 500;
        });
        EXPECT_EQ(run.guard.trips(), 0U) << busy << " s busy, " << quiet << " s quiet, from " << start;
        EXPECT_LE(std::accumulate(run.absences.begin(), run.absences.end(), 0), 30);
      }
    }
  }
}

TEST(Guard, ForgetsItsTripsAfterALongHealthyTime) {
  const GuardedRun run(2060, [](CountingPort& port, int second, bool attached) {
    if (attached && (second < 100 || second > 2000)) *port.sample.discards += 500;
  });
  EXPECT_THAT(run.absences, testing::ElementsAre(2, 38, 2, 68, 2, 38, testing::_, testing::_));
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
