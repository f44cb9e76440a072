#include "rocesniff/analysis/follow/context.h"

#include "rocesniff/analysis/follow/describe.h"

namespace rocesniff::analysis {
namespace {

void report_on(Context& context, Detail& detail, Subject subject, const Sign& sign) {
  static_assert(kKindCount <= 32, "Detail::reported has a bit for each kind");
  const std::uint32_t bit = 1U << index(sign.cause->kind);
  if ((detail.reported & bit) != 0) subject.last_named = detail.report_time;
  context.book.record(subject, sign, context.now);
  if (sign.count == 0) return;
  detail.reported |= bit;
  detail.report_time = context.now;
}

}  // namespace

Context::Context(Settings initial, std::shared_ptr<Budget> shared, Tracker::Keep keep)
    : settings(std::move(initial)),
      budget(std::move(shared)),
      flows(std::max<std::size_t>(budget->flows.limit(), 1)),
      flow_share(budget->flows, budget->trackers),
      unpaired(flows),
      series(flows, *budget),
      book(settings, *budget) {
  if (keep == Tracker::Keep::kEnded) ended.emplace();
  ++budget->trackers;
}

Context::~Context() { --budget->trackers; }

Subject Context::sent_by(Slot slot) const {
  return {.from = source_of(*this, slot),
          .to = {flow(slot).key.dst, flow(slot).key.qp},
          .direction = detail(slot).direction,
          .connection = reference_to(*this, slot)};
}

Subject Context::answered_by(Slot slot) const {
  Subject subject = sent_by(slot);
  std::swap(subject.from, subject.to);
  subject.direction = opposite(subject.direction);
  return subject;
}

void Context::report(Slot slot, const Sign& sign) { report_on(*this, detail(slot), sent_by(slot), sign); }

void Context::report_answered(Slot slot, const Sign& sign) {
  report_on(*this, detail(flow(slot).paired() ? flow(slot).peer : slot), answered_by(slot), sign);
}

// An overloaded capture takes whole windows, which hold a request's answer if they hold the request. What misleads is
// a capture that sees much more of one direction, as on one port of a bond.
bool Context::answers_are_covered(wire::Direction direction) const {
  const double rx = std::min(rx_coverage.value_or(1), 1.0);
  const double tx = std::min(tx_coverage.value_or(1), 1.0);
  const bool rx_covered = rx >= limits().least_coverage * tx;
  const bool tx_covered = tx >= limits().least_coverage * rx;
  return (rx_covered || direction == wire::Direction::kRx) && (tx_covered || direction == wire::Direction::kTx);
}

void Context::review_by(Slot slot, Nanos time) const {
  flow(slot).review_at = std::min(flow(slot).review_at, time);
  flow(slot).set(Flow::kUnreviewed);
}

}  // namespace rocesniff::analysis
