#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/capture/source.h"
#include "rocesniff/store/store.h"
#include "rocesniff/traffic/load.h"
#include "rocesniff/wire/aeth.h"
#include "rocesniff/wire/decode.h"

// Takes the same frames along each of the tracker's paths, and compares what comes out.
namespace rocesniff::pipeline {

enum class Path { kFull, kPredicted, kEvidence, kAnyForEachBatch };
using Keep = analysis::Tracker::Keep;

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

// A store with a small journal, so that a test crosses many of its blocks.
class Files {
 public:
  explicit Files(std::optional<std::uint32_t> snaplen = {}, bool incidents = false)
      : dir_(make_dir()),
        store_({.output = store::Output::kSingleFile,
                .dir = dir_,
                .file = dir_ + "/all.pcap",
                .snaplen = snaplen,
                .journal_size = 256 * kKiB,
                .incidents = incidents,
                .live = false}),
        journal(store_.add_port("mlx5_0", 1, false)) {}
  ~Files() {
    store_.close();
    std::filesystem::remove_all(dir_);
  }

  std::string close() {
    store_.close();
    return (std::stringstream() << std::ifstream(dir_ + "/all.pcap").rdbuf()).str();
  }

 private:
  static std::string make_dir() {
    std::string name = testing::TempDir() + "prediction.XXXXXX";
    return mkdtemp(name.data());
  }

  std::string dir_;
  store::Store store_;

