#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>

#include "rocesniff/traffic/compose.h"
#include "rocesniff/traffic/demo.h"
#include "rocesniff/traffic/load.h"
#include "rocesniff/traffic/scenario.h"
#include "rocesniff/wire/psn.h"
#include "rocesniff/wire/source_port.h"

namespace rocesniff::traffic {
namespace {

using testing::ElementsAre;

constexpr std::uint8_t kUntouched = 0xa5;

struct Taken {
  std::vector<std::uint8_t> bytes;
  Nanos time;

  wire::Packet packet() const {
    const auto size = static_cast<std::uint32_t>(bytes.size());
    return wire::decode({bytes.data(), time, size, size});
  }
};

std::vector<Taken> take(Stream& stream, std::size_t most, Nanos until = kNever) {
  std::vector<Taken> frames;
  std::vector<std::uint8_t> room(5000);
  for (Slot slot{room.data(), 5000, 0, 0}; frames.size() < most && stream.fill({&slot, 1}, until) == 1;)
    frames.push_back({{room.data(), room.data() + slot.length}, slot.time});
  return frames;
}

std::vector<Nanos> times_of(const std::vector<Taken>& frames) {
  std::vector<Nanos> times;
  times.reserve(frames.size());
  for (const Taken& frame : frames) times.push_back(frame.time);
  return times;
}

StreamPtr recorded_at(std::initializer_list<Nanos> times, const PlayOptions& options = {}) {
  Recording recording;
  for (const Nanos time : times) recording.add(time, filler_payload(60));
  return play(std::move(recording), options);
}

LoadOptions any_load() {
  return {.payload = *rc::gen::element(0U, 1U, 64U, 1023U, 4096U),
          .qps = *rc::gen::element(1U, 3U, 64U, 70U),
          .interleave = *rc::gen::element(1U, 5U, 64U),
          .churn = *rc::gen::element(0U, 8U, 20U)};
}

RC_GTEST_PROP(Load, IsValidInOrderAndAcknowledged, ()) {
  std::map<std::uint32_t, std::uint32_t> next_psn;
  std::optional<wire::Packet> wants_ack;
  const LoadOptions options = any_load();
  for (const Taken& frame : take(*make_load(options, {}), 700)) {
    const wire::Packet packet = frame.packet();
    RC_ASSERT(packet.icrc == wire::Icrc::kGood);
    RC_ASSERT((packet.opcode == wire::op::kAck) == wants_ack.has_value());
    if (const auto request = std::exchange(wants_ack, std::nullopt)) {
      RC_ASSERT(packet.psn == request->psn && packet.src == request->dst);
      RC_ASSERT(packet.udp_source_port == wire::udp_port_for(packet.dest_qp, request->dest_qp));
      continue;
    }
    RC_ASSERT(packet.payload_length == options.payload);
    std::uint32_t& expected = next_psn.emplace(packet.dest_qp, packet.psn).first->second;
    RC_ASSERT(packet.psn == expected);
    expected = wire::psn_add(expected, 1);
    if (packet.has(wire::Packet::kAckRequested)) wants_ack = packet;
  }
}

RC_GTEST_PROP(Load, SkippingEndsWhereTakingWould, ()) {
  const LoadOptions options = any_load();
  const auto count = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, 1500));
  const StreamPtr skipping = make_load(options, {});
  RC_ASSERT(skipping->skip(count, kNever) == count);
  const std::vector<Taken> all = take(*make_load(options, {}), count + 20);
  const std::vector<Taken> rest = take(*skipping, 20);
  for (std::size_t i = 0; i < rest.size(); ++i) RC_ASSERT(rest[i].bytes == all[count + i].bytes);
}

TEST(Load, ACutFrameIsThePrefixOfTheWholeAndNothingLiesBeyond) {
  const LoadOptions options{.payload = 124, .qps = 1, .cnp_share = 0.2};
  const std::vector<Taken> whole = take(*make_load(options, {}), 12);
  for (std::uint32_t room = 0; room < 204; ++room) {
    const StreamPtr load = make_load(options, {});
    for (const Taken& frame : whole) {
      std::vector<std::uint8_t> buffer(256, kUntouched);
      std::vector<std::uint8_t> expected = buffer;
      std::copy_n(frame.bytes.begin(), std::min<std::size_t>(room, frame.bytes.size()), expected.begin());
      Slot slot{buffer.data(), room, 0, 0};
      load->fill({&slot, 1}, kNever);
      ASSERT_EQ(buffer, expected) << room;
      ASSERT_EQ(slot.length, frame.bytes.size());
    }
  }
}

