// The predicted path and the evidence-only path, against the full one.

#include <map>

#include "paths.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/traffic/scenario.h"
#include "rocesniff/wire/build.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::pipeline {
namespace {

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
