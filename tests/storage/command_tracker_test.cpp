#include "rocesniff/storage/command_tracker.h"

#include <gmock/gmock.h>

#include <random>

#include "rocesniff/wire/build.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::storage {
namespace {

using Payload = std::vector<std::uint8_t>;
using testing::ElementsAre;
using testing::IsEmpty;

Payload nvme_command(std::uint16_t id, std::uint8_t opcode = 0x02, std::uint8_t name_space = 1) {
  Payload sqe(64);
  sqe[0] = opcode;
  sqe[1] = 0x40;
  wire::store_native(&sqe[2], id);
  sqe[4] = name_space;
  sqe[33] = 0x10;  // 4096 bytes.
  sqe[39] = 0x4f;
  return sqe;
}

Payload nvme_completion(std::uint16_t id, std::uint16_t status = 0) {
  Payload cqe(16);
  wire::store_native(&cqe[12], id);
  wire::store_native<std::uint16_t>(&cqe[14], status << 1);
  return cqe;
}

Payload xdr_words(std::initializer_list<std::uint32_t> words) {
  Payload bytes(4 * words.size());
  for (std::size_t i = 0; i < words.size(); ++i) wire::store32(&bytes[4 * i], words.begin()[i]);
  return bytes;
}
Payload nfs_call(std::uint32_t xid, std::uint32_t procedure = 1) {
  return xdr_words({xid, 1, 128, 0, 0, 0, 0, xid, 0, 2, 100003, 3, procedure, 0, 0, 0, 0});
}
Payload nfs_reply(std::uint32_t xid, std::uint32_t credits, std::uint32_t status = 0) {
  return xdr_words({xid, 1, credits, 0, 0, 0, 0, xid, 1, 0, 0, 0, 0, status});
}

class Following : public testing::Test {
 protected:
  const Decoded* send(std::uint8_t side, const Payload& payload) {
    const wire::Route route{.src = wire::Address::from_lid(1), .dst = wire::Address::from_lid(target)};
    const auto bytes = wire::build(
        {.route = route, .headers = {.bth = {.opcode = wire::op::kSendOnly, .dest_qp = 9}}, .payload = payload});
    const auto frame = wire::Frame::whole(bytes);
    arrival.side = side;
    arrival.time += kMicrosecond;
    return tracker.wants(arrival.slot, wire::op::kSendOnly) ? tracker.consume(arrival, frame, wire::decode(frame))
                                                            : nullptr;
  }
  const Decoded* ask(const Payload& payload) { return send(0, payload); }
  const Decoded* answer(const Payload& payload) { return send(1, payload); }

  // Marks them as overdue.
  std::vector<std::uint32_t> waiting() {
    std::vector<std::uint32_t> ids;
    tracker.judge_waiting_on(arrival.slot, arrival.time, 0, [&](const Waiting& command) {
      ids.push_back(command.exchange.id);
      return true;
    });
    return ids;
  }
  const ConnectionSummary& summary() { return *tracker.summary(arrival.slot); }

