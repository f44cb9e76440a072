#include "rocesniff/capture/verbs/receive_ring.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cerrno>
#include <cstring>
#include <deque>

#include "rocesniff/capture/verbs/copy_budget.h"
#include "rocesniff/capture/verbs/drop_count.h"

namespace rocesniff::capture::verbs {
namespace {

using enum ReceiveRing::Whole;

// Just enough of a card to step by hand. Each frame holds its number on the wire.
class SteppedCard : ibv_cq_ex, ibv_context {
 public:
  explicit SteppedCard(QueuePlan plan) : ibv_cq_ex{}, ibv_context{}, pool_(plan.pool_size()) {
    ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* work, ibv_recv_wr**) {
      auto& card = static_cast<SteppedCard&>(*qp->context);
      for (; work != nullptr; work = work->next) card.posted_.push_back({work->wr_id, work->sg_list[0]});
      return 0;
    };
    next_poll = [](ibv_cq_ex* cq) { return static_cast<SteppedCard*>(cq)->next(); };
    start_poll = [](ibv_cq_ex* cq, ibv_poll_cq_attr*) { return cq->next_poll(cq); };
    end_poll = [](ibv_cq_ex*) {};
    read_byte_len = [](ibv_cq_ex*) { return std::uint32_t{1000}; };
    qp_.context = this;
    ring = std::make_unique<ReceiveRing>(plan, pool_.data(), ReceiveBuffers::Keys{},
                                         make_verbs_access(&qp_, static_cast<ibv_cq_ex*>(this), plan));
    ring->refill(kAll);
  }

  void arrive(int count, ibv_wc_status result = IBV_WC_SUCCESS) {
    for (; count > 0; --count) {
      const std::uint32_t number = result == IBV_WC_SUCCESS ? offered_++ : 0;
      if (posted_.empty()) continue;
      std::memcpy(reinterpret_cast<void*>(posted_.front().second.addr), &number, sizeof number);
      completions_.emplace_back(posted_.front().first, result);
      posted_.pop_front();
    }
  }

  ReceiveRing::Harvest take(std::size_t most = 16) {
    frames.resize(most);
    const ReceiveRing::Harvest harvest = ring->harvest(frames);
    frames.resize(harvest.count);
    return harvest;
  }

  std::size_t posted() const { return posted_.size(); }

  std::unique_ptr<ReceiveRing> ring;
  std::vector<wire::Frame> frames;

 private:
  int next() {
    if (completions_.empty()) return ENOENT;
    std::tie(wr_id, status) = completions_.front();
    completions_.pop_front();
    return 0;
  }

  std::vector<std::uint8_t> pool_;
  ibv_qp qp_{};
  std::deque<std::pair<std::uint64_t, ibv_sge>> posted_;
  std::deque<std::pair<std::uint64_t, ibv_wc_status>> completions_;
  std::uint32_t offered_ = 0;
};

RC_GTEST_PROP(ReceiveRing, EveryLossIsMarkedAndFallsBetweenBatches, ()) {
  SteppedCard card({.depth = 50, .slot = 1024, .slice = 64});
  std::deque<std::uint64_t> tokens;
  std::uint32_t expected = 0;
  for (int step = 0; step < 200; ++step) {
    const int amount = *rc::gen::resize(100, rc::gen::inRange(1, 30));
    const int action = *rc::gen::resize(100, rc::gen::inRange(0, 8));
    if (action < 2) card.arrive(amount);
    if (action == 2) card.ring->refill(static_cast<ReceiveRing::Whole>(amount % 3));
    if (action == 3 || action == 4) {
      for (int i = 0; i < amount % 3 && !tokens.empty(); ++i, tokens.pop_front()) card.ring->release(tokens.front());
    }
    if (action < 5) continue;
    const ReceiveRing::Harvest harvest = card.take(amount);
    if (harvest.count > 0) tokens.push_back(harvest.token);
    for (const wire::Frame& frame : card.frames) {
      std::uint32_t number = 0;
      std::memcpy(&number, frame.data, sizeof number);
      RC_ASSERT(number == expected || (number > expected && harvest.blind_before && &frame == card.frames.data()));
      expected = number + 1;
    }
  }
}

TEST(ReceiveRing, AQueueThatNeverRanEmptyIsNeverMarked) {
  SteppedCard card({.depth = 64, .slot = 1024});
  for (int round = 0; round < 100; ++round) {
    card.arrive(40);
    for (bool caught_up = false; !caught_up;) {
      const ReceiveRing::Harvest harvest = card.take();
      ASSERT_FALSE(harvest.blind_before);
      card.ring->release(harvest.token);
      card.ring->refill(kAll);
      caught_up = harvest.caught_up;
    }
  }
}

TEST(ReceiveRing, BeyondTheBudgetOneRequestIn64IsWhole) {
  SteppedCard card({.depth = 128, .slot = 1024, .slice = 192});
  card.arrive(128);
  card.ring->release(card.take(128).token);
  card.ring->refill(kSample);
  card.arrive(128);
  EXPECT_EQ(card.take(128).copied_bytes, 2 * 1000U + 126 * 192);
  EXPECT_EQ(card.frames[1].wire_length, 1000U);
  EXPECT_EQ(card.frames[2].data - card.frames[1].data, 192);
}

TEST(ReceiveRing, LongFramesAreCountedAndTheirRequestsComeBack) {
  SteppedCard card({.depth = 64, .slot = 1024});
  card.arrive(1);
  const std::uint64_t held = card.take().token;
  card.arrive(40, IBV_WC_LOC_LEN_ERR);
  EXPECT_EQ(card.take().count, 0U);
  EXPECT_EQ(card.ring->refillable(), 0U);
  card.ring->release(held);
  card.ring->refill(kAll);
  EXPECT_EQ(card.posted(), 64U);
  EXPECT_EQ(card.ring->oversized(), 40U);
  EXPECT_FALSE(card.ring->fault());

  card.arrive(1, IBV_WC_LOC_LEN_ERR);
  card.arrive(63, IBV_WC_WR_FLUSH_ERR);
  card.take();
  EXPECT_EQ(card.ring->fault().kind, QueueFault::Kind::kLongFrame);
}

TEST(ReceiveRing, ACardThatIgnoresTheNullMrIsFoundOut) {
  SteppedCard card({.depth = 64, .slice = 192});
  card.arrive(20, IBV_WC_LOC_LEN_ERR);
  card.take();
  EXPECT_EQ(card.ring->fault().kind, QueueFault::Kind::kSlicing);
}

// Gives the same frames for ever.
struct FixedAccess : RingAccess {
  FixedAccess(std::size_t frames, wire::Frame each) : count(frames), frame(each) {}

