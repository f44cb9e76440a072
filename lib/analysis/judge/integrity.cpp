#include "rocesniff/analysis/judge/integrity.h"

#include "rocesniff/analysis/judge/review.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kCorruption{
    .kind = Kind::kIcrcErrors,
    .severity = Severity::kWarning,
    .noun = "packet",
    .summary = "{count} {flow} failed the ICRC check: corrupted on the path. The receiver drops such packets silently.",
    .advice =
        "If Ethernet CRC errors rise too, suspect a cable or transceiver. If not, the damage is done inside a switch "
        "or a card, or by something that rewrites addresses or ports. See which senders share the path.",
    .threshold = &Thresholds::icrc_errors,
};

constexpr Cause kHeadersRewritten{
    .kind = Kind::kHeadersRewritten,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary =
        "Nearly every ICRC fails on traffic {flow} ({count}), yet nothing is resent because of it: a mirror altered "
        "these copies, or the hosts do not check.",
    .advice =
        "Nothing on the network. To check ICRCs, capture on a host, or on a mirror that leaves the headers as they "
        "are.",
};

bool is_corruption(const Context& context, Slot slot, const BadIcrcs& bad) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  const std::uint64_t packets = flow.packets - bad.packets_before;
  const bool nearly_all = bad.count >= 10 && bad.count * 10 >= packets * 9;
  if (flow.has(Flow::kGoodIcrc) && !nearly_all) return true;
  // The receiver would drop what is truly damaged, and the sender would not get ahead.
  if (2 * (detail.counts.resent - bad.resent_before) >= bad.count) return true;
  if (detail.counts.icrc_errors >= 4 || detail.direction == wire::Direction::kTx) return false;
  // Too few to tell by this flow alone.
  const std::uint64_t all_bad = context.tally.count(wire::Icrc::kBad);
  return all_bad < 3 || context.tally.count(wire::Icrc::kGood) > all_bad;
}

}  // namespace

bool note_bad_icrc(Context& context, Slot slot, const wire::Packet& packet) {
  const Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  BadIcrcs& bad = on_demand(detail.bad_icrcs);
  context.tag_flags |= Tag::kNotable;
  if (bad.count++ == 0) {
    bad.first_frame = context.frame();
    bad.first_time = context.now;
    bad.packets_before = flow.packets;
    bad.resent_before = detail.counts.resent;
    context.review_by(slot, context.now + kShortReview);
    if (flow.has(Flow::kGoodIcrc)) context.note_trouble(slot);
  }
  ++detail.counts.icrc_errors;
  bad.last_time = context.now;
  bad.last_frame = context.frame();
  bad.last_psn = packet.psn;
  bad.corrupt = flow.has(Flow::kGoodIcrc) && (bad.count < 4 || bad.count * 2 < flow.packets - bad.packets_before);
  return !bad.corrupt;
}

void judge_icrcs(Context& context, Slot slot) {
  BadIcrcs& bad = *context.detail(slot).bad_icrcs;
  if (bad.count == 0) return;
  const bool corruption = is_corruption(context, slot, bad);
  context.report(slot, {.cause = corruption ? &kCorruption : &kHeadersRewritten,
                        .count = bad.count,
                        .since = bad.first_time,
                        .until = bad.last_time,
                        .frames = {bad.first_frame, bad.last_frame}});
  bad.count = 0;
  if (!corruption) context.flow(slot).clear(Flow::kGoodIcrc);
}

}  // namespace rocesniff::analysis
