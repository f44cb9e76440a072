// An input is a series of steps of six bytes: what happens, to which QP, after how long, and three that qualify it.
// PSNs are relative to what the QP has sent, so that most inputs look like a conversation with something amiss.
#include <sys/prctl.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/wire/aeth.h"
#include "rocesniff/wire/build.h"
#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/psn.h"
#include "rocesniff/wire/service.h"
#include "rocesniff/wire/source_port.h"

namespace rocesniff::analysis {
namespace {

constexpr std::size_t kMostFlows = 12;

struct Step {
  std::uint8_t action, qp, delay, opcode, psn, detail;
};

void require(bool condition, int line = __builtin_LINE()) {
  if (condition) return;
  std::fprintf(stderr, "the check on line %d failed\n", line);
  std::abort();
}

wire::Address host(unsigned number) {
  const std::uint8_t bytes[] = {192, 0, 2, static_cast<std::uint8_t>(number)};
  return wire::Address::from_ipv4(bytes);
}

class Player {
 public:
  Player() { options_.local = wire::LocalIdentity{{host(1)}}; }

  void play(const Step& step) {
    // From a nanosecond to a day, or a step back.
    now_ += step.delay >= 248 ? -(Nanos{1} << 4 * (step.delay & 7))
                              : Nanos{1} << (step.delay < 200 ? step.delay % 28 : step.delay - 200);
    switch (step.action % 16) {
      case 0: return control(step);
      case 1: return manage(step);
      case 2: return show(wire::cnp_for(route(step, true), number(step, false)), step, 0);
      case 3: return show_bytes(last_.bytes, step, last_.payload);
      case 4: return stream(step);
      case 5: return request(step, step.opcode);
      case 6:
      case 7:
      case 8: return respond(step, wire::op::kAck);
      case 9:
      case 10: return respond(step, wire::op::kReadResponseFirst + step.opcode % 6);
      default: return request(step, step.opcode % (wire::op::kReadRequest + 1));
    }
  }

  void check_accounts() {
    tracker_.finish();
    const Totals totals = tracker_.totals();
    require(totals.frames == frames_ && frames_ == totals.packets + totals.non_rdma + totals.malformed);
    require(totals.flows <= kMostFlows && totals.resent + totals.duplicates <= totals.packets);
    for (const std::uint64_t packets : totals.not_judged) require(packets <= totals.packets);
    const std::vector<Connection> connections = tracker_.connections();
    const auto sum = [&](std::uint64_t Traffic::*field) {
      std::uint64_t all = 0;
      for (const Connection& connection : connections) all += connection.total(field);
      return all;
    };
    require(sum(&Traffic::payload_bytes) == totals.payload_bytes);
    require(sum(&Traffic::resent) == totals.resent);
    require(sum(&Traffic::timeouts) == totals.timeouts);
    require(sum(&Traffic::uncaptured) == totals.uncaptured);
    require(sum(&Traffic::packets) <= totals.packets);
    for (const Finding& finding : tracker_.findings())
      require(finding.first_time <= finding.last_time && finding.time_cost >= 0 && !finding.summary.empty());
  }

 private:
  // The bytes are a block of just their size, so that a read beyond them is caught.
  struct Shown {
    std::vector<std::uint8_t> bytes{0};
    std::uint16_t payload = 0;
    wire::Frame frame{};
    wire::Packet packet{};
  };

