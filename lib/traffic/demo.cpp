#include "rocesniff/traffic/demo.h"

#include <algorithm>
#include <deque>

#include "rocesniff/traffic/model/connection.h"
#include "rocesniff/traffic/model/nvme.h"

namespace rocesniff::traffic {
namespace {

class Demo : public Stream {
 public:
  Demo(std::uint64_t seed, const Site& site, double loss)
      : network_(site, seed, [this](const model::Transit& transit, const model::Fate& fate, wire::Bytes bytes) {
          keep(transit, fate, bytes);
        }) {
    network_.fate = [this, loss](const model::Transit& packet) {
      const bool busy_path = std::max(packet.from, packet.to) < kFirstGpuPeer + 2;
      const bool lossy_path = packet.connection == 0 && packet.is_sent();
      return model::Fate{.lost = lossy_path && packet.is_data() && network_.chance(loss),
                         .marked = busy_path && packet.is_data() && network_.chance(kMarkShare)};
    };
    for (int qp = 0; qp < 8; ++qp) start_collective(static_cast<std::uint8_t>(kFirstGpuPeer + qp / 2));
    for (int queue = 0; queue < 2; ++queue) start_storage();
    start_visitor();
    look_ahead();
  }

  Nanos next_time() const override { return waiting_.front().time; }
  Tally tally() const override { return tally_; }

  std::size_t fill(std::span<Slot> slots, Nanos until) override {
    std::size_t filled = 0;
    for (; filled < slots.size() && next_time() <= until; ++filled) {
      const Seen& frame = waiting_.front();
      Slot& slot = slots[filled];
      slot.length = static_cast<std::uint32_t>(frame.bytes.size());
      slot.time = frame.time;
      std::copy_n(frame.bytes.begin(), std::min(slot.room, slot.length), slot.data);
      tally_.count(frame.traits, slot.length);
      waiting_.pop_front();
      look_ahead();
    }
    return filled;
  }

 private:
  using Client = model::Connection::Client;
  using Settings = model::QueuePair::Settings;

  static constexpr std::uint8_t kFirstGpuPeer = 11;
  static constexpr std::uint8_t kStorageHost = 21;
  static constexpr std::uint8_t kFirstVisitor = 31;
  static constexpr std::uint32_t kFirstQp = 0x100;
  static constexpr int kQpNumbers = 0x800;
  static constexpr double kMarkShare = 0.008;

  struct Seen {
    Nanos time;
    std::vector<std::uint8_t> bytes;
    Tally::Traits traits;
  };

  void keep(const model::Transit& transit, const model::Fate& fate, wire::Bytes bytes) {
    const bool cnp = transit.info().operation == wire::Operation::kCnp;
    waiting_.push_back(
        {network_.now(), {bytes.begin(), bytes.end()}, {transit.is_sent(), cnp, fate.marked && !transit.is_sent()}});
  }

  void look_ahead() {
    while (waiting_.empty()) network_.step();
  }

  model::Connection open(std::uint8_t peer, int number) {
    const model::Connection connection(network_, number, kFirstQp, peer);
    return connection.set(&Settings::mtu, 4096);
  }

  // Does `work` about once a period, until that time.
  void repeat(Nanos period, Nanos until, const model::Network::Action& work) {
    const auto mean = static_cast<std::uint64_t>(period);
    const auto delay = static_cast<Nanos>(network_.pick(mean * 3 / 4, mean * 5 / 4));
    if (network_.now() + delay > until) return;
    network_.after(delay, [this, period, until, work] {
      work();
      repeat(period, until, work);
    });
  }

  // As NCCL does: no CM, every QP from PSN 0, and large WRITEs both ways.
  void start_collective(std::uint8_t peer) {
    const model::Connection connection = open(peer, lasting_++).set(&Settings::first_psn, 0);
    const auto size = static_cast<std::uint32_t>(network_.pick(3, 10)) * 4096;
    repeat(80 * kMillisecond, kNever, [connection, size] { connection.local().post(model::Verb::kWrite, size); });
    repeat(80 * kMillisecond, kNever, [connection, size] { connection.remote().post(model::Verb::kWrite, size); });
  }

  void start_storage() {
    const model::Connection connection = open(kStorageHost, lasting_++);
    connection.connect(Client::kLocal, 4420);
    model::serve_nvme(network_, connection.remote(), [this](std::uint16_t /*id*/) {
      return model::DiskAnswer{static_cast<Nanos>(network_.pick(60, 200)) * kMicrosecond};
    });
    repeat(50 * kMillisecond, kNever, [this, connection] {
      const std::uint16_t id = commands_++;
      connection.local().send(network_.chance(0.4) ? model::nvme_write(id) : model::nvme_read(id));
    });
  }

  void start_visitor() {
    const auto stay = static_cast<Nanos>(network_.pick(25, 40)) * kSecond;
    const model::Connection connection =
        open(static_cast<std::uint8_t>(kFirstVisitor + visitors_ % 3), lasting_ + visitors_);
    visitors_ = (visitors_ + 1) % kQpNumbers;
    connection.connect(Client::kRemote, 20049);
    repeat(100 * kMillisecond, network_.now() + stay - kSecond, [this, connection] {
      connection.remote().post(model::Verb::kSend, 180);
      network_.after(200 * kMicrosecond, [connection] {
        connection.local().post(model::Verb::kRead, 32 * 1024);
        connection.local().post(model::Verb::kSend, 120);
      });
    });
    network_.after(stay, [this, connection] {
      connection.disconnect(Client::kRemote);
      start_visitor();
    });
  }

  model::Network network_;
  std::deque<Seen> waiting_;  // Never empty.
  Tally tally_;
  int lasting_ = 0;
  int visitors_ = 0;
  std::uint16_t commands_ = 0;
};

}  // namespace

StreamPtr make_demo(std::uint64_t seed, const Site& site, double loss) {
  return std::make_unique<Demo>(seed + site.subnet, site, loss);
}

}  // namespace rocesniff::traffic
