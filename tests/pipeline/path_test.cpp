#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "rocesniff/base/cpu_time.h"
#include "rocesniff/base/error.h"
#include "rocesniff/pipeline/path/cpu_budget.h"
#include "rocesniff/pipeline/path/thread_pool.h"
#include "rocesniff/pipeline/port/backoff.h"
#include "rocesniff/pipeline/threads.h"

namespace rocesniff::pipeline {
namespace {

using wire::Direction;
using wire::Icrc;

TEST(BatchRings, KeepOrderWhateverTheWorkersPace) {
  constexpr std::size_t kWorkers = 3;
  constexpr std::uint64_t kBatches = 3000;
  BatchRings rings(kWorkers);
  std::atomic<bool> done{false};
  std::vector<std::jthread> workers;
  workers.reserve(kWorkers);
  for (std::size_t worker = 0; worker < kWorkers; ++worker) {
    workers.emplace_back([&rings, &done, worker] {
      while (!done) {
        if (!rings.decode_one(worker) || worker == 0) std::this_thread::yield();
      }
    });
  }
  std::vector<Batch*> free;
  for (Batch& batch : rings.batches()) {
    batch.options = std::make_shared<wire::DecodeOptions>();
    free.push_back(&batch);
  }
  for (std::uint64_t dealt = 0, collected = 0; collected < kBatches; std::this_thread::yield()) {
    for (; !free.empty() && dealt < kBatches; free.pop_back()) {
      free.back()->poll.token = dealt++;
      free.back()->decoded = false;
      rings.deal(free.back());
    }
    while (Batch* batch = rings.collect()) {
      EXPECT_EQ(batch->poll.token, collected++);
      EXPECT_TRUE(batch->decoded);
      free.push_back(batch);
    }
  }
  done = true;
}

wire::Packet checked(Direction direction, Icrc icrc) {
  return {.kind = wire::FrameKind::kPacket, .icrc = icrc, .direction = direction};
}

TEST(TxIcrcScreen, ExcusesCopiesUntilOneHasPassed) {
  TxIcrcScreen screen(true);
  std::vector<wire::Packet> packets(10, checked(Direction::kTx, Icrc::kBad));
  packets.push_back(checked(Direction::kRx, Icrc::kGood));
  screen.screen(packets);
  EXPECT_EQ(packets[0].icrc, Icrc::kUnchecked);
  EXPECT_TRUE(screen.copies_cannot_be_checked());

  packets = {checked(Direction::kTx, Icrc::kBad), checked(Direction::kTx, Icrc::kGood)};
  screen.screen(packets);
  EXPECT_EQ(packets[0].icrc, Icrc::kBad);
  EXPECT_FALSE(screen.copies_cannot_be_checked());
}

TEST(TxIcrcScreen, DoesNotBlameTheCardWhenBothDirectionsFail) {
  TxIcrcScreen screen(true);
  std::vector<wire::Packet> packets = {checked(Direction::kTx, Icrc::kBad), checked(Direction::kRx, Icrc::kBad)};
  screen.screen(packets);
  EXPECT_EQ(packets[0].icrc, Icrc::kBad);
}

TEST(PacketLimit, StopsAtTheLastPacketAndCountsOnlyRdma) {
  const wire::Packet rdma{.kind = wire::FrameKind::kPacket}, other{.kind = wire::FrameKind::kNotRdma};
  PacketLimit limit(3);
  EXPECT_EQ(limit.admit(std::vector{other, rdma, other}), 3U);
  EXPECT_FALSE(limit.reached());
  EXPECT_EQ(limit.admit(std::vector{rdma, other, rdma, other, rdma}), 3U);
  EXPECT_TRUE(limit.reached());
  EXPECT_EQ(limit.admit(std::vector{other, rdma}), 0U);
}

TEST(CpuBudget, HoldsTwoBusyThreadsToHalfACore) {
  Nanos now = 0, cpu = 0;
  CpuBudget budget(0.5, now, cpu);
  while (now < 10 * kSecond) {
    now += kMillisecond;
    cpu += 2 * kMillisecond;
    now += budget.charge(now, cpu);
  }
  EXPECT_NEAR(to_seconds(cpu), 5, 0.01);
}

TEST(CpuBudget, AnIdleHourBuysOnlyAShortBurst) {
  CpuBudget budget(1, 0, 0);
  EXPECT_EQ(budget.charge(kHour, 0), 0);
  EXPECT_EQ(budget.charge(kHour + 50 * kMillisecond, 100 * kMillisecond), 0);
  EXPECT_GT(budget.charge(kHour + 150 * kMillisecond, 300 * kMillisecond), 0);
}

TEST(CpuBudget, OtherThreadsCannotStopTheCaptureForGood) {
  CpuBudget budget(0.1, 0, 0);
  int turns = 0;
  for (Nanos now = 0; now < 10 * kSecond;) {
    const Nanos rest = budget.charge(now, now);  // Something else uses a whole core.
    turns += rest == 0;
    now += std::max(rest, kMillisecond);
  }
  EXPECT_THAT(turns, testing::AllOf(testing::Ge(30), testing::Le(51)));
}

TEST(RxStage, APortWithNoSourceLetsItsThreadNap) {
  BatchRings rings(0);
  Wakeup wakeup;
  EXPECT_EQ(RxStage(rings, wakeup).longest_nap(), kMillisecond);
}

TEST(Backoff, DoublesUpToALimitThatSuitsTheFailure) {
  using Kind = capture::OpenError::Kind;
  Backoff backoff(250 * kMillisecond);
  const auto settled = [&backoff](Kind failure) {
    for (int i = 0; i < 20; ++i) backoff.next(failure);
    return backoff.next(failure);
  };
  EXPECT_EQ(backoff.next(Kind::kFailed), 250 * kMillisecond);
  EXPECT_EQ(backoff.next(Kind::kFailed), 500 * kMillisecond);
  EXPECT_EQ(settled(Kind::kFailed), 8 * kSecond);
  EXPECT_EQ(settled(Kind::kUnsupported), 256 * kSecond);
  EXPECT_EQ(backoff.next(Kind::kAbsent), kSecond);
  backoff.reset();
  EXPECT_EQ(backoff.next(Kind::kUnsupported), 250 * kMillisecond);
}

TEST(ThreadPlan, FollowsTheBudget) {
  const auto plan = [](double cores, std::size_t ports, std::optional<std::size_t> workers = {}) {
    const ThreadPlan threads = plan_threads(cores, ports, workers);
    return std::vector{threads.capture, threads.trackers, threads.workers};
  };
  EXPECT_THAT(plan(0.5, 8), testing::ElementsAre(1, 0, 0));
  EXPECT_THAT(plan(2, 1), testing::ElementsAre(1, 1, 0));
  EXPECT_THAT(plan(2, 8), testing::ElementsAre(2, 0, 0));
  EXPECT_THAT(plan(6, 1), testing::ElementsAre(1, 1, 3));
  EXPECT_THAT(plan(1, 1, 4), testing::ElementsAre(1, 1, 4));
}

TEST(ThreadPlan, KeepsACaptureThreadForEachCoreWhilePortsMayStillCome) {
  EXPECT_EQ(plan_threads(4, 0, {}, true).capture, 4U);
}

TEST(CaptureCpuTime, LeavesOutClients) {
  constexpr Nanos kWork = 100 * kMillisecond;
  const Nanos before = capture_cpu_time();
  std::thread([&] {
    const ClientThread client;
    while (thread_cpu_time() < kWork) {
    }
    EXPECT_LT(capture_cpu_time() - before, kWork / 2);
  }).join();
  EXPECT_LT(std::abs(capture_cpu_time() - before), kWork / 2);
}

TEST(CpuList, IsReadAsTheKernelWritesIt) {
  const cpu_set_t cpus = parse_cpu_list("0-2,64\n");
  EXPECT_EQ(CPU_COUNT(&cpus), 4);
  EXPECT_TRUE(CPU_ISSET(64, &cpus));
  for (const char* bad : {"", "3-1", "1-2-3", "a", "99999"}) EXPECT_THROW(parse_cpu_list(bad), UsageError) << bad;
}

}  // namespace
}  // namespace rocesniff::pipeline
