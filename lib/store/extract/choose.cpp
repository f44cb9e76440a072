#include "rocesniff/store/extract/choose.h"

#include <algorithm>
#include <deque>
#include <limits>

#include "rocesniff/base/units.h"
#include "rocesniff/store/extract/pairing.h"
#include "rocesniff/wire/address_book.h"

namespace rocesniff::store {
namespace {

class Chooser {
 public:
  Chooser(capture::Merge& merge, const Choice& choice, std::function<bool(const ChosenBatch&)> visit)
      : merge_(merge), choice_(choice), visit_(std::move(visit)) {}

  void run() {
    if (choice_.selector.qps.empty()) {
      while (read_batch()) choose_oldest();
    } else {
      run_behind_tracker();
    }
  }

 private:
  // Each stretch of packets is chosen only once the tracker has seen the next one too.
  void run_behind_tracker() {
    constexpr std::uint64_t kMostBytesInStretch = 64 * kMiB;
    Pairing& pairing = pairing_.emplace(choice_.selector.qps);
    std::size_t earlier_batches = 0;
    std::size_t packets = 0;
    std::uint64_t bytes = 0;
    while (read_batch()) {
      const std::vector<wire::Frame>& frames = held_.back().frames;
      pairing.consume(frames, held_.back().packets);
      packets += frames.size();
      bytes += held_.back().size();
      const bool stretch_ends = packets >= pairing.lead() || bytes >= kMostBytesInStretch;
      const bool watched = choice_.prompt && held_.back().file->pipe;
      if (stretch_ends || (watched && pairing.cheap_to_refresh())) pairing.refresh(chosen_until_);
      if (watched && (pairing.any_paired() || frames.back().time - held_.front().frames.front().time > kSecond)) {
        choose_all();
        earlier_batches = 0;
      }
      if (!stretch_ends) continue;
      for (; earlier_batches > 0; --earlier_batches) choose_oldest();
      earlier_batches = held_.size();
      packets = bytes = 0;
    }
    pairing.finish();
    pairing.refresh(chosen_until_);
    choose_all();
    pairing.warn();
  }

  bool read_batch() {
    std::optional<capture::FileBatch> next = stopped_ ? std::nullopt : merge_.next();
    if (!next) return false;
    choice_.filter.check(next->link);
    if (spare_.empty()) spare_.emplace_back();
    ChosenBatch& batch = held_.emplace_back(std::move(spare_.back()));
    spare_.pop_back();
    batch.frames.assign(next->frames.begin(), next->frames.end());
    batch.packets.assign(next->packets.begin(), next->packets.end());
    batch.link = next->link;
    batch.first_in_file = next->first_in_file;
    batch.file = next->file;
    batch.bytes = std::move(next->bytes);
    return true;
  }

  void choose_all() {
    while (!held_.empty()) choose_oldest();
  }

  void choose_oldest() {
    ChosenBatch& batch = held_.front();
    batch.chosen.clear();
    for (std::uint32_t i = 0; i < batch.frames.size(); ++i) {
      addresses_.learn(batch.frames[i], batch.packets[i]);
      if (wanted(batch.frames[i], batch.packets[i], batch.link)) batch.chosen.push_back(i);
    }
    stopped_ = stopped_ || !visit_(batch);
    chosen_until_ = batch.frames.back().time;
    batch.bytes.reset();
    spare_.push_back(std::move(batch));
    held_.pop_front();
  }

  bool wanted(const wire::Frame& frame, const wire::Packet& packet, wire::Link link) {
    const wire::PacketSelector& selector = choice_.selector;
    return packet.kind == wire::FrameKind::kPacket && (!pairing_ || on_wanted_qp(frame, packet)) &&
           selector.matches_time(frame.time) && selector.matches_kind(packet) && on_wanted_host(frame, packet) &&
           choice_.filter.matches(frame, link);
  }

  bool on_wanted_host(const wire::Frame& frame, const wire::Packet& packet) const {
    if (choice_.selector.matches_hosts(frame, packet)) return true;
    return packet.encap != wire::Encap::kRoceV2 && (hides_wanted_host(packet.src) || hides_wanted_host(packet.dst));
  }

  bool hides_wanted_host(const wire::Address& node) const {
    const std::vector<wire::KnownAddress> known = addresses_.addresses(node);
    return std::any_of(known.begin(), known.end(),
                       [this](const auto& address) { return choice_.selector.matches_host(address.ip); });
  }

  bool on_wanted_qp(const wire::Frame& frame, const wire::Packet& packet) {
    const wire::PacketSelector& selector = choice_.selector;
    ConnectionSet& connections = pairing_->connections();
    if (!packet.has(wire::Packet::kMad))
      return selector.matches_qps(frame, packet) || connections.carries(frame.time, packet);
    if (choice_.handshake) return connections.sets_up(frame, packet) || selector.matches_qps(frame, packet);
    return std::count(selector.qps.begin(), selector.qps.end(), packet.dest_qp) > 0;
  }

  capture::Merge& merge_;
  const Choice& choice_;
  std::function<bool(const ChosenBatch&)> visit_;
  std::optional<Pairing> pairing_;
  wire::AddressBook addresses_;
  std::deque<ChosenBatch> held_;
  std::vector<ChosenBatch> spare_;  // Kept for their storage.
  Nanos chosen_until_ = std::numeric_limits<Nanos>::min();
  bool stopped_ = false;
};

}  // namespace

void choose_packets(capture::Merge& merge, const Choice& choice, const std::function<bool(const ChosenBatch&)>& visit) {
  Chooser(merge, choice, visit).run();
}

}  // namespace rocesniff::store
