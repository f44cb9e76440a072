#include "card/port.h"

#include <algorithm>
#include <array>
#include <bit>

#include "card/cpu_account.h"
#include "card/device.h"

namespace rocesniff::simnic {
namespace {

constexpr std::size_t kFramesStaged = 64;
constexpr std::uint64_t kFramesInATurn = 4096;
constexpr Nanos kShortestTick = 20 * kMicrosecond;
constexpr Nanos kLongestGrace = 250 * kMillisecond;
constexpr Nanos kLongestBacklog = kSecond;
constexpr std::size_t kLongestFrame = 1 << 18;  // libpcap's limit.

// A card reads the doorbell again before it drops a frame.
bool has_no_buffer(Qp& qp) {
  if (qp.posted() == 0) qp.read_doorbell();
  return qp.posted() == 0;
}

bool bond_shows(BondView view, const wire::Packet& packet) {
  const bool sent = packet.kind == wire::FrameKind::kPacket && packet.direction == wire::Direction::kTx;
  const bool odd = packet.kind == wire::FrameKind::kPacket && std::popcount(packet.udp_source_port) % 2 == 1;
  switch (view) {
    case BondView::kReceived: return !sent;
    case BondView::kSent: return sent;
    case BondView::kEvenPorts: return !odd;
    case BondView::kOddPorts: return odd;
    case BondView::kAll: break;
  }
  return true;
}

void spoil_icrc(std::span<std::uint8_t> frame, const wire::Packet& packet) {
  const std::size_t icrc = packet.payload_offset + (packet.payload_length + 3U) / 4 * 4;
  if (icrc < frame.size()) frame[icrc] ^= 0xff;
}

// Headers alone: the payload is zeros, and nobody checks the sums.
void write_tcp_frame(std::span<std::uint8_t> frame, const PortSettings& port) {
  constexpr std::uint8_t kPeer = 250;
  const std::uint8_t subnet = port.site.subnet;
  const auto high = static_cast<std::uint8_t>((frame.size() - 14) >> 8);
  const auto low = static_cast<std::uint8_t>(frame.size() - 14);
  const std::uint8_t rest[] = {8, 0,  0x45, 0,      high,  low, 0, 0,      0x40, 0,    64,   6,    0,
                               0, 10, 0,    subnet, kPeer, 10,  0, subnet, 1,    0xc0, 0,    0x14, 0x51,
                               0, 0,  0,    1,      0,     0,   0, 1,      0x50, 0x10, 0xff, 0xff};
  std::ranges::fill(frame, 0);
  std::ranges::copy(*port.mac, frame.begin());
  std::ranges::copy(port.site.mac(kPeer), frame.begin() + 6);
  std::ranges::copy(rest, frame.begin() + 12);
}

}  // namespace

Port::Port(Device& device, const PortSettings& given)
    : settings(given), counters(*given.profile), device_(device), staged_(2 * kLongestFrame / dma::kLine) {
  PortTraffic made = make_traffic(given);
  frames_ = std::move(made.frames);
  timing_ = made.timing;
  if (given.traffic.pace.rate > 0) spacing_ = static_cast<Nanos>(kSecond / given.traffic.pace.rate) + 1;
  decoding_.link = given.site.link();
  decoding_.check_icrc = false;
  decoding_.local = given.identity();
  start_ = counted_at_ = steady_now();
  started_ = !given.traffic.start_delay && paced();
}

bool Port::hears(const Qp& qp) const {
  return qp.receiving() && qp.context->well() && !faults.blind && !device_.stuck();
}

Qp* Port::first_listener() const {
  const auto found = std::ranges::find_if(sniffers_, [this](const Qp* qp) { return hears(*qp); });
  return found == sniffers_.end() ? nullptr : *found;
}

bool Port::advance() {
  if (!flowing()) return false;
  const Nanos now = steady_now();
  const std::uint64_t before = stats_.delivered;
  if (before == 0 && !sniffers_.empty()) stats_.setup_cpu = program_cpu_time();
  if (paced()) {
    follow_wire(now);
  } else {
    transfer(kFramesInATurn, {timing_ == Timing::kRecorded ? traffic::kNever : now - start_, false});
  }
  if (stats_.delivered == before) return false;
  if (before == 0) stats_.first_frame = now;
  stats_.last_frame = now;
  return true;
}

void Port::follow_wire(Nanos now) {
  const auto age_of_next = [this, now] { return flowing() ? now - start_ - frames_->next_time() : -1; };
  const auto starved = [this] { return first_listener() == nullptr || first_listener()->posted() == 0; };
  const Nanos absence = std::min(now - std::exchange(looked_at_, now), age_of_next());
  if (!starved()) grace_ = std::clamp(absence, grace_, kLongestGrace);
  transfer(kFramesInATurn, {now - start_, false});

  const Nanos age = age_of_next();
  const Qp* qp = first_listener();
  if (age < 0) {
    if (qp == nullptr || qp->posted() >= qp->unpolled()) grace_ = 0;
  } else if (!starved()) {
    // The card is slower than the wire.
    const Nanos pause = std::max<Nanos>(0, age - kLongestBacklog);
    start_ += pause;
    stats_.paused += static_cast<std::uint64_t>(pause);
  } else if (qp == nullptr || age >= grace_) {
    const std::uint64_t before = stats_.dropped;
    transfer(traffic::kUnlimited, {.until = now - start_, .lossy = true, .most_copies = kFramesInATurn});
    if (stats_.dropped != before) grace_ = 0;
  }
}

Nanos Port::next_turn() const {
  const Qp* qp = first_listener();
  if (!flowing() || qp == nullptr) return traffic::kNever;
  if (!paced()) return qp->posted() > 0 ? 0 : traffic::kNever;
  const Nanos due = start_ + frames_->next_time();
  if (due <= looked_at_ && qp->posted() > 0) return 0;
  const Nanos eighth_of_queue = spacing_ > 0 ? spacing_ * std::ssize(qp->receives) / 8 : kLongestTick;
  return std::max(due, looked_at_ + std::clamp(eighth_of_queue, kShortestTick, kLongestTick));
}

bool Port::waits_for_buffers() const {
  const Qp* qp = first_listener();
  return !paced() && flowing() && qp != nullptr && qp->posted() == 0;
}

void Port::transfer(std::uint64_t most, const Move& move) {
  const std::uint64_t before = stats_.delivered;
  while (most > 0 && up_ && stats_.delivered - before < move.most_copies) {
    const std::uint64_t before_fault =
        frame_faults_.empty() ? traffic::kUnlimited : *frame_faults_.back().at_frame - stats_.offered();
    const std::uint64_t moved = step(std::min(most, before_fault), move);
    if (moved == 0) return;
    most -= moved;
    inject_due_faults();
  }
}

std::uint64_t Port::step(std::uint64_t most, const Move& move) {
  if (frames_->next_time() > move.until) return 0;
  Qp* qp = first_listener();
  if (!move.lossy && (qp == nullptr || qp->posted() == 0)) return 0;
  if (qp == nullptr) {
    const std::uint64_t missed = frames_->skip(most, move.until);
    stats_.unseen += missed;
    return missed;
  }
  if (sniffers_.size() == 1 && has_no_buffer(*qp)) return drop(*qp, most, move);
  if (sniffers_.size() > 1 || settings.bond != BondView::kAll) return copy_one(move);
  const bool plain = !faults.slicing_fails && !faults.zero_stamps && !faults.bad_tx_icrc &&
                     qp->at(qp->head).kind <= Receive::kSliced && qp->completions->room() > 0;
  return plain ? copy_straight(*qp, most, move) : copy_one(move);
}

// Costs the same for any number of frames. So of a bond's, it knows only the share that the sniffer would have seen.
std::uint64_t Port::drop(Qp& qp, std::uint64_t most, const Move& move) {
  const bool by_direction = settings.bond == BondView::kSent || settings.bond == BondView::kReceived;
  const std::uint64_t sent_before = by_direction ? frames_->tally().sent.packets : 0;
  const std::uint64_t count = frames_->skip(most, move.until);
  std::uint64_t shown = settings.bond == BondView::kAll ? count : (count + (stats_.unseen + stats_.dropped) % 2) / 2;
  if (by_direction) {
    const std::uint64_t sent = std::min(count, frames_->tally().sent.packets - sent_before);
    shown = settings.bond == BondView::kSent ? sent : count - sent;
  }
  count_drops(qp, shown);
  stats_.unseen += count - shown;
  return count;
}

// The fast path: a run of frames for buffers of the usual kinds.
std::uint64_t Port::copy_straight(Qp& qp, std::uint64_t most, const Move& move) {
  Cq& cq = *qp.completions;
  if (paced()) {
    // An estimate, so that no more buffers are looked at than will be filled.
    const auto lag = static_cast<std::uint64_t>(move.until - frames_->next_time());
    most = std::min(most, spacing_ > 0 ? lag / static_cast<std::uint64_t>(spacing_) + 2 : 8);
  }
  const Receive* const receives = &qp.at(qp.head);
  const std::uint64_t before_wrap = qp.receives.data() + qp.receives.size() - receives;
  most = std::min<std::uint64_t>({most, qp.posted(), cq.room(), before_wrap, Cq::kMostAtOnce});
  std::array<Completion, Cq::kMostAtOnce> completions;
  std::size_t count = 0;
  while (count < most) {
    const std::size_t copied = copy_some({receives + count, most - count}, move, &completions[count]);
    if (copied == 0) break;
    count += copied;
  }
  cq.write(qp, qp.head, std::span(completions).first(count));
  qp.head += count;
  return count;
}

// The frames are made side by side, where they stay in the cache, and then go to their buffers.
std::size_t Port::copy_some(std::span<const Receive> receives, const Move& move, Completion* completions) {
  std::array<traffic::Slot, kFramesStaged> slots;
  std::uint8_t* next = staged_.front().bytes;
  const std::uint8_t* const last_start = next + kLongestFrame;
  std::size_t ready = 0;
  for (const Receive& buffer : receives.first(std::min(receives.size(), slots.size()))) {
    if (buffer.kind > Receive::kSliced || next > last_start) break;
    const auto room = std::min<std::uint32_t>(buffer.room, kLongestFrame);
    slots[ready].data = next;
    slots[ready++].room = room;
    next += (room + dma::kLine - 1) / dma::kLine * dma::kLine;
  }

  const std::size_t count = ready == 0 ? 0 : frames_->fill({slots.data(), ready}, move.until);
  const CardClock clock = device_.clock;
  const Nanos start = start_;
  const Nanos latest = move.latest_stamp;
  std::uint64_t copied = 0;
  std::uint64_t oversized = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const traffic::Slot slot = slots[i];
    if (!receives[i].fits(slot.length)) [[unlikely]] {
      completions[i] = Completion::failed(IBV_WC_LOC_LEN_ERR);
      ++oversized;
      continue;
    }
    const std::uint32_t size = std::min(slot.length, slot.room);
    dma::write(receives[i].data, slot.data, size);
    completions[i] = {clock.cycles_at(std::min(start + slot.time, latest)), slot.length, IBV_WC_SUCCESS};
    copied += size;
  }
  stats_.copied_bytes += copied;
  stats_.oversized += oversized;
  stats_.delivered += count - oversized;
  return count;
}

