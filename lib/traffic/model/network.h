#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "rocesniff/traffic/site.h"
#include "rocesniff/traffic/stream.h"
#include "rocesniff/wire/cm.h"

// A small model of hosts that speak RC, the network between them, and a tap on the local host's port.
namespace rocesniff::traffic::model {

// A packet on its way.
struct Transit {
  std::uint8_t from = 0;
  std::uint8_t to = 0;
  wire::PacketSpec spec;
  int connection = -1;         // Its number; -1 for a MAD.
  std::uint64_t sequence = 0;  // The PSN, counted from the connection's first and never wrapping.
  bool repeated = false;       // This request was sent before.
  std::shared_ptr<const std::vector<std::uint8_t>> content;  // Owns the payload, unless that is filler.

  const wire::OpcodeInfo& info() const { return wire::opcode_info(spec.headers.bth.opcode); }
  bool is_data() const { return connection >= 0 && !spec.payload.empty(); }
  bool is_sent() const { return from == Site::kLocalHost; }
};

// What the network and the tap do to one packet. The tap sees a sent packet before the network has it, and a received
// one after.
struct Fate {
  bool lost = false;
  bool corrupted = false;  // Its receiver drops it for a bad ICRC.
  bool marked = false;
  Nanos delay = 0;
  bool missed_by_tap = false;
  bool rewritten_by_tap = false;  // Only the copy is changed.
};

class Network {
 public:
  static constexpr Nanos kLatency = 4 * kMicrosecond;

  using Action = std::function<void()>;
  // The bytes are empty if the packet never reached the tap, or the tap missed it.
  using Tap = std::function<void(const Transit&, const Fate&, wire::Bytes)>;

  Network(const Site& site, std::uint64_t seed, Tap tap) : site_(site), random_(seed), tap_(std::move(tap)) {}

  const Site& site() const { return site_; }
  Nanos now() const { return now_; }
  void after(Nanos delay, Action action) { agenda_.emplace(now_ + delay, std::move(action)); }
  // Does the next thing that is due. False if nothing is left.
  bool step();

  // The same on every platform, which the standard distributions are not.
  std::uint64_t pick(std::uint64_t least, std::uint64_t most) { return least + random_() % (most - least + 1); }
  bool chance(double share) { return static_cast<double>(random_() >> 11) < share * 0x1p53; }

  // `arrive` is told whether the packet came marked.
  void send(Transit transit, std::function<void(bool marked)> arrive = {});
  void send_cm(std::uint8_t from, std::uint8_t to, const wire::CmMessage& message);

  std::function<Fate(const Transit&)> fate = [](const Transit& /*packet*/) { return Fate{}; };

 private:
  void show_to_tap(Transit transit, const Fate& given);

  Site site_;
  std::mt19937_64 random_;
  Tap tap_;
  Nanos now_ = 0;
  std::multimap<Nanos, Action> agenda_;  // Equal times keep their order.
  std::array<std::uint16_t, 256> ip_ids_{};
  std::array<std::uint32_t, 256> mad_psns_{};
};

}  // namespace rocesniff::traffic::model
