// Trouble on many flows, and rare trouble among many packets.

#include <cstdlib>
#include <new>
#include <numeric>
#include <random>

#include "rocesniff/wire/source_port.h"
#include "tap.h"

namespace {
thread_local std::uint64_t allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace rocesniff::analysis {
namespace {

// A port whose packets come decoded, 100 ns apart. QP n of host 1 is connected to QP n + kFar of a peer.
class BusyPort {
 public:
  static constexpr std::uint32_t kFar = 0x400000;

  void write(std::uint32_t qp, std::uint32_t psn, bool last = true) {
    show({.src = local_,
          .dst = peer_of(qp),
          .dest_qp = qp + kFar,
          .psn = psn,
          .payload_length = 1024,
          .udp_source_port = port_of(qp),
          .flags = last ? wire::Packet::kAckRequested : std::uint16_t{0},
          .opcode = op::kWriteOnly});
  }
  void ack(std::uint32_t qp, std::uint32_t psn, std::uint8_t syndrome = wire::kAckNoCredits) {
    show({.src = peer_of(qp),
          .dst = local_,
          .dest_qp = qp,
          .psn = psn,
          .udp_source_port = port_of(qp),
          .flags = wire::Packet::kHasAeth,
          .opcode = op::kAck,
          .syndrome = syndrome});
  }
  // Four packets, of which the second is lost before the capture and repeated by itself.
  void lose_one(std::uint32_t qp, std::uint32_t psn, Nanos repair = 0) {
    for (const std::uint32_t offset : {0, 2, 3}) write(qp, psn + offset);
    ack(qp, psn + 1, wire::kNakSequence);
    now += repair;
    write(qp, psn + 1);
    ack(qp, psn + 3);
  }
  std::vector<std::string> finish() {
    tracker.finish();
    return verdicts(tracker.findings());
  }

  Tracker tracker{{}, std::make_shared<Budget>(1 << 17)};
  Nanos now = 0;
  std::uint32_t first_sprayed = kFar;  // These QPs have a peer of their own.
  std::mt19937 random{1};

 private:
  const wire::Address& peer_of(std::uint32_t qp) const { return qp >= first_sprayed ? sprayed_peer_ : peer_; }
  std::uint16_t port_of(std::uint32_t qp) {
    return qp >= first_sprayed ? static_cast<std::uint16_t>(0xc000 + random() % 64) : wire::udp_port_for(qp, qp + kFar);
  }
  void show(wire::Packet packet) {
    packet.traffic_class = 106;
    const wire::Frame frame{nullptr, now += 100, 0, 62U + packet.payload_length};
    tracker.consume({&frame, 1}, {&packet, 1});
  }

  wire::Address local_ = host(1);
  wire::Address peer_ = host(2);
  wire::Address sprayed_peer_ = host(3);
};

TEST(Storm, LossOnThousandsOfFlowsAllocatesNothingPerPacket) {
  constexpr std::uint32_t kQps = 3000;
  BusyPort port;
  std::uint64_t before = 0;
  for (std::uint32_t psn = 0; psn < 20; psn += 5) {
    // The first round opens the finding.
    if (psn == 5) before = allocations;
    for (std::uint32_t qp = 10; qp < 10 + kQps; ++qp) {
      port.lose_one(qp, psn);
      port.write(qp, psn + 4);
    }
    port.now += 67 * kMillisecond;
    for (std::uint32_t qp = 10; qp < 10 + kQps; ++qp) {
      port.write(qp, psn + 4);
      port.ack(qp, psn + 4);
    }
  }
  EXPECT_EQ(allocations, before);
  EXPECT_GT(before, 0U);
  EXPECT_EQ(port.tracker.totals().seq_naks, 4 * kQps);
  EXPECT_EQ(port.tracker.totals().timeouts, 4 * kQps);
  EXPECT_THAT(port.finish(), ElementsAre("packet_loss warning"));
}

TEST(Storm, SprayingAndSelectiveRepeatFromPsn0AmongAHundredThousandFlows) {
  constexpr std::uint32_t kQps = 50'000;
  constexpr std::uint32_t kSprayed = 8;
  constexpr std::uint32_t kDepth = 3000;
  BusyPort port;
  port.first_sprayed = kQps;
  for (std::uint32_t qp = 2; qp < kQps; ++qp) {
    port.write(qp, 0);
    port.ack(qp, 0);
  }
  std::vector<std::uint32_t> order(kSprayed * kDepth);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), port.random);
  for (const std::uint32_t each : order) port.write(kQps + each % kSprayed, each / kSprayed);
  for (std::uint32_t qp = kQps; qp < kQps + kSprayed; ++qp) port.ack(qp, kDepth - 1);
  for (std::uint32_t qp = 100; qp < kQps; qp += 100) port.lose_one(qp, 1);

  EXPECT_THAT(port.finish(), ElementsAre("packet_loss warning", "reordering info"));
  const Totals totals = port.tracker.totals();
  EXPECT_EQ(port.tracker.findings().at(0).count, kQps / 100 - 1);
  EXPECT_EQ(totals.payload_bytes / 1024, kQps - 2 + kSprayed * kDepth + 4 * (kQps / 100 - 1));
  EXPECT_EQ(totals.resent + totals.uncaptured + totals.duplicates + totals.evictions, 0U);
  std::uint32_t right = 0;
  std::uint32_t wrong = 0;
  std::size_t cursor = 0;
  port.tracker.walk(cursor, totals.flows, [&](const Connection& found) {
    if (found.paired_by != PairedBy::kNone) ++((*found.a.qp ^ *found.b.qp) == BusyPort::kFar ? right : wrong);
  });
  EXPECT_EQ(wrong, 0U);
  EXPECT_GE(right, kQps - 2);
}

std::vector<std::string> one_loss_among(std::uint32_t packets, Nanos repair) {
  BusyPort port;
  for (std::uint32_t psn = 0; psn < packets; ++psn) {
    if (psn == 1000) {
      port.lose_one(2, psn, repair);
      psn += 4;
    }
    port.write(2, psn, psn % 16 == 15);
    if (psn % 16 == 15) port.ack(2, psn);
  }
  return port.finish();
}

TEST(Storm, RareLossIsOnlyInfoUnlessItCostTime) {
  EXPECT_THAT(one_loss_among(96'000, 0), ElementsAre("packet_loss warning"));
  EXPECT_THAT(one_loss_among(104'000, 8 * kMillisecond), ElementsAre("packet_loss info"));
  EXPECT_THAT(one_loss_among(104'000, 11 * kMillisecond), ElementsAre("packet_loss warning"));
}

}  // namespace
}  // namespace rocesniff::analysis