 public:
  store::PortJournal& journal;
};

struct Followed {
  std::vector<std::string> packets;  // All that the journal is given of each.
  std::string file;
  std::vector<std::string> figures;
  std::vector<std::string> latencies;
  std::vector<std::string> findings;
  std::vector<wire::Packet> kept;
  std::size_t decoded = 0;
  analysis::Totals totals;
  std::vector<analysis::Connection> connections;
};

inline std::string text_of(const wire::Packet& p, analysis::Tag tag) {
  if (p.kind != wire::FrameKind::kPacket) return "other";
  return testing::PrintToString(std::tuple(p.src.bytes, p.dst.bytes, p.dest_qp, p.psn, p.dma_length, p.network_offset,
                                           p.bth_offset, p.payload_offset, p.payload_length, p.udp_source_port, p.ip_id,
                                           p.vlan_tci, p.flags, p.icrc, p.direction, p.opcode, p.traffic_class,
                                           p.syndrome, std::uint32_t{p.hop_limit}, tag.slot, tag.flags));
}

inline std::string text_of(const analysis::Traffic& t) {
  return testing::PrintToString(std::tuple(t.packets, t.bytes, t.payload_bytes, t.messages, t.resent, t.seq_naks,
                                           t.rnr_naks, t.timeouts, t.cnp, t.ce, t.reordered, t.uncaptured, t.duplicates,
                                           t.smallest_message, t.largest_message, t.stalled));
}

inline Followed follow(std::vector<wire::Frame> frames, Path paths, bool check_icrc, Files&& files = Files(),
                       Keep keep = Keep::kLive) {
  const wire::DecodeOptions options{.check_icrc = check_icrc, .local = traffic::Site{}.local()};
  analysis::Tracker tracker({}, std::make_shared<analysis::Budget>(16'384), keep);
  Followed out;
  const auto decode = [&](std::span<const wire::Frame> some, std::span<wire::Packet> packets) {
    wire::decode(some, options, packets);
    out.decoded += some.size();
  };
  std::mt19937 random(1);
  for (std::span<wire::Frame> left = frames; !left.empty();) {
    const std::span<wire::Frame> batch =
        left.first(std::min<std::size_t>(left.size(), 1 + random() % capture::kBatchFrames));
    left = left.subspan(batch.size());
    std::vector<wire::Packet> packets(batch.size());
    std::vector<analysis::Tag> tags(batch.size());
    const Path path = paths == Path::kAnyForEachBatch ? static_cast<Path>(std::min<unsigned>(random() % 8, 2)) : paths;
    if (path == Path::kFull) decode(batch, packets);
    if (path == Path::kFull) tracker.consume(batch, packets, tags);
    if (path == Path::kPredicted) tracker.predict(batch, decode, packets, tags);
    if (path == Path::kEvidence) packets.resize(tracker.keep_evidence(batch, decode, packets, tags));
    files.journal.append(wire::Link::kEthernet, batch.first(packets.size()), packets, tags, 0);
    for (std::size_t i = 0; check_icrc && i < packets.size(); ++i)
      out.packets.push_back(text_of(tags[i].undecoded ? wire::decode(batch[i], options) : packets[i], tags[i]));
    out.kept.insert(out.kept.end(), packets.begin(), packets.end());
  }
  tracker.finish();
  out.file = files.close();

  const analysis::Totals& t = out.totals = tracker.totals();
  out.figures.push_back(testing::PrintToString(std::tuple(t.frames, t.packets_by_opcode, t.bytes_by_opcode, t.icrc,
                                                          t.ecn, t.cnp, t.payload_bytes, t.messages, t.first_time,
                                                          t.last_time, t.peak.bytes, t.peak.ce)));
  out.latencies.push_back(testing::PrintToString(t.ack_latency.buckets));
  out.connections = tracker.connections();
  for (const analysis::Connection& c : out.connections) {
    out.figures.push_back(text_of(c.a_to_b) + text_of(c.b_to_a));
    for (const analysis::Traffic& way : {c.a_to_b, c.b_to_a})
      out.latencies.push_back(testing::PrintToString(std::pair(way.ack_latency.samples, way.ack_latency.sum)));
  }
  for (const analysis::Finding& finding : tracker.findings()) {
    // On a live port, a rate in congestion is measured over a run at a time, and a shed request cannot be quoted.
    const bool may_differ = (keep == Keep::kLive && (finding.kind == analysis::Kind::kCongestion ||
                                                     finding.kind == analysis::Kind::kIncast)) ||
                            (finding.kind == analysis::Kind::kRemoteError && !check_icrc);
    out.findings.push_back(std::string(name(finding.kind)) + " " + std::string(name(finding.severity)) +
                           (may_differ ? "" : " " + finding.summary));
  }
  return out;
}

// Returns what the evidence-only path made of them.
inline Followed expect_same_results(const std::vector<wire::Frame>& frames) {
  for (const Keep keep : {Keep::kLive, Keep::kEnded}) {
    const Followed full = follow(frames, Path::kFull, true, Files(), keep);
    const Followed predicted = follow(frames, Path::kPredicted, true, Files(), keep);
    const auto differing =
        std::mismatch(full.packets.begin(), full.packets.end(), predicted.packets.begin(), predicted.packets.end());
    EXPECT_TRUE(differing.first == full.packets.end()) << *differing.first << "\n" << *differing.second;
    EXPECT_TRUE(predicted.file == full.file);
    EXPECT_EQ(predicted.figures, full.figures);
    EXPECT_EQ(predicted.latencies, full.latencies);
    EXPECT_EQ(predicted.findings, full.findings);
  }

  const Followed unchecked = follow(frames, Path::kFull, false);
  Followed evidence = follow(frames, Path::kEvidence, false);
  EXPECT_EQ(evidence.figures, unchecked.figures);
  EXPECT_EQ(evidence.findings, unchecked.findings);
  const auto signals = [](const Followed& followed) {
    return std::count_if(followed.kept.begin(), followed.kept.end(), [](const wire::Packet& packet) {
      return !wire::is_ack(packet.syndrome) ||
             packet.has(wire::Packet::kCnp | wire::Packet::kMad | wire::Packet::kCongested);
    });
  };
  EXPECT_EQ(signals(evidence), signals(unchecked));
  return evidence;
}

inline wire::Route route_between(const char* from, const char* to, std::optional<std::uint16_t> vlan = {}) {
  return {.src = wire::Address::parse(from).value(), .dst = wire::Address::parse(to).value(), .vlan_tci = vlan};
}

}  // namespace rocesniff::pipeline
