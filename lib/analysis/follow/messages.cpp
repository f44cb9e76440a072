#include "rocesniff/analysis/follow/messages.h"

#include <bit>

#include "rocesniff/analysis/judge/review.h"

namespace rocesniff::analysis {

void note_payload_size(Context& context, Slot slot, const wire::Packet& packet) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  const std::uint16_t length = packet.payload_length;
  for (std::size_t step = 0; step < Detail::kSizeSteps.size(); ++step) {
    if (length >= Detail::kSizeSteps[step] && !detail.size_steps[step].reached) {
      detail.size_steps[step] = {packet.psn, flow.largest_payload, true};
    }
  }
  flow.largest_payload = std::max(flow.largest_payload, length);
  // All but the last packet of a message hold exactly one MTU.
  if (wire::opcode_info(packet.opcode).ends_message()) return;
  flow.set(Flow::kKnowsMtu);
  if (!std::has_single_bit(length) || length < 256 || length > 4096) return;
  detail.mtu = length;
  if (flow.paired()) context.detail(flow.peer).mtu = length;
}

void note_marking(Context& context, Slot slot, const wire::Packet& packet, std::uint16_t marking) {
  Detail& detail = context.detail(slot);
  if (std::exchange(detail.next_marking, marking) != marking) detail.bulk_bytes = 0;
  detail.bulk_bytes += packet.payload_length;
  if (context.flow(slot).marking == 0) detail.traffic_class = packet.traffic_class;
  if (detail.bulk_bytes < context.limits().bulk_bytes) return;
  context.flow(slot).marking = marking;
  detail.bulk_bytes = 0;
  detail.bulk_frame = context.frame();
  detail.traffic_class = packet.traffic_class;
  detail.way->bulk_time = context.now;
  detail.way->bulk_dscps |= std::uint64_t{1} << packet.dscp();
  context.review_by(slot, context.now + kShortReview);
}

void count_stray_data(Context& context, Slot slot, const wire::Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  std::uint32_t message_bytes = Flow::kSizeUnknown;
  if (info.operation != wire::Operation::kReadRequest)
    count_data(context, slot, context.flow(slot), packet, info, message_bytes);
}

void count_resent(Context& context, Slot slot) {
  ++context.detail(slot).counts.resent;
  ++context.totals.resent;
  context.tag_flags |= Tag::kResent;
}

void count_duplicate(Context& context, Slot slot) {
  ++context.detail(slot).counts.duplicates;
  ++context.totals.duplicates;
}

std::optional<bool> has_old_ip_id(const Flow& flow, std::uint16_t newest, const wire::Packet& packet) {
  const bool constant = packet.ip_id == newest && !flow.has(Flow::kIpIdsVary);
  const bool from_psn = packet.ip_id == static_cast<std::uint16_t>(packet.psn);
  if (constant || from_psn) return std::nullopt;
  return static_cast<std::uint16_t>(newest - packet.ip_id) < 256;
}

}  // namespace rocesniff::analysis
