#include "rocesniff/report/compare/loss_classifier.h"

#include <algorithm>

#include "rocesniff/wire/aeth.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::report::compare {
namespace {

bool is_acknowledged_transport(const wire::OpcodeInfo& info) {
  return info.known() && (info.transport == wire::Transport::kRc || info.transport == wire::Transport::kXrc);
}

std::uint64_t unseen_key(const FlowKey& flow, std::uint32_t psn) { return mix(FlowKeyHash()(flow), psn); }

std::uint64_t transaction_key(const wire::Address& src, const wire::Address& dst, const wire::MadHeader& header) {
  return mix(FlowKeyHash()({src, dst, header.mgmt_class}), header.transaction_id);
}

std::optional<wire::MadHeader> mad_header_of(const Stream& stream) {
  return wire::parse_mad_header(wire::payload_bytes(stream.frame(), stream.packet()));
}

}  // namespace

std::int64_t LossClassifier::Sequence::unwrap(std::uint32_t psn) const {
  constexpr std::int64_t kFirstWrap = std::int64_t{1} << 40;  // Far from -1, which stands for none.
  if (highest < 0) return kFirstWrap + psn;
  return previous + wire::psn_diff(psn, static_cast<std::uint32_t>(previous));
}

void LossClassifier::sent(const Stream& stream, bool arrived) {
  now_ = stream.frame().time;
  if (pending_count_ >= kMostPending || flows_.size() > Direction::kMaxFlows) finish();
  if (!arrived) ++pending_count_;
  const wire::Packet& packet = stream.packet();
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  if (packet.has(wire::Packet::kMad)) return sent_mad(stream, arrived);
  if (!is_acknowledged_transport(info)) {
    if (!arrived) classify(stream.sighting(), Evidence::kNone);
    return;
  }
  Flow& flow = flows_[flow_of(packet)];
  if (info.operation == wire::Operation::kAck) return sent_ack(flow, stream, arrived);
  sent_in_sequence(info.is_request() ? flow.requests : flow.responses, stream, arrived);
}

void LossClassifier::sent_in_sequence(Sequence& sequence, const Stream& stream, bool arrived) {
  const std::int64_t psn = sequence.unwrap(stream.packet().psn);
  const bool retry = psn <= sequence.highest;
  if (retry && psn <= sequence.previous) {
    // A new round of resends. With no NAK behind it, the first missing packet is what it is for.
    const auto first_missing = sequence.pending.lower_bound(psn);
    sequence.resending = std::exchange(sequence.refused, std::nullopt);
    if (!sequence.resending && first_missing != sequence.pending.end()) sequence.resending = first_missing->first;
  }
  if (auto earlier = sequence.pending.extract(psn)) {
    classify(earlier.mapped().sighting, sequence.resending == psn ? Evidence::kResent : Evidence::kBehindLoss);
  }
  sequence.previous = psn;
  sequence.highest = std::max(sequence.highest, psn);
  if (arrived) {
    sequence.highest_arrived = std::max(sequence.highest_arrived, psn);
  } else {
    const bool needed = !retry || (sequence.resending && psn >= *sequence.resending);
    sequence.pending[psn] = {stream.sighting(), retry, needed};
  }
}

// ACKs are cumulative, so once a later one arrives nothing will show what became of an earlier one.
void LossClassifier::sent_ack(Flow& flow, const Stream& stream, bool arrived) {
  if (arrived) {
    for (const Sighting& ack : std::exchange(flow.acks, {})) classify(ack, Evidence::kNone);
  } else if (stream.packet().has(wire::Packet::kHasAeth) && wire::is_ack(stream.packet().syndrome)) {
    flow.acks.push_back(stream.sighting());
  } else {
    classify(stream.sighting(), Evidence::kNone);
  }
}

void LossClassifier::sent_mad(const Stream& stream, bool arrived) {
  const auto header = mad_header_of(stream);
  if (!header) {
    if (!arrived) classify(stream.sighting(), Evidence::kNone);
    return;
  }
  const std::uint64_t key = transaction_key(stream.packet().src, stream.packet().dst, *header);
  auto earlier = mads_.extract(key);
  const bool retry = earlier && earlier.mapped().header == *header;
  if (earlier) classify(earlier.mapped().sighting, retry ? Evidence::kResent : Evidence::kNone);
  if (!arrived) mads_[key] = {{stream.sighting(), retry}, *header};
}

void LossClassifier::came_back(const Stream& stream) {
  now_ = stream.frame().time;
  const wire::Packet& packet = stream.packet();
  if (packet.has(wire::Packet::kMad)) return mad_came_back(stream);
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  const FlowKey* own = is_acknowledged_transport(info) ? alignment_.reverse_of(flow_of(packet)) : nullptr;
  const auto flow = own == nullptr ? flows_.end() : flows_.find(*own);
  if (flow == flows_.end()) return;
  if (info.is_request()) {
    asked(flow->second, packet);
  } else if (packet.has(wire::Packet::kHasAeth) || !info.has(wire::header::kAeth)) {
    answered(flow->second.requests, packet);
  }
}