std::uint64_t Port::copy_one(const Move& move) {
  traffic::Slot slot{staged_.front().bytes, kLongestFrame, 0, 0};
  if (frames_->fill({&slot, 1}, move.until) == 0) return 0;
  const wire::Packet packet = wire::decode({slot.data, 0, slot.length, slot.length}, decoding_);
  if (!bond_shows(settings.bond, packet)) {
    ++stats_.unseen;
    return 1;
  }
  if (faults.bad_tx_icrc && packet.kind == wire::FrameKind::kPacket && packet.direction == wire::Direction::kTx)
    spoil_icrc({slot.data, slot.length}, packet);
  offer(slot.data, slot.length, std::min(start_ + slot.time, move.latest_stamp));
  return 1;
}

void Port::offer(const std::uint8_t* frame, std::uint32_t length, Nanos time) {
  const std::uint64_t stamp = faults.zero_stamps ? 0 : device_.clock.cycles_at(time);
  for (Qp* qp : sniffers_) {
    if (!hears(*qp)) continue;
    if (has_no_buffer(*qp)) {
      count_drops(*qp, 1);
      continue;
    }
    const std::uint32_t room = qp->at(qp->head).room;
    const ibv_wc_status status = qp->receive(frame, length, stamp, faults.slicing_fails);
    if (status == IBV_WC_LOC_LEN_ERR) {
      ++stats_.oversized;
    } else if (status != IBV_WC_SUCCESS || qp->completions->dead) {
      ++stats_.unseen;
    } else {
      ++stats_.delivered;
      stats_.copied_bytes += std::min(length, room);
    }
  }
}

