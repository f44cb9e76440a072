#include <gtest/gtest.h>
#include <infiniband/mlx5dv.h>
#include <sys/syscall.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include <thread>

#include "rig.h"
#include "rocesniff/base/mapping.h"
#include "rocesniff/base/time.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::simnic {
namespace {

constexpr std::uint32_t kLoadFrame = 1074;
constexpr int kPatienceMs = 60'000;

TEST(Refuses, WrongStatesMasksAndSizes) {
  Rig rig;
  EXPECT_EQ(rig.create_qp(32769), EINVAL);
  ASSERT_EQ(rig.create_qp(), 0);
  EXPECT_EQ(rig.post(0, {rig.buffer(0)}), EINVAL);
  EXPECT_EQ(rig.move_to(IBV_QPS_RTR), EINVAL);
  EXPECT_EQ(rig.move_to(IBV_QPS_INIT), EINVAL);
  EXPECT_EQ(rig.move_to(IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX), EINVAL);
  ASSERT_EQ(rig.move_to(IBV_QPS_INIT, IBV_QP_PORT), 0);
  EXPECT_EQ(rig.post(0, {rig.buffer(0), rig.buffer(1), rig.buffer(2)}), EINVAL);
  for (std::uint32_t i = 0; i < Rig::kDepth; ++i) EXPECT_EQ(rig.post(i, {rig.buffer(i)}), 0);
  EXPECT_EQ(rig.post(16, {rig.buffer(16)}), ENOMEM);
  ASSERT_EQ(rig.attach(), 0);
  EXPECT_TRUE(rig.poll().empty()) << "nothing arrives before RTR";
  ibv_port_attr port{};
  EXPECT_EQ(ibv_query_port(rig.context, 2, &port), EINVAL);
}

TEST(Refuses, APostWhileCompletedRequestsStillFillTheQueue) {
  Rig rig("idle");
  rig.ready(Rig::kDepth).attach();
  control("idle/long-frame=100");
  EXPECT_EQ(rig.post(16, {rig.buffer(16)}), ENOMEM);
  ASSERT_EQ(rig.poll().size(), 1U);
  EXPECT_EQ(rig.post(16, {rig.buffer(16)}), 0);
  EXPECT_EQ(rig.post(0, {rig.buffer(0)}), ENOMEM);
}

TEST(Refuses, TeardownInTheWrongOrder) {
  Rig rig;
  rig.ready(1).attach();
  EXPECT_EQ(ibv_destroy_qp(rig.qp), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(rig.plain_cq()), EBUSY);
  EXPECT_EQ(ibv_destroy_comp_channel(rig.channel), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(rig.pd), EBUSY);
}

TEST(Refuses, MemoryBeyondTheLimit) {
  const Rig rig;
  const Mapping pool(64 << 20);
  EXPECT_EQ(ibv_reg_mr(rig.pd, pool.data(), pool.size(), IBV_ACCESS_LOCAL_WRITE), nullptr);
  EXPECT_EQ(errno, ENOMEM);
}

TEST(Refuses, WhatItsProfileLacks) {
  EXPECT_EQ(Rig("rxe").create_qp(), EOPNOTSUPP);
  EXPECT_EQ(Rig("realtime").create_qp(), EOPNOTSUPP);
  EXPECT_EQ(Rig("ib").create_qp(), EINVAL);
  EXPECT_EQ(Rig("vf").ready(1).attach(), EOPNOTSUPP);
  EXPECT_EQ(Rig("nosteering").ready(1).attach(), EOPNOTSUPP);
  Rig mlx4("mlx4");
  EXPECT_EQ(mlx4.create_qp(16352), EINVAL);
  EXPECT_EQ(ibv_alloc_null_mr(mlx4.pd), nullptr);
  EXPECT_FALSE(mlx5dv_is_supported(mlx4.context->device));
}

TEST(Describes, ACardThatCouldBond) {
  mlx5dv_context features{.comp_mask = MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS};
  ASSERT_EQ(mlx5dv_query_device(Rig().context, &features), 0);
  EXPECT_EQ(features.num_lag_ports, 2);
}

TEST(CpuTime, OfTheCardIsNotThePrograms) {
  Rig rig("busy");
  rig.ready(1).attach();
  const auto card_time = [] { return control()["card_cpu_ns"].get<Nanos>(); };
  const Nanos card_before = card_time();
  while (card_time() < card_before + 20 * kMillisecond) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const Nanos own = process_cpu_time();
  timespec all{};
  ::syscall(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &all);
  EXPECT_GE(all.tv_sec * kSecond + all.tv_nsec - own, card_before + 19 * kMillisecond);
}

TEST(Receives, WholeSlicedAndScatteredFramesAndNothingMore) {
  Rig rig;
  ibv_mr* nowhere = ibv_alloc_null_mr(rig.pd);
  rig.ready().post(0, {rig.buffer(0)});
  rig.post(1, {rig.buffer(1, 192), {0, 16384, nowhere->lkey}});
  rig.post(2, {rig.buffer(2, 100), {rig.buffer(2).addr + 100, 1000, rig.mr->lkey}});
  rig.post(3, {rig.buffer(3, 1000)});
  rig.post(4, {rig.buffer(4)});
  rig.attach();
  const std::vector<ibv_wc> done = rig.poll(5);
  ASSERT_EQ(done.size(), 5U);
  for (const std::size_t whole : {0, 2, 4}) {
    EXPECT_EQ(wire::decode({rig.slot(whole), 0, done[whole].byte_len, done[whole].byte_len}).icrc, wire::Icrc::kGood);
    EXPECT_EQ(rig.slot(whole)[done[whole].byte_len], Rig::kUntouched);
  }
  EXPECT_EQ(done[1].byte_len, kLoadFrame);
  EXPECT_EQ(std::count(rig.slot(1) + 192, rig.slot(2), Rig::kUntouched), Rig::kSlot - 192);
  EXPECT_EQ(done[3].status, IBV_WC_LOC_LEN_ERR);
  ibv_destroy_flow(std::exchange(rig.flow, nullptr));
  ibv_dereg_mr(nowhere);
}

TEST(Receives, AWrongKeyFlushesTheQueue) {
  Rig rig;
  rig.ready().post(0, {{rig.buffer(0).addr, Rig::kSlot, rig.mr->lkey + 1}});
  rig.post(1, {rig.buffer(1)});
  rig.attach();
  const std::vector<ibv_wc> done = rig.poll(2);
  ASSERT_EQ(done.size(), 2U);
  EXPECT_EQ(done[0].status, IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(done[1].status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(rig.slot(0)[0], Rig::kUntouched);
}

TEST(Receives, TwoQpsOnOneCqEachGetTheirBuffersBack) {
  Rig rig("idle");
  rig.ready(1).attach();
  ibv_qp* const first = rig.qp;
  ibv_flow* const first_rule = rig.flow;
  rig.ready().post(1, {rig.buffer(1)});
  rig.attach();
  control("idle/long-frame=100");
  ASSERT_EQ(rig.poll().size(), 2U);
  EXPECT_EQ(rig.post(0, {rig.buffer(0)}), 0);
  EXPECT_EQ(rig.post(1, {rig.buffer(1)}), 0);
  ibv_destroy_flow(first_rule);
  ibv_destroy_qp(first);
}

TEST(Receives, ASmallCqOverruns) {
  Rig rig("unpaced", 4);
  rig.ready(Rig::kDepth).attach();
  ASSERT_TRUE(readable(rig.context->async_fd, kPatienceMs));
  EXPECT_EQ(rig.poll().size(), 7U);
  EXPECT_EQ(rig.next_event(), IBV_EVENT_CQ_ERR);
}

TEST(Receives, APacedCardDropsWhatCameWhileNoBufferWasPosted) {
  Rig rig("paced");
  rig.ready(1).attach();
  const auto next_stamp = [&rig] {
    rig.wait_and_start_poll();
    const std::uint64_t cycles = ibv_wc_read_completion_ts(rig.cq);
    ibv_end_poll(rig.cq);
    return cycles;
  };
  const auto dropped = [] { return control()["ports"]["paced:1"]["dropped"].get<double>(); };
  const std::uint64_t first = next_stamp();
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  const double at_least = dropped();
  rig.post(0, {rig.buffer(0)});
  const double missed = static_cast<double>(next_stamp() - first) / 1562.5 - 1;  // 10 us at 156.25 MHz.
  ibv_destroy_flow(std::exchange(rig.flow, nullptr));
  EXPECT_GE(at_least, 499);
  EXPECT_GE(missed + 0.01, at_least);
  EXPECT_LE(missed - 0.01, dropped());
  EXPECT_EQ(
      std::stod(read_file(rig.context->device->ibdev_path + std::string("/ports/1/hw_counters/out_of_buffer")).value()),
      dropped());
}

TEST(Wakes, OnceAndOnlyForANewCompletion) {
  Rig rig("idle");
  rig.ready(4).attach();
  control("idle/long-frame=100");
  ASSERT_EQ(rig.poll().size(), 1U);
  ibv_req_notify_cq(rig.plain_cq(), 0);
  rig.settle();
  EXPECT_FALSE(readable(rig.channel->fd, 0));
  control("idle/long-frame=100 idle/long-frame=100");
  EXPECT_TRUE(readable(rig.channel->fd, kPatienceMs));
  EXPECT_TRUE(rig.take_wakeup());
  EXPECT_FALSE(rig.take_wakeup());
  EXPECT_FALSE(readable(rig.channel->fd, 5));
  ibv_ack_cq_events(rig.plain_cq(), 1);
  EXPECT_EQ(rig.poll().size(), 2U);
}

TEST(Wakes, NotWhenArmedBeforeTheLastEventWasTaken) {
  Rig rig("idle");
  rig.ready(4).attach();
  ibv_req_notify_cq(rig.plain_cq(), 0);
  control("idle/long-frame=100");
  ibv_req_notify_cq(rig.plain_cq(), 0);
  EXPECT_TRUE(rig.take_wakeup());
  control("idle/long-frame=100");
  EXPECT_FALSE(rig.take_wakeup());
  ibv_req_notify_cq(rig.plain_cq(), 0);
  EXPECT_TRUE(readable(rig.channel->fd, kPatienceMs)) << "an arming fires for what was not polled before it";
  EXPECT_TRUE(rig.take_wakeup());
  ibv_ack_cq_events(rig.plain_cq(), 2);
}

TEST(Clock, StampsConvertToTheCardsOwnTime) {
  Rig rig("cx7");
  control("cx7/clock-wrap=0");
  const Nanos before = system_now();
  rig.ready(1).attach();
  rig.wait_and_start_poll();
  const std::uint64_t stamp = ibv_wc_read_completion_ts(rig.cq);
  ibv_end_poll(rig.cq);
  mlx5dv_clock_info page{};
  ASSERT_EQ(mlx5dv_get_clock_info(rig.context, &page), 0);
  EXPECT_LT(stamp & page.mask, page.last_cycles) << "the counter has wrapped";
  const Nanos time = static_cast<Nanos>(mlx5dv_ts_to_ns(&page, stamp)) - 37 * kSecond;
  EXPECT_GT(time, before - kSecond);
  EXPECT_LT(time, system_now() + kSecond);
}

TEST(Faults, AnUnpluggedCardGivesItsEventThenErrors) {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler expected;  // The provider frees nothing that the kernel has refused to destroy.
#endif
  Rig rig("idle");
  rig.ready();
  const int old_index = ibv_get_device_index(rig.context->device);
  control("idle/unplug");
  pollfd events{rig.context->async_fd, POLLIN, 0};
  ASSERT_EQ(::poll(&events, 1, 0), 1);
  EXPECT_NE(events.revents & POLLERR, 0);
  EXPECT_EQ(rig.next_event(), IBV_EVENT_DEVICE_FATAL);
  EXPECT_EQ(rig.next_event(), -1);
  EXPECT_EQ(errno, EIO);
  EXPECT_EQ(ibv_dereg_mr(rig.mr), EIO);
  EXPECT_NE(::access(rig.context->device->ibdev_path, F_OK), 0);
  ::setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
  EXPECT_EQ(ibv_dereg_mr(rig.mr), EIO) << "that counts only before the first verbs call";
  control("idle/plug");
  EXPECT_NE(ibv_get_device_index(Rig("idle").context->device), old_index);
}

TEST(Faults, ACallFailsSoManyTimes) {
  Rig rig;
  control("unpaced/fail=create_qp:EPERM:1");
  EXPECT_EQ(rig.create_qp(), EPERM);
  EXPECT_EQ(rig.create_qp(), 0);
}

TEST(MisuseDeathTest, OfBuffersAndRules) {
  Rig rig;
  rig.ready(1);
  EXPECT_DEATH(rig.attach(1), "match specs");
  EXPECT_DEATH((rig.post(1, {rig.buffer(0)}), rig.settle()), "posted twice");
  EXPECT_DEATH((rig.post(1, {rig.buffer(Rig::kDepth, Rig::kSlot + 1)}), rig.settle()), "outside its memory region");
  EXPECT_DEATH(ibv_close_device(rig.context), "objects left");
}

TEST(MisuseDeathTest, OfABufferWhoseCompletionWasNotPolled) {
  Rig rig;
  rig.ready(2).attach();
  ibv_wc first{};
  while (ibv_poll_cq(rig.plain_cq(), 1, &first) != 1) std::this_thread::yield();
  rig.settle();
  ASSERT_NE(rig.slot(1)[0], Rig::kUntouched);
  EXPECT_EQ(rig.post(0, {rig.buffer(0)}), 0);
  EXPECT_DEATH((rig.post(1, {rig.buffer(1)}), rig.settle()), "posted twice");
}

TEST(MisuseDeathTest, OfDoorbells) {
  Rig rig("idle");
  rig.ready(Rig::kDepth).attach();
  mlx5dv_qp qp{};
  mlx5dv_cq cq{};
  mlx5dv_obj objects{.qp = {rig.qp, &qp}, .cq = {rig.plain_cq(), &cq}};
  ASSERT_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
  auto* arm_register = static_cast<std::uint64_t*>(cq.cq_uar) + MLX5_CQ_DOORBELL / sizeof(std::uint64_t);
  EXPECT_DEATH((qp.dbrec[MLX5_RCV_DBR] = htobe32(Rig::kDepth + 1), rig.settle()), "end of the ring");
  EXPECT_DEATH((cq.dbrec[0] = htobe32(1), rig.settle()), "consumer index");
  EXPECT_DEATH((*arm_register = htobe64(0xabcdef), rig.settle()), "no CQ's");
}

TEST(MisuseDeathTest, OfPolling) {
  Rig rig;
  rig.ready(4).attach();
  EXPECT_DEATH(ibv_end_poll(rig.cq), "without a successful ibv_start_poll");
  EXPECT_DEATH(ibv_next_poll(rig.cq), "without a successful ibv_start_poll");
  rig.wait_and_start_poll();
  EXPECT_DEATH(rig.start_poll(), "before ibv_end_poll");
  EXPECT_DEATH(rig.post(9, {rig.buffer(9)}), "posted between");
  EXPECT_DEATH(std::thread([&rig] { rig.start_poll(); }).join(), "two threads");
  ibv_end_poll(rig.cq);
}

TEST(MisuseDeathTest, OfEvents) {
  const auto leave_wakeup = [] {
    Rig rig;
    rig.ready(1).attach();
    ibv_req_notify_cq(rig.plain_cq(), 0);
    readable(rig.channel->fd, kPatienceMs);
    rig.take_wakeup();
  };
  const auto leave_event = [] {
    Rig rig("unpaced", 4);
    rig.ready(Rig::kDepth).attach();
    readable(rig.context->async_fd, kPatienceMs);
    rig.next_event(false);
  };
  EXPECT_DEATH(leave_wakeup(), "unacknowledged");
  EXPECT_DEATH(leave_event(), "unacknowledged");
}

}  // namespace
}  // namespace rocesniff::simnic