void LossClassifier::answered(Sequence& requests, const wire::Packet& answer) {
  if (requests.highest < 0) return;
  const std::int64_t psn = requests.unwrap(answer.psn);
  const std::uint8_t syndrome = answer.has(wire::Packet::kHasAeth) ? answer.syndrome : wire::kAckNoCredits;
  // Every answer but a sequence NAK shows that the packet it names did arrive.
  const bool names_hole = wire::is_sequence_nak(syndrome);
  while (!requests.pending.empty() && requests.pending.begin()->first <= psn) {
    const auto covered = requests.pending.extract(requests.pending.begin());
    const PendingPacket& missing = covered.mapped();
    const bool resent_unseen = unseen_.contains(unseen_key(missing.sighting.flow, missing.sighting.psn));
    if (names_hole && covered.key() == psn) {
      classify(missing.sighting, Evidence::kAskedFor);
    } else {
      classify(missing.sighting, missing.needed && !resent_unseen ? Evidence::kAnswered : Evidence::kBehindLoss);
    }
  }
  if (!wire::is_ack(syndrome)) {
    requests.refused = psn;
  } else if (requests.refused && *requests.refused <= psn) {
    requests.refused.reset();
  }
}

// A request that comes again says that its answer went missing.
void LossClassifier::asked(Flow& flow, const wire::Packet& request) {
  const auto previous = std::exchange(flow.previous_request_back, request.psn);
  const bool goes_back = previous && !wire::psn_before(*previous, request.psn);
  const std::int64_t psn = flow.responses.unwrap(request.psn);
  const bool was_asking_again = std::exchange(flow.asking_again, psn <= flow.responses.highest);
  // Only the first of a round names a loss: the READs after it are all asked again.
  if (flow.asking_again && (goes_back || !was_asking_again)) {
    flow.responses.refused = psn;
    if (auto named = flow.responses.pending.extract(psn)) classify(named.mapped().sighting, Evidence::kAskedFor);
  }
  if (!goes_back) return;
  for (const Sighting& ack : std::exchange(flow.acks, {})) {
    classify(ack, wire::psn_before(ack.psn, request.psn) ? Evidence::kNone : Evidence::kResent);
  }
}

void LossClassifier::mad_came_back(const Stream& stream) {
  const auto header = mad_header_of(stream);
  if (!header) return;
  const auto own = mads_.find(transaction_key(stream.packet().dst, stream.packet().src, *header));
  if (own == mads_.end()) return;
  // CM numbers its messages in the order of an exchange.
  const bool answers =
      header->mgmt_class == wire::mad_class::kCm ? header->attr_id > own->second.header.attr_id : header->is_response();
  if (!answers) return;
  classify(own->second.sighting, Evidence::kAnswered);
  mads_.erase(own);
}

void LossClassifier::sent_unseen(const wire::Packet& packet) {
  if (!wire::opcode_info(packet.opcode).is_request()) return;
  if (unseen_.size() >= kMostUnseen) unseen_.clear();
  unseen_.insert(unseen_key(flow_of(packet), packet.psn));
}

void LossClassifier::close(Flow& flow) {
  // A requester that sees a later response asks for a missing one again within a round trip or so.
  constexpr Nanos kTimeToAskAgain = 10 * kMillisecond;
  for (const auto& [psn, missing] : flow.requests.pending) {
    classify(missing.sighting, missing.retry ? Evidence::kNeverAnswered : Evidence::kNone);
  }
  for (const auto& [psn, missing] : flow.responses.pending) {
    const bool done_without = psn < flow.responses.highest_arrived && now_ - missing.sighting.time > kTimeToAskAgain;
    if (missing.needed) {
      classify(missing.sighting, done_without ? Evidence::kAnswered : Evidence::kNone);
    } else {
      classify(missing.sighting, Evidence::kBehindLoss);
    }
  }
  for (const Sighting& ack : flow.acks) classify(ack, Evidence::kNone);
}

void LossClassifier::finish() {
  for (auto& entry : flows_) close(entry.second);
  for (const auto& [key, missing] : mads_)
    classify(missing.sighting, missing.retry ? Evidence::kNeverAnswered : Evidence::kNone);
  flows_.clear();
  mads_.clear();
}

void LossClassifier::classify(const Sighting& sighting, Evidence evidence) {
  --pending_count_;
  on_classified_({sighting, evidence});
}

}  // namespace rocesniff::report::compare
