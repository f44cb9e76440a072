#include "rocesniff/analysis/transport/lifecycle.h"

#include "rocesniff/analysis/transport/congestion_meter.h"
#include "rocesniff/analysis/transport/describe.h"
#include "rocesniff/analysis/transport/requester.h"

namespace rocesniff::analysis {
namespace {

// A flow's last few requests may just not have been answered yet.
constexpr std::uint64_t kLeastUnansweredPackets = 4;

std::optional<NotJudged> why_not_judged(const FlowView& view) {
  const Flow& flow = view.flow();
  const FlowColdState& cold = view.cold();
  if (cold.not_judged == NotJudged::kUnknownTransport) return cold.not_judged;
  if (!is_connected(cold.transport) || cold.transport == wire::Transport::kUc) return std::nullopt;
  if (cold.hosts->answers_itself) return NotJudged::kSameAddresses;
  if (flow.packets - cold.counts.resent < kLeastUnansweredPackets) return std::nullopt;
  // A flow that is not paired is still judged, as long as its other half is among those that are not either.
  const HostPair& back = *cold.hosts->reverse;
  const std::optional<FlowView> peer = view.peer();
  const bool answered = peer ? peer->flow().has_responded() : back.stray_answer_time >= cold.first_time;
  const bool asked = peer ? peer->flow().has_requested() : back.unpaired > 0;
  const bool one_way = flow.has_requested() ? flow.asks_for_acks && !answered : flow.has_responded() && !asked;
  return one_way ? std::optional(NotJudged::kOneDirection) : std::nullopt;
}

}  // namespace

Lifecycle::Lifecycle(TransportState& port, Pairing& pairing, Budget& budget, bool keep_ended)
    : port_(port), flows_(port.flows), pairing_(pairing), share_(budget.flows, budget.trackers) {
  if (keep_ended) ended_.emplace();
}

Slot Lifecycle::open(const FlowKey& key, Slot spared) {
  while (!share_.take()) {
    if (!evict_one(spared)) return kNoSlot;
  }
  const Slot slot = flows_.insert(key);
  const Nanos now = port_.timeline.now;
  flows_.flow(slot).last_time = flows_.cold(slot).first_time = now;
  flows_.flow(slot).review_at = now + kShortReview;
  if (!key.is_dc()) flows_.cold(slot).dest_qp = key.qp;
  return slot;
}

void Lifecycle::review(Slot slot, bool finishing) {
  Flow& flow = flows_.flow(slot);
  FlowColdState& cold = flows_.cold(slot);
  flow.needs_review = false;
  cold.counts.messages += std::exchange(flow.messages, 0);
  cold.hosts->packets += flow.packets - std::exchange(cold.reviewed_packets, flow.packets);
  cold.hosts->latency.samples += flow.latency.samples - std::exchange(cold.reviewed_answers, flow.latency.samples);
  cold.hosts->latency.sum += flow.latency.sum - std::exchange(cold.reviewed_latency, flow.latency.sum);
  cold.hosts->latency_log += std::exchange(flow.latency_log, 0);
  Requester requester(port_, slot);
  requester.review(finishing);
  requester.review_holes(finishing);
  review_icrcs(slot);
  CongestionMeter(port_, slot).review(finishing);
  count_unjudged(slot);
  if (flow.packets > 0) port_.listeners.emit(&Listener::on_review, FlowView(flows_, slot));
}

void Lifecycle::review_sender(Slot slot) {
  Flow& flow = flows_.flow(slot);
  FlowColdState& cold = flows_.cold(slot);
  const Nanos now = port_.timeline.now;
  review(slot);
  if (elapsed(cold.newer_mark.time, now) >= kLongReview) {
    const FlowColdState::RateMark mark{now, flow.bytes};
    // After an idle spell the old mark would water the rate down.
    cold.older_mark = elapsed(flow.last_time, now) >= kLongReview ? mark : cold.newer_mark;
    cold.newer_mark = mark;
  }
  flow.review_at = now + kLongReview;
  flow.needs_review = true;
}

void Lifecycle::review_icrcs(Slot slot) {
  Ptr<BadIcrcs>& bad = flows_.cold(slot).bad_icrcs;
  if (!bad || bad->packets.count == 0) return;
  Flow& flow = flows_.flow(slot);
  // Where nearly all fail, the few that passed were no proof that the capture leaves packets as they are.
  if (bad->packets.count >= 10 && bad->packets.count * 10 >= (flow.packets - bad->packets_before) * 9)
    flow.has_good_icrc = false;
  port_.listeners.emit(&Listener::on_bad_icrcs, FlowView(flows_, slot), *bad);
  bad->packets = {};
}

void Lifecycle::count_unjudged(Slot slot) {
  FlowColdState& cold = flows_.cold(slot);
  // Packets of an unknown transport are counted as they come.
  if (cold.not_judged == NotJudged::kUnknownTransport) return;
  if (cold.not_judged) port_.counts.not_judged[static_cast<std::size_t>(*cold.not_judged)] -= cold.unjudged_packets;
  cold.not_judged = why_not_judged({flows_, slot});
  cold.unjudged_packets = flows_.flow(slot).packets;
  if (cold.not_judged) port_.counts.not_judged[static_cast<std::size_t>(*cold.not_judged)] += cold.unjudged_packets;
}

void Lifecycle::end(Slot slot, ConnectionState state) {
  const Slot older = flows_.flow(slot).connection_slot;
  const std::array halves{older, flows_.flow(older).peer};
  const std::span<const Slot> both(halves.data(), halves[1] == kNoSlot ? 1 : 2);
  for (const Slot half : both) review(half, true);
  for (const Slot half : both) port_.listeners.emit(&Listener::on_end, FlowView(flows_, half));
  if (ended_ && heads_connection({flows_, older})) {
    Connection connection = describe({flows_, older}, port_);
    if (connection.state == ConnectionState::kOpen) connection.state = state;
    ended_->add(connection);
  }
  for (const Slot half : both) {
    pairing_.on_end(half);
    port_.storage.forget(half);
    flows_.erase(half);
    share_.give_back();
  }
}

void Lifecycle::give_back_surplus() {
  constexpr int kMostAtOnce = 1024;
  for (int given = 0; given < kMostAtOnce && share_.owes_one() && evict_one(kNoSlot);) ++given;
}

// Takes the longest idle of a few.
bool Lifecycle::evict_one(Slot spared) {
  constexpr int kSample = 8;
  // One that is waiting out a retry timer looks idle, and is the last that should go.
  constexpr Nanos kGraceInRecovery = 20 * kSecond;
  Slot victim = kNoSlot;
  Nanos oldest = 0;
  int sampled = 0;
  for (Slot tried = 0; tried < flows_.end() && sampled < kSample; ++tried) {
    const Slot slot = eviction_hand_ = (eviction_hand_ + 1) % flows_.end();
    const Flow& flow = flows_.flow(slot);
    if (!flow.in_use() || (spared != kNoSlot && flow.connection_slot == flows_.flow(spared).connection_slot)) continue;
    ++sampled;
    const Nanos heard = std::max(flow.last_time, flow.paired() ? flows_.flow(flow.peer).last_time : kNever);
    const Nanos time = heard + (flow.recovering ? kGraceInRecovery : 0);
    if (victim == kNoSlot || time < oldest) {
      victim = slot;
      oldest = time;
    }
  }
  if (victim == kNoSlot) return false;
  port_.counts.evictions += flows_.flow(victim).paired() ? 2 : 1;
  end(victim, ConnectionState::kEvicted);
  return true;
}

}  // namespace rocesniff::analysis