  Polled poll(const ReceiveBuffers& /*buffers*/, std::uint64_t /*position*/, std::span<wire::Frame> frames) override {
    std::ranges::fill(frames, frame);
    return {.count = std::min(count, frames.size())};
  }
  int post(const ReceiveBuffers& /*buffers*/, std::uint64_t /*position*/, std::uint64_t /*count*/,
           bool /*changed*/) override {
    return 0;
  }
  int arm(std::uint32_t /*events_taken*/) override { return 0; }

  std::size_t count;
  wire::Frame frame;
};

TEST(ComparedAccess, NoticesAnotherLengthStampOrCount) {
  const auto error_beside_verbs = [](std::size_t count, wire::Frame frame) {
    std::array<wire::Frame, 8> frames;
    return make_compared_access(std::make_unique<FixedAccess>(count, frame),
                                std::make_unique<FixedAccess>(3, wire::Frame{.time = 5, .wire_length = 60}))
        ->poll({{.depth = 1}, nullptr, {}}, 0, frames)
        .error;
  };
  EXPECT_EQ(error_beside_verbs(3, {.time = 5, .wire_length = 60}), 0);
  EXPECT_EQ(error_beside_verbs(4, {.time = 5, .wire_length = 60}), 0) << "one more came in between";
  EXPECT_EQ(error_beside_verbs(2, {.time = 5, .wire_length = 60}), EBADMSG);
  EXPECT_EQ(error_beside_verbs(3, {.time = 6, .wire_length = 60}), EBADMSG);
  EXPECT_EQ(error_beside_verbs(3, {.time = 5, .wire_length = 64}), EBADMSG);
}

TEST(CopyBudget, PaysOffWhatAQueueOverspent) {
  CopyBudget budget(1000, 5000, 0);
  budget.charge(0, kHour);
  budget.charge(2100, kHour);
  budget.charge(0, kHour + 1900 * kMillisecond);
  EXPECT_FALSE(budget.lasts());
  budget.charge(0, kHour + 2100 * kMillisecond);
  EXPECT_TRUE(budget.lasts());
}

TEST(DropCount, NeitherFallsNorLeaps) {
  const auto counted = [](std::initializer_list<std::optional<std::uint64_t>> readings) {
    DropCount count;
    Nanos now = 0;
    for (const auto& reading : readings) count.update(reading, now += kSecond);
    return count.total();
  };
  EXPECT_EQ(counted({std::nullopt}), std::nullopt);
  EXPECT_EQ(counted({500, std::nullopt, 510}), 10U);
  EXPECT_EQ(counted({0xfffffff0, 4}), 20U) << "wrapped";
  EXPECT_EQ(counted({0xfffffff0, 0x100000004}), 20U) << "sysfs added a bound counter in";
  EXPECT_EQ(counted({1000, 1500, 0, 7}), 507U) << "reset";
  EXPECT_EQ(counted({3'000'000'000, 9}), 9U) << "reset from high up";
}

}  // namespace
}  // namespace rocesniff::capture::verbs