  // A QP's byte holds its connection (3 bits), its end (1), its peer (2) and its segment (2).
  static std::uint32_t number(const Step& step, bool far) { return 0x10 + ((step.qp & 15) ^ (far ? 8 : 0)); }
  std::uint16_t next_ip_id() { return counts_ip_ids_ ? ++ip_id_ : 0; }
  wire::Route route(const Step& step, bool back) {
    wire::Route there{.src = host(1),
                      .dst = host(2 + (step.qp >> 4 & 3)),
                      .traffic_class = 106,
                      .ip_id = next_ip_id(),
                      .udp_source_port = shared_port_ != 0
                                             ? shared_port_
                                             : wire::udp_port_for(number(step, false), number(step, true))};
    if (step.qp >> 6 == 3) there.vlan_tci = 100;
    return back != ((step.qp & 8) != 0) ? there.reversed() : there;
  }
  std::uint32_t psn_of(const Step& step, int usual) const {
    const auto offset = static_cast<std::int8_t>(step.psn);
    const std::int64_t leap = std::int64_t{1} << std::min((std::abs(offset) - 100) & 31, 24);
    return wire::psn_add(next_psn_[step.qp], usual + (std::abs(offset) < 100 ? offset : offset < 0 ? -leap : leap));
  }
  static std::uint16_t payload_of(const Step& step) { return std::array{1024, 4096, 64, 880}[step.detail & 3]; }

  void request(const Step& step, unsigned opcode) {
    const std::uint32_t psn = psn_of(step, 0);
    wire::PacketSpec spec{route(step, false)};
    spec.headers.bth = {.opcode = static_cast<std::uint8_t>(opcode),
                        .dest_qp = number(step, true),
                        .ack_request = (step.detail & 4) == 0,
                        .psn = psn};
    spec.headers.reth.length = step.detail == 255 ? 0xffffffff : 256U * step.detail;
    const std::uint32_t psns =
        opcode == wire::op::kReadRequest ? wire::packets_in_message(spec.headers.reth.length, 1024) : 1;
    if (!wire::psn_before(psn, next_psn_[step.qp])) next_psn_[step.qp] = wire::psn_add(psn, psns);
    show(spec, step, payload_of(step));
  }
  void respond(const Step& step, unsigned opcode) {
    wire::PacketSpec spec{route(step, true)};
    spec.headers.bth = {
        .opcode = static_cast<std::uint8_t>(opcode), .dest_qp = number(step, false), .psn = psn_of(step, -1)};
    spec.headers.aeth.syndrome = step.action % 16 == 6                        ? step.detail
                                 : step.action % 16 == 7 && step.detail < 128 ? wire::kNakSequence
                                                                              : wire::kAckNoCredits;
    show(spec, step, payload_of(step));
  }
  // Enough in order for rates and latencies to be measured. One batch repeats the first exchange, with later PSNs.
  void stream(const Step& step) {
    const Step each{step.action, step.qp, 0, 0, 0, step.detail};
    const Nanos latency = Nanos{step.opcode} * kMicrosecond;
    request(each, wire::op::kWriteOnly);
    const Shown write = std::move(last_);
    now_ += latency;
    respond(each, wire::op::kAck);

    const std::size_t count = std::size_t{2} * (step.psn % 64);
    std::vector<wire::Frame> frames(count, last_.frame);
    std::vector<wire::Packet> packets(count, last_.packet);
    for (std::size_t at = 0; at < count; at += 2) {
      frames[at] = write.frame;
      packets[at] = write.packet;
      frames[at].time = now_;
      frames[at + 1].time = now_ += latency;
      packets[at].psn = packets[at + 1].psn = next_psn_[step.qp];
      packets[at].ip_id = packets[at + 1].ip_id = next_ip_id();
      next_psn_[step.qp] = wire::psn_add(next_psn_[step.qp], 1);
    }
    consume(frames, packets);
  }
  void manage(const Step& step) {
    const bool back = (step.detail & 1) != 0;
    const std::uint32_t client = step.qp + 1;
    const wire::MadBytes mad = wire::build_cm({.kind = static_cast<wire::CmKind>(0x10 + step.opcode % 9),
                                               .local_id = back ? client + 1000 : client,
                                               .remote_id = back ? client : client + 1000,
                                               .service_id = wire::rdma_cm_service_id(4420),
                                               .qp = number(step, back),
                                               .rnr_retry_count = static_cast<std::uint8_t>(step.detail >> 1 & 7),
                                               .retry_count = static_cast<std::uint8_t>(step.psn & 7),
                                               .mtu_code = static_cast<std::uint8_t>(step.detail >> 4),
                                               .ack_timeout = static_cast<std::uint8_t>(step.psn >> 3)});
    show(wire::mad_packet(route(step, back), mad), step, 256);
  }
  void control(const Step& step) {
    switch (step.opcode % 12) {
      case 0: return tracker_.blind();
      case 1: return tracker_.restart();
      case 2: return tracker_.set_thinned((step.detail & 1) != 0);
      case 3: return tracker_.set_host_qps({{number(step, false), number(step, true)}});
      case 4: return tracker_.set_coverage(step.psn / 255.0, step.detail / 255.0);
      case 5: counts_ip_ids_ = !counts_ip_ids_; return;
      case 6: shared_port_ = step.detail == 0 ? 0 : 0xc000 + step.detail; return;
      case 7: return show_bytes(wire::build_pause({}, step.psn, step.detail * 257), step, 0);
      case 8: {
        Snapshot snapshot;
        std::vector<Finding> findings;
        std::vector<QuietConnection> quiet;
        tracker_.snapshot(snapshot);
        tracker_.take_findings(findings);
        tracker_.take_quiet(quiet);
        return require(snapshot.other.packets <= snapshot.totals.packets);
      }
      default: return tracker_.tick(now_);
    }
  }

