#include "rocesniff/analysis/transport/turnover.h"

namespace rocesniff::analysis {
namespace {

// Destroying a QP and connecting another takes about this long at the least.
constexpr Nanos kLeastTurnover = 5 * kMillisecond;
// Starting a program again takes longer still.
constexpr Nanos kLeastRestart = 50 * kMillisecond;
// No usual retry timer is as long.
constexpr Nanos kBeyondAnyTimer = 20 * kSecond;
// How much quicker than before a flow may have been while the capture was not looking.
constexpr double kMostSpeedUp = 16;

double packets_a_nanosecond(const FlowView& view) {
  const Flow& flow = view.flow();
  if (flow.bytes == 0) return 0;
  const double recent_share =
      static_cast<double>(flow.bytes - view.cold().older_mark.bytes) / static_cast<double>(flow.bytes);
  const auto sent = static_cast<double>(flow.packets + view.cold().counts.uncaptured);
  return recent_share * sent / static_cast<double>(elapsed(view.cold().older_mark.time, flow.last_time) + 1);
}

// Whether the requester could have got to this PSN in the silence, unseen.
bool gap_explains(const FlowView& requester, std::uint32_t psn, Nanos silence, const Timeline& timeline) {
  if (timeline.missed_frames_since(requester.flow().last_time) || requester.cold().counts.uncaptured > 0) return true;
  const double rate =
      packets_a_nanosecond(requester) + (requester.peer() ? packets_a_nanosecond(*requester.peer()) : 0);
  return PsnRange{requester.flow().next_psn, psn}.size() <= kMostSpeedUp * rate * static_cast<double>(silence);
}

bool request_starts_anew(const FlowView& view, const wire::Packet& packet, bool new_port, Nanos silence,
                         const Timeline& timeline) {
  const Flow& flow = view.flow();
  const FlowColdState& cold = view.cold();
  if (!flow.has_requested()) return new_port && flow.has_responded() && cold.hosts->ports_name_qps;
  const std::int32_t ahead = wire::psn_diff(packet.psn, flow.next_psn);
  if (ahead == 0 || (cold.reads && cold.reads->open && ahead > 0 && ahead < kPsnWindow)) return false;
  if (ahead > 0 && ahead < 1024 && packet.psn != 0) return false;

  // A sender may change its port to try another path, but then it resends what is outstanding.
  const bool may_be_resend = flow.outstanding().contains(packet.psn);
  if (new_port && (!may_be_resend || !view.sees_answers())) return true;
  if (!wire::opcode_info(packet.opcode).starts_message()) return false;
  // NCCL and others start every QP at PSN 0.
  if (std::abs(ahead) > kPsnWindow) return packet.psn == 0 || !gap_explains(view, packet.psn, silence, timeline);
  if (ahead > 0) return false;
  if (cold.transport == wire::Transport::kUc) return true;
  if (cold.past_start || wire::psn_before(cold.first_psn, packet.psn)) return false;

  // Back to the very start: a timeout too, unless the sender has shown that it got the answers.
  if (silence >= kBeyondAnyTimer) return true;
  if (!view.sees_answers() || may_be_resend || (cold.recovery && cold.recovery->nak)) return false;
  const std::uint64_t messages = cold.counts.messages + flow.messages + (cold.reads ? cold.reads->count : 0);
  const bool got_answers = view.peer()->flow().latency.samples >= 3 || (flow.outstanding().empty() && messages >= 3);
  return got_answers && silence >= kLeastRestart;
}

}  // namespace

bool starts_new_connection(const FlowView& view, const wire::Packet& packet, const Timeline& timeline,
                           const Pairing& pairing) {
  const Flow& flow = view.flow();
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  const std::optional<FlowView> peer = view.peer();
  const Nanos silence = elapsed(std::max(flow.last_time, peer ? peer->flow().last_time : kNever), timeline.now);
  if (silence < kLeastTurnover || flow.packets == 0 || !is_connected(info.transport) || flow.key.is_dc()) return false;
  const bool new_port =
      view.cold().udp_port != 0 && packet.udp_source_port != view.cold().udp_port && !view.hosts().sprays;
  if (info.is_request()) return request_starts_anew(view, packet, new_port, silence, timeline);

  // An answer that is not for the QP that it was paired with, and is for another.
  return peer && (new_port || !gap_explains(*peer, packet.psn, silence, timeline)) &&
         pairing.has_requester(view.slot(), packet);
}

}  // namespace rocesniff::analysis
