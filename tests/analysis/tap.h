#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/wire/aeth.h"
#include "rocesniff/wire/build.h"
#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/psn.h"
#include "rocesniff/wire/service.h"

namespace rocesniff::analysis {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
namespace op = wire::op;

inline wire::Address host(unsigned number) { return *wire::Address::parse("192.0.2." + std::to_string(number)); }

// "kind severity", worst first.
inline std::vector<std::string> verdicts(const std::vector<Finding>& findings) {
  std::vector<std::string> out;
  out.reserve(findings.size());
  for (const Finding& finding : findings)
    out.push_back(std::string(name(finding.kind)) + " " + std::string(name(finding.severity)));
  return out;
}

// A connection as its requester sees it. The port is unrelated to the QP numbers.
struct Qp {
  std::uint32_t own = 0x11;
  std::uint32_t far = 0x22;
  wire::Route route{.src = host(1), .dst = host(2), .traffic_class = 106, .udp_source_port = 50000};
};

// Builds packets, decodes them and shows them to a tracker, ten microseconds apart. Host 1 is the local one.
class Tap {
 public:
  explicit Tap(Settings settings = {}, std::shared_ptr<Budget> budget = std::make_shared<Budget>(1024))
      : tracker(std::move(settings), std::move(budget), Tracker::Keep::kEnded) {
    options_.local = wire::LocalIdentity{{host(1)}};
  }

  Tag show(const wire::PacketSpec& spec, bool damaged = false) {
    std::vector<std::uint8_t> bytes = wire::build(spec);
    if (damaged) bytes[bytes.size() - 5] ^= 1;
    const auto size = static_cast<std::uint32_t>(bytes.size());
    Tag tag;
    for (int copy = 0; copy < copies; ++copy) {
      const wire::Frame frame{bytes.data(), now += 10 * kMicrosecond, size, size};
      const wire::Packet packet = wire::decode(frame, options_);
      tracker.consume({&frame, 1}, {&packet, 1}, {&tag, 1});
    }
    return tag;
  }

  static wire::PacketSpec request(const Qp& qp, std::uint8_t opcode, std::uint32_t psn, std::size_t payload) {
    static const std::vector<std::uint8_t> data(4096);
    const bool last = wire::opcode_info(opcode).ends_message();
    return {qp.route,
            {.bth = {.opcode = opcode, .dest_qp = qp.far, .ack_request = last, .psn = psn & wire::kPsnMask}},
            {data.data(), payload}};
  }
  static wire::PacketSpec response(const Qp& qp, std::uint8_t opcode, std::uint32_t psn, std::size_t payload) {
    wire::PacketSpec spec = request({qp.far, qp.own, qp.route.reversed()}, opcode, psn, payload);
    spec.headers.bth.ack_request = false;
    return spec;
  }

  Tag send(const Qp& qp, std::uint32_t psn, std::size_t payload = 100) {
    return show(request(qp, op::kSendOnly, psn, payload));
  }
  void read(const Qp& qp, std::uint32_t psn, std::uint32_t length) {
    wire::PacketSpec spec = request(qp, op::kReadRequest, psn, 0);
    spec.headers.reth.length = length;
    show(spec);
  }
  Tag ack(const Qp& qp, std::uint32_t psn, std::uint8_t syndrome = wire::kAckNoCredits) {
    wire::PacketSpec spec = response(qp, op::kAck, psn, 0);
    spec.headers.aeth.syndrome = syndrome;
    return show(spec);
  }
  // Messages of one packet, each acknowledged.
  void exchange(const Qp& qp, std::uint32_t first, std::uint32_t count, std::size_t payload = 100) {
    for (std::uint32_t psn = first; psn < first + count; ++psn) {
      send(qp, psn, payload);
      ack(qp, psn);
    }
  }
  void retry(const Qp& qp, std::uint32_t psn, int times, Nanos timer = 67 * kMillisecond, std::size_t payload = 100) {
    for (int i = 0; i < times; ++i) {
      now += timer;
      send(qp, psn, payload);
    }
  }
  void cm(const wire::Route& route, const wire::CmMessage& message) {
    show(wire::mad_packet(route, wire::build_cm(message)));
  }
  void connect(const Qp& qp, std::uint32_t id, std::uint16_t port = 4420) {
    cm(qp.route, {.kind = wire::CmKind::kReq,
                  .local_id = id,
                  .service_id = wire::rdma_cm_service_id(port),
                  .qp = qp.own,
                  .mtu_code = 3});
    cm(qp.route.reversed(), {.kind = wire::CmKind::kRep, .local_id = id + 1000, .remote_id = id, .qp = qp.far});
    cm(qp.route, {.kind = wire::CmKind::kRtu, .local_id = id, .remote_id = id + 1000});
  }

  std::vector<std::string> finish() {
    tracker.finish();
    return verdicts(tracker.findings());
  }
  Snapshot snapshot() {
    Snapshot out;
    tracker.snapshot(out);
    return out;
  }

  Tracker tracker;
  Nanos now = 1000 * kSecond;
  int copies = 1;

 private:
  wire::DecodeOptions options_;
};

}  // namespace rocesniff::analysis