TEST(Load, MarksAndCnpsComeAtTheirSharesAndAreTallied) {
  const StreamPtr load = make_load({.payload = 64, .ce_share = 0.1, .cnp_share = 0.05}, {});
  Tally seen;
  double data = 0;
  for (const Taken& frame : take(*load, 30'000)) {
    const wire::Packet packet = frame.packet();
    ASSERT_EQ(packet.icrc, wire::Icrc::kGood);
    data += packet.payload_length > 0 ? 1 : 0;
    seen.count({packet.src == Site().ip(1), packet.has(wire::Packet::kCnp), packet.has(wire::Packet::kCongested)}, 0);
  }
  EXPECT_NEAR(seen.received.marked / (data / 2), 0.1, 0.002);
  EXPECT_EQ(seen.sent.marked, 0U);
  EXPECT_NEAR((seen.sent.cnps + seen.received.cnps) / data, 0.05, 0.001);
  EXPECT_EQ(load->tally().sent.packets + load->tally().received.packets, 30'000U);
  EXPECT_NEAR(load->tally().sent.packets, seen.sent.packets, 100);
  EXPECT_NEAR(load->tally().received.marked, seen.received.marked, 20);
}

TEST(Compose, PacingSpacesFramesAndPausesBetweenBursts) {
  const StreamPtr stream = paced(make_load({}, {}), {.rate = 1e6, .burst = 3, .burst_gap = kSecond});
  EXPECT_THAT(times_of(take(*stream, 9, 1999)), ElementsAre(0, 1000));
  EXPECT_EQ(stream->skip(kUnlimited, kSecond), 1U);
  EXPECT_NEAR(stream->next_time(), kSecond + 3000, 1);
  EXPECT_EQ(stream->skip(kUnlimited, 3 * kSecond), 6U);
}

TEST(Compose, APlayedRecordingKeepsItsGapsAndNeverGoesBack) {
  EXPECT_THAT(times_of(take(*recorded_at({100, 130, 120, 170}, {.start = 5}), 9)), ElementsAre(5, 35, 35, 75));
  EXPECT_EQ(take(*limited(recorded_at({1, 2}, {.loop = true}), 7), 99).size(), 7U);
}

TEST(Compose, MergingKeepsTimeOrderAndPaddingKeepsTheRecordedTimes) {
  EXPECT_THAT(times_of(take(*merged(recorded_at({0, 20, 40}), recorded_at({0, 30}, {.start = 5})), 9)),
              ElementsAre(0, 5, 20, 35, 40));
  EXPECT_THAT(times_of(take(*padded(recorded_at({0, 30, 90}), make_load({}, {}), 2), 99)),
              ElementsAre(0, 10, 20, 30, 50, 70, 90));
}

TEST(Compose, SkippingThroughPaddingStopsAtTheFirstFrameNotDue) {
  const StreamPtr stream = padded(recorded_at({0, 100, 200}), make_load({}, {}), 9);
  EXPECT_EQ(stream->skip(kUnlimited, 135), 14U);
  EXPECT_EQ(stream->next_time(), 140);
}

TEST(Demo, IsValidAndInTimeOrderOnEveryKindOfPort) {
  for (const wire::Encap encap : {wire::Encap::kRoceV2, wire::Encap::kRoceV1, wire::Encap::kInfiniBand}) {
    const Site site{3, encap};
    const std::vector<Taken> frames = take(*make_demo(1, site), 2000);
    EXPECT_TRUE(std::ranges::is_sorted(frames, {}, &Taken::time));
    for (const Taken& frame : frames) {
      const auto size = static_cast<std::uint32_t>(frame.bytes.size());
      const wire::Packet packet = wire::decode({frame.bytes.data(), 0, size, size}, {.link = site.link()});
      ASSERT_TRUE(packet.encap == encap && packet.icrc == wire::Icrc::kGood);
    }
  }
}

TEST(Scenario, TheSeedDecidesTheBytes) {
  const auto bytes = [](std::uint64_t seed) {
    const Scenario scenario = make_scenario("packet_loss", seed);
    std::vector<std::uint8_t> all;
    for (const wire::Frame& frame : scenario.recording.frames())
      all.insert(all.end(), frame.data, frame.data + frame.captured);
    return all;
  };
  EXPECT_TRUE(bytes(7) == bytes(7));
  EXPECT_FALSE(bytes(7) == bytes(8));
}

TEST(Scenario, GoBackNDeliversEverythingThatWasPosted) {
  for (const char* name : {"packet_loss", "packet_loss_before_capture", "icrc_errors", "reordering"})
    EXPECT_EQ(make_scenario(name).connections.front().counts.payload_bytes, 30U * 16 * 1024) << name;
}

}  // namespace
}  // namespace rocesniff::traffic
