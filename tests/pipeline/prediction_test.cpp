// The predicted path and the evidence-only path, against the full one.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/pipeline/path/load_shedding.h"
#include "rocesniff/traffic/load.h"
#include "rocesniff/traffic/scenario.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::pipeline {
namespace {

enum class Path { kFull, kPredicted, kEvidence };

// As a card slices them.
struct Slices {
  static constexpr std::uint32_t kSize = 192;

  void add(const wire::Frame& frame) {
    bytes.emplace_back(frame.data, frame.data + std::min(frame.captured, kSize));
    frames.push_back(
        {bytes.back().data(), frame.time, static_cast<std::uint32_t>(bytes.back().size()), frame.wire_length});
  }
  void add_load(const traffic::LoadOptions& options, std::size_t count, Nanos start, Nanos step) {
    const traffic::StreamPtr load = traffic::make_load(options, {.subnet = 7});
    std::array<std::uint8_t, kSize> room{};
    for (std::size_t i = 0; i < count; ++i) {
      traffic::Slot slot{room.data(), kSize};
      load->fill({&slot, 1}, 0);
      add({room.data(), start + static_cast<Nanos>(i) * step, std::min(slot.length, kSize), slot.length});
    }
    std::stable_sort(frames.begin(), frames.end(),
                     [](const wire::Frame& a, const wire::Frame& b) { return a.time < b.time; });
  }

