#include "rocesniff/analysis/flows/flow_view.h"

namespace rocesniff::analysis {
namespace {

std::optional<std::uint32_t> if_known(std::uint32_t qp) {
  return qp == FlowKey::kNoQp ? std::nullopt : std::optional(qp);
}

}  // namespace

double FlowView::recent_rate(Nanos now) const {
  if (elapsed(flow().last_time, now) > 2 * kSecond) return 0;
  const Nanos span = std::max(elapsed(cold().older_mark.time, now), kSecond);
  return static_cast<double>(flow().bytes - cold().older_mark.bytes) / to_seconds(span);
}

FlowView FlowView::answered() const {
  FlowView other = peer().value_or(*this);
  other.stands_in_ = !flow().paired();
  return other;
}

Endpoint FlowView::sender() const {
  const bool by_peer = flow().paired() && cold().source_qp == FlowKey::kNoQp;
  return {flow().key.src, if_known(by_peer ? table_->cold(flow().peer).dest_qp : cold().source_qp)};
}

Endpoint FlowView::receiver() const {
  const bool by_peer = flow().paired() && cold().dest_qp == FlowKey::kNoQp;
  return {flow().key.dst, if_known(by_peer ? table_->cold(flow().peer).source_qp : cold().dest_qp)};
}

bool FlowView::leads() const {
  const FlowColdState& older = table_->cold(flow().connection_slot);
  const bool older_leads = older.cm ? older.cm->is_client : !older.began_with_answer;
  return older_leads == (flow().connection_slot == slot_);
}

ConnectionRef FlowView::connection() const {
  const FlowColdState& older = table_->cold(flow().connection_slot);
  ConnectionRef reference{older.id, flow().connection_slot, sender(), receiver(), older.cm ? older.cm->handshake : 0};
  if (!leads()) std::swap(reference.a, reference.b);
  return reference;
}

}  // namespace rocesniff::analysis