  CommandTracker tracker;
  Arrival arrival;
  std::uint16_t target = 2;
};

TEST_F(Following, OtherTrafficIsDismissedAfterEightMessages) {
  std::mt19937 random(1);
  for (arrival.slot = 0; arrival.slot < 500; ++arrival.slot) {
    for (int message = 0; message < 8; ++message) {
      Payload payload(arrival.slot % 2 == 0 ? 64 : 200, static_cast<std::uint8_t>(arrival.slot / 2));
      if (arrival.slot % 3 == 1) std::ranges::generate(payload, std::ref(random));
      EXPECT_EQ(ask(payload), nullptr);
    }
    EXPECT_TRUE(tracker.dismissed(arrival.slot));
  }
  EXPECT_THAT(tracker.targets(), IsEmpty());
  EXPECT_EQ(tracker.not_judged(), 0U);
}

TEST_F(Following, AStoragePortAloneMakesNothingStorage) {
  tracker.expect(0, "nvme-of");
  EXPECT_EQ(ask(Payload(64, 'a')), nullptr);
  EXPECT_EQ(tracker.summary(0), nullptr);
  EXPECT_EQ(tracker.not_judged(), 0U);
  // It does vouch for a vendor's command.
  EXPECT_NE(ask(nvme_command(1, 0xc1)), nullptr);
}

TEST_F(Following, ACaptureMayStartWithAQueueOfCompletions) {
  for (std::uint16_t id = 0; id < 1000; ++id) answer(nvme_completion(id));
  ask(nvme_command(1));
  EXPECT_EQ(summary().protocol, "nvme-of");
}

TEST_F(Following, OtherProtocolsAreNamedAndNotJudged) {
  tracker.expect(0, "ib_iser");
  ask(Payload(76));
  arrival.slot = 1;
  ask({0x91, 0x1b, 0xe9, 0x0b, 0x12, 0, 0xd1, 0});
  EXPECT_EQ(tracker.protocol(0), &kIser);
  EXPECT_EQ(tracker.protocol(1), &kLustre);
  EXPECT_EQ(tracker.summary(1), nullptr);
  EXPECT_EQ(tracker.not_judged(), 2U);
}

TEST_F(Following, TimeLostToTheNetworkIsNotTheTargets) {
  arrival.network = 7 * kSecond;
  ask(nvme_command(5));
  arrival.time += 3 * kSecond - kMicrosecond;
  arrival.network += 2 * kSecond;
  const Exchange exchange = answer(nvme_completion(5, 0x281))->completed.value();
  EXPECT_EQ(exchange.network, 2 * kSecond);
  EXPECT_EQ(exchange.target, kSecond);
  EXPECT_EQ(exchange.status.value().name, "Unrecovered Read Error");
  EXPECT_EQ(summary().errors, 1U);
}

TEST_F(Following, AnEventRequestIsMeantToWait) {
  ask(nvme_command(1, 0x0c, 0));
  ask(nvme_command(2, 0x18, 0));
  EXPECT_THAT(waiting(), ElementsAre(2));
  EXPECT_EQ(summary().unanswered, 1U);
  answer(nvme_completion(2));
  EXPECT_EQ(summary().unanswered, 0U);
}

TEST_F(Following, ACompletionThatMayHaveBeenMissedProvesNothing) {
  ask(nvme_command(1));
  tracker.missed(0, 1);
  ask(nvme_command(2));
  tracker.missed(0, 0);
  EXPECT_THAT(waiting(), ElementsAre(2));
  ask(nvme_command(3));
  tracker.missed_anywhere();
  EXPECT_THAT(waiting(), IsEmpty());
}

TEST_F(Following, OnlyAnEarlierAckMakesAnEarlierCompletionTheCommandsOwn) {
  ask(nvme_command(1));
  answer(nvme_completion(2));
  EXPECT_FALSE(ask(nvme_command(2))->completed);
  EXPECT_TRUE(answer(nvme_completion(2))->completed.value().doubtful);

  answer(nvme_completion(3, 0x006));
  arrival.acknowledged = true;
  EXPECT_TRUE(ask(nvme_command(3))->completed.value().failed());
  EXPECT_THAT(waiting(), ElementsAre(1));
}

TEST_F(Following, NfsTellsRefusalsFromFailures) {
  const auto fails = [&](std::uint32_t procedure, const Payload& reply) {
    ask(nfs_call(7, procedure));
    return answer(reply)->completed.value().failed();
  };
  constexpr std::uint32_t kLookup = 3, kWrite = 7, kAccessDenied = 13, kIoError = 5, kTryLater = 10008;
  EXPECT_FALSE(fails(kLookup, nfs_reply(7, 8, kAccessDenied)));
  EXPECT_TRUE(fails(kWrite, nfs_reply(7, 8, kAccessDenied)));
  EXPECT_TRUE(fails(kLookup, nfs_reply(7, 8, kIoError)));
  EXPECT_FALSE(fails(kWrite, nfs_reply(7, 8, kTryLater)));
  EXPECT_TRUE(fails(kLookup, xdr_words({7, 1, 8, 4, 2})));  // RDMA_ERROR, ERR_CHUNK.
}

TEST_F(Following, NfsCreditsRunOut) {
  ask(nfs_call(1));
  answer(nfs_reply(1, 2));
  ask(nfs_call(2));
  EXPECT_EQ(summary().out_of_credits, 0U);
  ask(nfs_call(3));
  EXPECT_EQ(summary().out_of_credits, 1U);
  // A callback from the server and its reply are no commands, even with the XID of one.
  answer(nfs_call(2));
  ask(nfs_reply(2, 2));
  EXPECT_THAT(waiting(), ElementsAre(2, 3));
}

TEST_F(Following, CommandsAndTargetsAreBounded) {
  for (std::uint32_t xid = 0; xid < CommandTracker::kMostOutstanding + 5; ++xid) ask(nfs_call(xid));
  EXPECT_EQ(tracker.not_judged(), 5U);
  tracker.forget(0);

  for (arrival.slot = 1; arrival.slot <= 100; ++arrival.slot) {
    ++target;
    ask(nfs_call(1));
    EXPECT_TRUE(answer(nfs_reply(1, 8))->completed);
  }
  ASSERT_EQ(tracker.targets().size(), CommandTracker::kMostTargets + 1);
  EXPECT_EQ(tracker.targets().back().address, std::nullopt);
  EXPECT_EQ(tracker.targets().back().all_commands(), 101 - CommandTracker::kMostTargets);
}

}  // namespace
}  // namespace rocesniff::storage