  std::vector<std::vector<std::uint8_t>> bytes;
  std::vector<wire::Frame> frames;
};

struct Followed {
  std::vector<std::string> packets;  // All that the journal is given of each.
  std::vector<std::string> figures;
  std::vector<std::string> findings;
  std::vector<wire::Packet> kept;
  std::size_t decoded = 0;
  analysis::Totals totals;
};

std::string text_of(const wire::Packet& p, analysis::Tag tag) {
  if (p.kind != wire::FrameKind::kPacket) return "other";
  return testing::PrintToString(std::tuple(p.src.bytes, p.dst.bytes, p.dest_qp, p.psn, p.dma_length, p.network_offset,
                                           p.bth_offset, p.payload_offset, p.payload_length, p.udp_source_port, p.ip_id,
                                           p.vlan_tci, p.flags, p.icrc, p.direction, p.opcode, p.traffic_class,
                                           p.syndrome, std::uint32_t{p.hop_limit}, tag.slot, tag.flags));
}

std::string text_of(const analysis::Traffic& t) {
  return testing::PrintToString(std::tuple(t.packets, t.bytes, t.payload_bytes, t.messages, t.resent, t.seq_naks,
                                           t.rnr_naks, t.timeouts, t.cnp, t.ce, t.reordered, t.uncaptured, t.duplicates,
                                           t.smallest_message, t.largest_message, t.stalled, t.ack_latency.samples,
                                           t.ack_latency.sum));
}

Followed follow(std::vector<wire::Frame> frames, Path path, bool check_icrc) {
  const wire::DecodeOptions options{.check_icrc = check_icrc, .local = traffic::Site{}.local()};
  analysis::Tracker tracker({}, std::make_shared<analysis::Budget>(16'384), analysis::Tracker::Keep::kEnded);
  Followed out;
  const auto decode = [&](std::span<const wire::Frame> some, std::span<wire::Packet> packets) {
    wire::decode(some, options, packets);
    out.decoded += some.size();
  };
  std::mt19937 random(1);
  for (std::span<wire::Frame> left = frames; !left.empty();) {
    const std::span<wire::Frame> batch = left.first(std::min<std::size_t>(left.size(), 1 + random() % 256));
    left = left.subspan(batch.size());
    std::vector<wire::Packet> packets(batch.size());
    std::vector<analysis::Tag> tags(batch.size());
    if (path == Path::kFull) decode(batch, packets);
    if (path == Path::kFull) tracker.consume(batch, packets, tags);
    if (path == Path::kPredicted) tracker.predict(batch, decode, packets, tags);
    if (path == Path::kEvidence) packets.resize(tracker.keep_evidence(batch, decode, packets, tags));
    for (std::size_t i = 0; check_icrc && i < packets.size(); ++i) out.packets.push_back(text_of(packets[i], tags[i]));
    out.kept.insert(out.kept.end(), packets.begin(), packets.end());
  }
  tracker.finish();

  const analysis::Totals& t = out.totals = tracker.totals();
  out.figures.push_back(testing::PrintToString(std::tuple(t.frames, t.packets_by_opcode, t.bytes_by_opcode, t.icrc,
                                                          t.ecn, t.cnp, t.payload_bytes, t.messages,
                                                          t.ack_latency.buckets, t.first_time, t.last_time)));
  for (const analysis::Connection& c : tracker.connections())
    out.figures.push_back(text_of(c.a_to_b) + text_of(c.b_to_a));
  for (const analysis::Finding& finding : tracker.findings()) {
    // A rate in congestion is measured over a run at a time, and a shed request cannot be quoted.
    const bool may_differ = finding.kind == analysis::Kind::kCongestion || finding.kind == analysis::Kind::kIncast ||
                            (finding.kind == analysis::Kind::kRemoteError && !check_icrc);
    out.findings.push_back(std::string(name(finding.kind)) + " " + std::string(name(finding.severity)) +
                           (may_differ ? "" : " " + finding.summary));
  }
  return out;
}

// Returns what the evidence-only path made of them.
Followed expect_same_results(const std::vector<wire::Frame>& frames) {
  const Followed full = follow(frames, Path::kFull, true);
  const Followed predicted = follow(frames, Path::kPredicted, true);
  const auto differing =
      std::mismatch(full.packets.begin(), full.packets.end(), predicted.packets.begin(), predicted.packets.end());
  EXPECT_TRUE(differing.first == full.packets.end()) << *differing.first << "\n" << *differing.second;
  EXPECT_EQ(predicted.figures, full.figures);
  EXPECT_EQ(predicted.findings, full.findings);

  const Followed unchecked = follow(frames, Path::kFull, false);
  Followed evidence = follow(frames, Path::kEvidence, false);
  EXPECT_EQ(evidence.figures, unchecked.figures);
  EXPECT_EQ(evidence.findings, unchecked.findings);
  const auto signals = [](const Followed& followed) {
    return std::count_if(followed.kept.begin(), followed.kept.end(), [](const wire::Packet& packet) {
      return packet.opcode == wire::op::kAck ||
             packet.has(wire::Packet::kCnp | wire::Packet::kMad | wire::Packet::kCongested);
    });
  };
  EXPECT_EQ(signals(evidence), signals(unchecked));
  return evidence;
}

TEST(Prediction, EachScenarioAmongOtherTrafficGivesTheSameResults) {
  for (const traffic::ScenarioInfo& info : traffic::scenario_list()) {
    SCOPED_TRACE(info.name);
    const traffic::Scenario scenario = traffic::make_scenario(info.name);
    Slices slices;
    for (const wire::Frame& frame : scenario.recording.frames()) slices.add(frame);
    slices.add_load({.qps = 2}, 1500, slices.frames.front().time, 4 * kMicrosecond);
    const Followed evidence = expect_same_results(slices.frames);
    for (const std::string_view kind :
         {"peer_silent", "never_answered", "mtu_blackhole", "remote_error", "packet_loss", "receiver_not_ready"}) {
      if (info.finding == kind) {
        EXPECT_THAT(evidence.findings, testing::Contains(testing::StartsWith(std::string(kind))));
      }
    }
  }
}

TEST(Prediction, EachCaptureGivesTheSameResults) {
  int files = 0;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator("tests/cases")) {
    if (path.extension() != ".zst") continue;
    SCOPED_TRACE(path);
    Slices slices;
    capture::Merge merge({path}, {.read_ahead = false});
    for (auto batch = merge.next(); batch && batch->link == wire::Link::kEthernet && slices.frames.size() < 3000;
         batch = merge.next()) {
      for (const wire::Frame& frame : batch->frames) slices.add(frame);
    }
    expect_same_results(slices.frames);
    ++files;
  }
  EXPECT_GT(files, 20);
}

TEST(Prediction, EveryKindOfBulkTrafficSkipsTheDecoderAndCanBeShed) {
  for (const traffic::LoadOptions& options :
       std::initializer_list<traffic::LoadOptions>{{.qps = 4},
                                                   {.qps = 4, .ce_share = 0.05, .cnp_share = 0.01},
                                                   {.qps = 4, .reads = true},
                                                   {.qps = 4, .ipv6 = true},
                                                   {.qps = 4, .vlan = 7},
                                                   {.qps = 4, .ipv6 = true, .vlan = 7}}) {
    SCOPED_TRACE(testing::PrintToString(std::tuple(options.ce_share, options.reads, options.ipv6, options.vlan)));
    Slices slices;
    slices.add_load(options, 8000, kHour, 100);
    // Some that the capture missed, in the midst of runs.
    slices.frames.erase(slices.frames.begin() + 5000, slices.frames.begin() + 5021);
    const Followed evidence = expect_same_results(slices.frames);
    EXPECT_LT(evidence.decoded, slices.frames.size() / 3);
    EXPECT_LT(evidence.kept.size(), slices.frames.size() / 3);
    EXPECT_LT(follow(slices.frames, Path::kPredicted, true).decoded, slices.frames.size() / 3);
  }
}

TEST(Prediction, ManyFlowsAreStillShedAndCounted) {
  Slices slices;
  slices.add_load({.qps = 3000}, 30'000, kHour, 100);
  slices.add_load({.payload = 2048, .qps = 1, .ipv6 = true}, 3000, kHour + kSecond, 100);
  const Followed evidence = follow(slices.frames, Path::kEvidence, false);
  EXPECT_EQ(evidence.figures, follow(slices.frames, Path::kFull, false).figures);
  EXPECT_LT(evidence.kept.size(), 31'000U);
}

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

}  // namespace
}  // namespace rocesniff::pipeline
