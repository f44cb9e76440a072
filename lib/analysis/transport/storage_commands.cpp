#include "rocesniff/analysis/transport/storage_commands.h"

namespace rocesniff::analysis {
namespace {

// Pairing takes a few packets. After so many, the other direction is not in the capture.
constexpr std::uint64_t kMostPacketsUnanswered = 1024;
// No switch has a queue that long.
constexpr Nanos kLateAnswer = 50 * kMillisecond;

std::uint8_t side_of(const FlowView& flow) { return flow.slot() == flow.flow().connection_slot ? 0 : 1; }

}  // namespace

void StorageCommands::on_packet(Slot connection, const wire::Frame& frame, const wire::Packet& packet) {
  if (connection == kNoSlot) return;
  const Flow& older = port_.flows.flow(connection);
  const bool of_older = older.key.qp == packet.dest_qp && older.key.dst == packet.dst;
  const FlowView flow(port_.flows, of_older ? connection : older.peer);
  const bool acknowledged = wire::psn_before(packet.psn, flow.flow().unacked_psn);
  const storage::Arrival arrival{connection,           side_of(flow),      acknowledged,
                                 port_.timeline.frame, port_.timeline.now, network_time(connection)};
  const storage::Decoded* decoded = port_.storage.consume(arrival, frame, packet);
  if (decoded == nullptr) return;
  if (observer) observer(port_.timeline.frame, *decoded);
  if (flow.flow().packets > kMostPacketsUnanswered && !flow.sees_answers())
    port_.storage.missed(connection, arrival.side ^ 1);
  if (!decoded->completed || !flow.peer()) return;
  const storage::Exchange& exchange = *decoded->completed;
  const FlowView client = decoded->message.type == storage::Message::Type::kCommand ? flow : *flow.peer();
  if (exchange.failed() || exchange.time() >= port_.timers.slow_command)
    port_.listeners.emit(&Listener::on_completion, client, exchange);
}

Nanos StorageCommands::network_time(Slot connection) {
  if (port_.storage.summary(connection) == nullptr) return 0;
  Nanos time = 0;
  for (const Slot half : {connection, port_.flows.flow(connection).peer}) {
    if (half == kNoSlot) continue;
    const FlowColdState& cold = port_.flows.cold(half);
    Answers& answers = answers_[FlowView(port_.flows, half)];
    const Latency before = std::exchange(answers.seen, port_.flows.flow(half).latency);
    const Latency recent{answers.seen.samples - before.samples, answers.seen.sum - before.sum};
    if (recent.sum > kLateAnswer && recent.mean() > kLateAnswer) answers.late += recent.sum;
    time += cold.counts.stalled + answers.late;
    if (!cold.recovery) continue;
    // A wait is charged only when it ends.
    const Recovery& known = *cold.recovery;
    const bool retrying = known.retries && !known.retries.recovered();
    const Nanos since = retrying ? known.retries.since : known.wait.since;
    if (retrying || known.wait) time += elapsed(std::max(since, known.charged_until), port_.timeline.now);
  }
  return time;
}

// Whether the target has the command, and its completion would have been seen.
bool StorageCommands::judge(const storage::Waiting& waiting, bool disconnected) {
  const storage::Exchange& exchange = waiting.exchange;
  const FlowView older(port_.flows, waiting.slot);
  if (!older.peer() || exchange.doubtful) return false;
  const FlowView client = waiting.side == 0 ? older : *older.peer();
  const FlowView target = *client.peer();
  if (!client.sees_answers() || client.flow().outstanding().contains(waiting.psn)) return false;
  // After a gap in the capture, only the target's next PSN shows that none of its packets was in it.
  const Flow& sent = target.flow();
  const bool acknowledged_unseen = sent.has_requested() ? wire::psn_before(sent.next_psn, sent.unacked_psn)
                                                        : client.flow().response_time > exchange.start;
  if (target.cold().request_holes || acknowledged_unseen ||
      port_.timeline.missed_frames_since(std::max(exchange.start, sent.request_time))) {
    return false;
  }
  // A client that leaves does not wait for its last keep-alive.
  const Nanos at_disconnect = exchange.command.kind == storage::Kind::kOther ? port_.timers.slow_command : 0;
  if (exchange.time() - exchange.network < (disconnected ? at_disconnect : port_.timers.stalled_command)) return false;
  port_.listeners.emit(&Listener::on_command_overdue, client, exchange);
  return true;
}

void StorageCommands::on_paired(const FlowView& flow, std::uint64_t /*vanished_id*/) {
  port_.storage.merge(flow.slot(), flow.flow().peer);
  if (flow.cold().cm) port_.storage.expect(flow.slot(), flow.cold().cm->service.name);
}

void StorageCommands::on_disconnect(const FlowView& flow) {
  const Slot connection = flow.flow().connection_slot;
  port_.storage.judge_waiting_on(connection, port_.timeline.now, network_time(connection),
                                 [this](const storage::Waiting& waiting) { return judge(waiting, true); });
  port_.storage.missed(connection, 0);
  port_.storage.missed(connection, 1);
}

void StorageCommands::on_capture_gap(const std::optional<FlowView>& flow, const CaptureGap& /*gap*/) {
  if (flow) port_.storage.missed(flow->flow().connection_slot, side_of(*flow));
}

void StorageCommands::on_tick(bool /*finishing*/) {
  const Nanos now = port_.timeline.now;
  port_.storage.judge_waiting(
      now, now - port_.timers.stalled_command, [this](Slot connection) { return network_time(connection); },
      [this](const storage::Waiting& waiting) { return judge(waiting, false); });
}

}  // namespace rocesniff::analysis