  void show(const wire::PacketSpec& spec, const Step& step, std::uint16_t payload) {
    show_bytes(wire::build(spec), step, payload);
  }
  // The payload is only claimed, as in a capture of headers.
  void show_bytes(std::vector<std::uint8_t> bytes, const Step& step, std::uint16_t payload) {
    const auto size = static_cast<std::uint32_t>(bytes.size());
    const wire::Frame frame{bytes.data(), now_, size, size + payload};
    wire::Packet packet = wire::decode(frame, options_);
    if (packet.kind == wire::FrameKind::kPacket) {
      if (wire::opcode_info(packet.opcode).has(wire::header::kPayload)) packet.payload_length = payload;
      switch (step.action >> 4) {
        case 12: packet.icrc = wire::Icrc::kBad; break;
        case 13: packet.hop_limit = 63; break;
        case 14: packet.traffic_class = step.detail; break;
        case 15:
          packet.traffic_class |= 3;
          packet.flags |= wire::Packet::kCongested;
          break;
        default: break;
      }
    }
    consume({&frame, 1}, {&packet, 1});
    last_ = {std::move(bytes), payload, frame, packet};
  }
  void consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets) {
    const std::span tags(tags_.data(), frames.size());
    tracker_.consume(frames, packets, tags);
    frames_ += frames.size();
    for (const Tag& tag : tags) require(tag.slot == Tag::kNoSlot || tag.slot < kMostFlows);
  }

  Tracker tracker_{{}, std::make_shared<Budget>(kMostFlows, 4), Tracker::Keep::kEnded};
  wire::DecodeOptions options_;
  std::array<std::uint32_t, 256> next_psn_{};
  std::array<Tag, 128> tags_;
  Shown last_;
  Nanos now_ = 1000 * kHour;
  std::uint64_t frames_ = 0;
  std::uint16_t ip_id_ = 0;
  std::uint16_t shared_port_ = 0;
  bool counts_ip_ids_ = true;
};

}  // namespace
}  // namespace rocesniff::analysis

// Clearing a new tracker's huge pages would take most of the time.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) { return prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); }

// So would faulting in fresh memory, and recording the stack of each allocation. One input frees far less than this.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "quarantine_size_mb=4:malloc_context_size=0"; }

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rocesniff::analysis::Player player;
  for (; size >= 6; data += 6, size -= 6) player.play({data[0], data[1], data[2], data[3], data[4], data[5]});
  player.check_accounts();
  return 0;
}