void Port::count_drops(Qp& qp, std::uint64_t count) {
  stats_.dropped += count;
  if (qp.counter_id != 0 && !qp.counter_waits) qp.own_drops += count;
}

void Port::attach(Qp& qp) {
  update_counters();
  sniffers_.push_back(&qp);
  ++stats_.attaches;
  if (!std::exchange(started_, true)) {
    down_since_ = steady_now();
    start_ = down_since_ + (paced() ? settings.traffic.start_delay.value_or(0) : 0);
  }
  inject_due_faults();
}

void Port::detach(Qp& qp) {
  update_counters();
  sniffers_.erase(std::ranges::find(sniffers_, &qp));
}

void Port::set_up(bool up) {
  if (up == up_) return;
  up_ = up;
  if (up) {
    start_ += steady_now() - down_since_;
    return;
  }
  down_since_ = steady_now();
  counters.add("link_downed", 1);
  counters.add("link_down_events_phy", 1);
}

void Port::burst(std::uint64_t count) {
  const Nanos now = steady_now();
  for (const Qp* qp : sniffers_) qp->completions->hold();
  transfer(count, {timing_ == Timing::kOnDemand ? now - start_ : traffic::kNever, true,
                   timing_ == Timing::kRecorded ? traffic::kNever : now});
  for (const Qp* qp : sniffers_) qp->completions->publish();
  // The rest of the traffic follows without a pause.
  if (paced() && frames_->next_time() != traffic::kNever) start_ = std::min(start_, now - frames_->next_time());
}

