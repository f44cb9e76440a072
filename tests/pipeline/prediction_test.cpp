// The predicted path and the evidence-only path, against the full one.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/capture/source.h"
#include "rocesniff/store/store.h"
#include "rocesniff/traffic/load.h"
#include "rocesniff/traffic/scenario.h"
#include "rocesniff/wire/aeth.h"
#include "rocesniff/wire/build.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::pipeline {
namespace {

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
                                           t.smallest_message, t.largest_message, t.stalled));
}

Followed follow(std::vector<wire::Frame> frames, Path paths, bool check_icrc, Files&& files = Files(),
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
Followed expect_same_results(const std::vector<wire::Frame>& frames) {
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

TEST(Prediction, TroubleInTheMidstOfRunsIsCountedAlikeWhicheverPathEachBatchTakes) {
  for (std::uint32_t seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Slices slices;
    const traffic::Scenario mixed = traffic::make_random_scenario({.loss = seed % 3 * 0.002}, seed);
    for (const wire::Frame& frame : mixed.recording.frames()) slices.add(frame);
    slices.add_load({.qps = 1 + seed % 4, .cnp_share = seed % 2 * 0.001}, 4000, slices.frames.front().time, 500);
    std::vector<wire::Frame>& frames = slices.frames;
    for (int mishap = 0; mishap < 4; ++mishap) {
      const auto from = static_cast<std::ptrdiff_t>(random() % (frames.size() - 40));
      const auto to = from + static_cast<std::ptrdiff_t>(1 + random() % 39);
      if (mishap % 2 == 0) {
        frames.erase(frames.begin() + from, frames.begin() + to);
        continue;
      }
      // They come again after a timeout.
      const std::vector again(frames.begin() + from, frames.begin() + to);
      for (auto later = frames.insert(frames.begin() + to, again.begin(), again.end()); later != frames.end(); ++later)
        later->time += 67 * kMillisecond;
    }
    const Followed full = follow(frames, Path::kFull, false);
    const Followed any = follow(frames, Path::kAnyForEachBatch, false);
    EXPECT_EQ(any.figures, full.figures);
    EXPECT_EQ(any.findings, full.findings);
    EXPECT_LT(any.kept.size(), full.kept.size());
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

// Two connections whose every field that may vary does: IP IDs, addresses in memory, MSNs, AckReq, and pauses that are
// too long for a small journal entry.
Slices varied_writes(const wire::Route& route, std::size_t messages) {
  std::mt19937 random(7);
  Slices slices;
  std::array<std::uint32_t, 2> psns{0xffff00, 5};
  Nanos now = kHour;
  const auto send = [&](wire::PacketSpec spec) {
    spec.route.ip_id = static_cast<std::uint16_t>(random());
    now += random() % 4000 == 0 ? 5 * kSecond : 1 + static_cast<Nanos>(random() % 300'000);
    slices.add(wire::Frame::whole(wire::build(spec), now));
  };
  for (std::uint32_t message = 0; message < messages; ++message) {
    using namespace wire::op;
    const std::uint32_t connection = message % 2, packets = random() % 2 == 0 ? 1 : 2 + random() % 8;
    wire::PacketSpec spec{.route = route, .payload = traffic::filler_payload(256)};
    spec.route.udp_source_port += connection;
    spec.headers.reth = {random() % 3 * 4096, 9, packets * 256};
    for (std::uint32_t i = 0; i < packets; ++i) {
      const bool last = i + 1 == packets;
      spec.headers.bth = {.opcode = packets == 1 ? kWriteOnly
                                    : i == 0     ? kWriteFirst
                                    : last       ? kWriteLast
                                                 : kWriteMiddle,
                          .dest_qp = 0x100 + connection};
      spec.headers.bth.psn = psns[connection]++ & wire::kPsnMask;
      spec.headers.bth.ack_request = last;
      send(spec);
    }
    wire::PacketSpec ack{.route = spec.route.reversed()};
    ack.headers.bth = {.opcode = kAck, .dest_qp = 0x200 + connection};
    ack.headers.bth.psn = spec.headers.bth.psn;
    ack.headers.aeth.msn = message / 2 + 1;
    send(ack);
  }
  return slices;
}

wire::Route route_between(const char* from, const char* to, std::optional<std::uint16_t> vlan = {}) {
  return {.src = wire::Address::parse(from).value(), .dst = wire::Address::parse(to).value(), .vlan_tci = vlan};
}

TEST(Prediction, FilesAreTheSameWhateverVariesAndWhateverIsKept) {
  for (const wire::Route& route :
       {route_between("192.0.2.1", "192.0.2.2"), route_between("2001:db8::1", "2001:db8::2", 7)}) {
    const Slices slices = varied_writes(route, 2000);
    expect_same_results(slices.frames);
    for (const std::uint32_t snaplen : {0, 40, 64, 70, 71, 96}) {
      SCOPED_TRACE(snaplen);
      const Followed predicted = follow(slices.frames, Path::kPredicted, true, Files(snaplen));
      EXPECT_LT(predicted.decoded, slices.frames.size() / 4);
      EXPECT_TRUE(predicted.file == follow(slices.frames, Path::kFull, true, Files(snaplen)).file);
    }
  }
}

// A request each microsecond for 20 ms, and an ACK for every fourth, 30.5 microseconds after it.
Slices pipelined_sends(std::optional<std::uint32_t> refused = {}) {
  const wire::Route route = route_between("192.0.2.1", "192.0.2.2");
  Slices slices;
  for (std::uint32_t i = 0; i < 20'000 && i <= refused.value_or(i); ++i) {
    wire::PacketSpec send{.route = route, .payload = traffic::filler_payload(256)};
    send.headers.bth = {.opcode = wire::op::kSendOnly, .dest_qp = 0x100};
    send.headers.bth.psn = (0xffe000 + i) & wire::kPsnMask;
    send.headers.bth.ack_request = i % 4 == 0;
    slices.add(wire::Frame::whole(wire::build(send), kHour + i * kMicrosecond));
    if (i % 4 != 0) continue;
    wire::PacketSpec ack{.route = route.reversed()};
    ack.headers.bth = {.opcode = wire::op::kAck, .dest_qp = 0x200};
    ack.headers.bth.psn = send.headers.bth.psn;
    ack.headers.aeth.syndrome = i == refused ? wire::kNakSequence + 2 : i / 4 % 32;
    slices.add(wire::Frame::whole(wire::build(ack), kHour + i * kMicrosecond + 30'500));
  }
  std::ranges::stable_sort(slices.frames, {}, &wire::Frame::time);
  return slices;
}

TEST(Prediction, HealthyAcksAreShedYetLatencyIsSampledEachMillisecond) {
  const Slices slices = pipelined_sends();
  const Followed evidence = follow(slices.frames, Path::kEvidence, false);
  EXPECT_EQ(evidence.totals.packets, 25'000U);
  EXPECT_LT(evidence.kept.size(), 600U);
  const analysis::Latency latency = evidence.connections.at(0).a_to_b.ack_latency;
  EXPECT_GE(latency.samples, 20U);
  EXPECT_NEAR(latency.mean(), 30'500, 16);
}

TEST(Prediction, ANakAmongShedAcksIsKeptAndNamed) {
  const Followed evidence = expect_same_results(pipelined_sends(10'504).frames);
  EXPECT_THAT(evidence.findings, testing::ElementsAre(testing::StartsWith("remote_error")));
}

TEST(Prediction, ARunOfReadResponsesOutlivesAPairingThatTheHostOverrules) {
  using namespace wire::op;
  const wire::Route out = route_between("192.0.2.1", "192.0.2.2");
  const wire::DecodeOptions options{.local = wire::LocalIdentity{{out.src}}};
  analysis::Tracker tracker;
  Nanos now = kHour;
  std::uint32_t psn = 0;
  const auto build = [&](const wire::Route& route, Code opcode, std::uint32_t qp, std::uint32_t payload) {
    wire::PacketSpec spec{.route = route, .payload = traffic::filler_payload(payload)};
    spec.headers.bth = {.opcode = opcode, .dest_qp = qp};
    spec.headers.reth.length = 1 << 30;
    return wire::build(spec);
  };
  const auto show = [&](std::vector<std::uint8_t>& bytes) {
    wire::store24(&bytes[51], psn);
    const auto size = static_cast<std::uint32_t>(bytes.size());
    const wire::Frame frame{bytes.data(), now += 100, std::min(size, 70U), size};
    std::array<wire::Packet, 1> packet;
    std::array<analysis::Tag, 1> tag;
    tracker.predict(
        {&frame, 1}, [&](auto some, auto packets) { wire::decode(some, options, packets); }, packet, tag);
  };
  for (auto bytes : {build(out, kReadRequest, 0x22, 0), build(out.reversed(), kReadResponseFirst, 0x11, 1024),
                     build(out.reversed(), kSendOnly, 0x44, 1024)}) {
    show(bytes);
  }
  tracker.set_host_qps({{0x44, 0x22}});
  auto middle = build(out.reversed(), kReadResponseMiddle, 0x11, 1024);
  for (psn = 1; psn < 400'000; ++psn) show(middle);
  EXPECT_EQ(tracker.totals().packets, 400'002U);
  EXPECT_THAT(tracker.connections(),
              testing::Contains(testing::Field(&analysis::Connection::paired_by, analysis::PairedBy::kHost)));
}

TEST(Prediction, CopiesThatBeginInTheMidstOfAFileAreNoResends) {
  Slices slices = varied_writes(route_between("192.0.2.1", "192.0.2.2"), 600);
  const std::size_t copies = slices.frames.size() - 2000;
  for (std::size_t i = 2000; i < 2000 + copies; ++i) {
    slices.frames.push_back(slices.frames[i]);
    slices.frames.back().time += kMillisecond;
  }
  std::ranges::stable_sort(slices.frames, {}, &wire::Frame::time);
  const analysis::Totals totals = follow(slices.frames, Path::kPredicted, true, Files(), Keep::kEnded).totals;
  EXPECT_EQ(std::pair(totals.duplicates, totals.resent), std::pair(copies, 0UL));
}

TEST(Prediction, AnAckThatWasDamagedAnywhereIsNotTakenForGood) {
  Slices slices = varied_writes(route_between("192.0.2.1", "192.0.2.2"), 2000);
  std::size_t acks = 0;
  for (std::vector<std::uint8_t>& bytes : slices.bytes) {
    // The IP ID, and all from the PSN on.
    constexpr std::array kPlaces{18, 19, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61};
    if (bytes.size() == 62 && ++acks > 600 && acks % 100 == 0) bytes[kPlaces.at(acks / 100 - 7)] ^= 1;
  }
  EXPECT_EQ(follow(slices.frames, Path::kPredicted, true).totals.count(wire::Icrc::kBad), 14U);
}

TEST(Prediction, AnIncidentHasItsPacketsAsTheyWereOnTheWire) {
  const wire::Route route = route_between("192.0.2.1", "192.0.2.2");
  Slices slices = varied_writes(route, 800);
  std::map<Nanos, wire::Frame> sent;
  for (const wire::Frame& frame : slices.frames) sent[frame.time] = frame;
  // Enough to push them out of the journal.
  slices.add_load({.qps = 4}, 30'000, slices.frames.back().time + 1, 100);

  analysis::Tracker tracker;
  Files files({}, true);
  const auto decode = [](std::span<const wire::Frame> some, std::span<wire::Packet> out) {
    wire::decode(some, {}, out);
  };
  std::array<wire::Packet, 1> packet;
  std::array<analysis::Tag, 1> tag;
  std::uint32_t slot = 0;
  for (const wire::Frame& frame : slices.frames) {
    tracker.predict({&frame, 1}, decode, packet, tag);
    files.journal.append(wire::Link::kEthernet, {&frame, 1}, packet, tag, 0);
    if (sent.contains(frame.time)) slot = tag[0].slot;
  }
  const analysis::Finding finding{.id = 1,
                                  .severity = analysis::Severity::kError,
                                  .connections = {{1, slot, {route.src, 0x201}, {route.dst, 0x101}}}};
  const std::string path = files.journal.record(finding).path;
  files.journal.flush();
  files.close();

  std::size_t saved = 0;
  capture::Merge merge({path}, {.read_ahead = false});
  while (const auto batch = merge.next()) {
    for (const wire::Frame& frame : batch->frames) {
      const wire::Frame& original = sent.at(frame.time);
      EXPECT_THAT(frame.bytes(), testing::ElementsAreArray(original.bytes().first(frame.captured)));
      EXPECT_EQ(frame.wire_length, original.wire_length);
      ++saved;
    }
  }
  EXPECT_GE(saved, 1000U);
}

}  // namespace
}  // namespace rocesniff::pipeline