void Port::send_long_frame(std::uint32_t length, bool fatal) {
  write_tcp_frame({staged_.front().bytes, length}, settings);
  const std::uint64_t before = stats_.oversized;
  const Nanos next = frames_->next_time();
  offer(staged_.front().bytes, length,
        timing_ == Timing::kRecorded && next != traffic::kNever ? start_ + next : steady_now());
  if (!fatal || stats_.oversized == before) return;
  for (Qp* qp : sniffers_) qp->fail();
}

void Port::inject_at_frame(const Fault& fault) {
  const auto place = std::ranges::lower_bound(frame_faults_, fault.at_frame, std::greater(), &Fault::at_frame);
  frame_faults_.insert(place, fault);
  if (started_) inject_due_faults();
}

void Port::inject_due_faults() {
  while (!frame_faults_.empty() && *frame_faults_.back().at_frame <= stats_.offered()) {
    const Fault fault = std::move(frame_faults_.back());
    frame_faults_.pop_back();
    device_.inject(fault, *this);
  }
}

bool Port::busy() const {
  const auto unpolled = [](const Qp* qp) { return qp->unpolled() > 0 && !qp->completions->dead; };
  return frames_->next_time() != traffic::kNever || std::ranges::any_of(sniffers_, unpolled);
}

PortStats Port::stats() const {
  PortStats now = stats_;
  now.attached = sniffers_.size();
  for (const Qp* qp : sniffers_) now.posted += qp->posted();
  now.ended = frames_->next_time() == traffic::kNever;
  return now;
}

void Port::update_counters() {
  const Nanos now = steady_now();
  counters.ramp(to_seconds(now - std::exchange(counted_at_, now)), !sniffers_.empty());
  counters.add("out_of_buffer", stats_.dropped - std::exchange(counted_drops_, stats_.dropped));
  const traffic::Tally tally = frames_->tally();
  const traffic::Tally old = std::exchange(counted_, tally);
  counters.add("port_rcv_packets", tally.received.packets - old.received.packets);
  counters.add("port_xmit_packets", tally.sent.packets - old.sent.packets);
  counters.add("rx_packets_phy", tally.received.packets - old.received.packets);
  counters.add("tx_packets_phy", tally.sent.packets - old.sent.packets);
  counters.add("port_rcv_data", tally.received.bytes / 4 - old.received.bytes / 4);
  counters.add("port_xmit_data", tally.sent.bytes / 4 - old.sent.bytes / 4);
  counters.add("np_ecn_marked_roce_packets", tally.received.marked - old.received.marked);
  counters.add("np_cnp_sent", tally.sent.cnps - old.sent.cnps);
  counters.add("rp_cnp_handled", tally.received.cnps - old.received.cnps);
}

// As in Linux 6.12: a command for each file of counters/, three for all of hw_counters/, which are then cached for
// their lifespan, and 18 to 34 for ethtool's statistics.
Nanos Port::charge_read(Counter::Place place) {
  constexpr Nanos kLifespan = 10 * kMillisecond;
  int commands = 1;
  if (place == Counter::Place::kEthtool) {
    commands = 26;
    ++stats_.ethtool_reads;
  } else if (place == Counter::Place::kHardware) {
    if (steady_now() < hw_counters_cached_until_) return 0;
    commands = 3;
    hw_counters_cached_until_ = steady_now() + commands * command_time + kLifespan;
  }
  stats_.counter_commands += commands;
  return commands * command_time;
}

}  // namespace rocesniff::simnic
