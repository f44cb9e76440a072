#include "rocesniff/analysis/judge/connecting.h"

#include "rocesniff/analysis/follow/describe.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kNoListener{
    .kind = Kind::kConnectRejected,
    .severity = Severity::kError,
    .noun = "time",
    .summary = "{to} rejected a connection from {from} to {service} {count}: nobody listens there (reason 8, {note}).",
    .advice = "Check that the server is running on {to}, and that it listens on that port and on this address.",
};

constexpr Cause kRejected{
    .kind = Kind::kConnectRejected,
    .severity = Severity::kError,
    .noun = "time",
    .summary = "{to} rejected a connection with {from} for {service} {count}: {note} (reason {first}){remark}.",
    .advice = "The network delivered both messages. The log of the application or kernel on {to} says why it refused.",
};

constexpr Cause kRequestUnanswered{
    .kind = Kind::kConnectUnanswered,
    .severity = Severity::kError,
    .noun = "time",
    .summary = "{to} does not answer a request from {from} to connect to {service}, which was repeated {count}.",
    .advice =
        "Check that {to} is up and answers a ping, that both ends use the same RoCE version, VLAN and P_Key, that "
        "nothing filters UDP port 4791, and that its rdma_cm module is loaded.",
};

constexpr Cause kReplyUnanswered{
    .kind = Kind::kConnectUnanswered,
    .severity = Severity::kError,
    .noun = "time",
    .summary = "{from} accepted a connection to {service}, but {to} never confirms it: the reply was repeated {count}.",
    .advice = "Check the route and the neighbour entry from {from} back to {to}, and that the client is still alive.",
};

constexpr Cause kConnectLoop{
    .kind = Kind::kConnectLoop,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary = "{from} keeps connecting to {service} on {to} and being dropped: {count} in a row, last {note}{remark}.",
    .advice =
        "The network delivers the handshake. Look in the logs of both ends for why the session is refused or fails: "
        "host allow lists, credentials, queue sizes, or a server that restarts.",
};

Subject handshake_subject(const FlowKey& ends, const Handshake& handshake, bool from_server) {
  const auto known = [](std::uint32_t qp) { return qp == FlowKey::kNoQp ? std::nullopt : std::optional(qp); };
  const Endpoint client{ends.src, known(handshake.client_qp)};
  const Endpoint server{ends.dst, known(handshake.server_qp)};
  const ConnectionRef attempt{.slot = Tag::kNoSlot, .a = client, .b = server};
  if (from_server) return {server, client, opposite(handshake.direction), attempt};
  return {client, server, handshake.direction, attempt};
}

// Many queues that are dropped together count once: only an attempt that began after the last drop is another.
void note_drop(Context& context, const Subject& subject, Nanos began, Facts facts) {
  const FlowKey key{subject.from.address, subject.to.address, facts.service.port};
  Attempts* attempts = context.handshakes.by_port.find(key);
  if (attempts == nullptr || static_cast<double>(elapsed(attempts->drop_time, began)) > context.limits().quiet_time) {
    attempts = &(context.handshakes.by_port.add(key) = {.first_time = began, .first_frame = context.frame()});
  }
  if (began < attempts->drop_time) return;
  attempts->drop_time = context.now;
  const auto least = static_cast<std::uint32_t>(context.limits().connect_loops);
  if (++attempts->drops < least) return;
  context.book.record(subject,
                      {.cause = &kConnectLoop,
                       .count = attempts->drops == least ? least : 1,
                       .since = attempts->first_time,
                       .frames = {attempts->first_frame, context.frame()},
                       .facts = facts},
                      context.now);
}

}  // namespace

void note_repeat(Context& context, const FlowKey& ends, Handshake& handshake) {
  // The CM's timer is never this short, so this is a mirror's copy.
  const Nanos wait = elapsed(handshake.last_time, context.now);
  if (wait < kMillisecond) return;
  handshake.last_time = context.now;
  const bool reply = handshake.stage == Handshake::Stage::kReplied;
  const Subject subject = handshake_subject(ends, handshake, reply);
  if (++handshake.repeats < context.limits().connect_retries || !context.answers_are_covered(subject.direction)) return;
  const bool first = !std::exchange(handshake.declared, true);
  context.book.record(subject,
                      {.cause = reply ? &kReplyUnanswered : &kRequestUnanswered,
                       .count = first ? handshake.repeats : 1,
                       .since = handshake.first_time,
                       .frames = {handshake.first_frame, context.frame()},
                       .cost = first ? elapsed(handshake.first_time, context.now) : wait,
                       .facts = {.service_id = handshake.service_id, .service = handshake.service}},
                      context.now);
  if (first) context.book.note_broken(Kind::kConnectUnanswered, subject);
}

void note_progress(Context& context, const FlowKey& ends, Handshake& handshake, Handshake::Stage stage) {
  if (std::exchange(handshake.declared, false)) {
    const bool reply = handshake.stage == Handshake::Stage::kReplied;
    context.book.note_mended(Kind::kConnectUnanswered, handshake_subject(ends, handshake, reply));
  }
  handshake.stage = stage;
  handshake.repeats = 0;
  handshake.last_time = context.now;
}

void note_rejection(Context& context, const FlowKey& ends, const Handshake& handshake, const wire::CmMessage& message,
                    bool by_client) {
  const bool datagram = message.kind == wire::CmKind::kSidrRep;
  const Facts facts{
      .first = datagram ? std::uint16_t{message.sidr_status} : message.reject_reason,
      .note = datagram ? wire::sidr_status_name(message.sidr_status) : wire::reject_reason_name(message.reject_reason),
      .remark = handshake.service.name == "nvme-of" ? wire::nvme_reject_name(message) : "",
      .service_id = handshake.service_id,
      .service = handshake.service};
  const Subject subject = handshake_subject(ends, handshake, by_client);
  context.book.record(subject,
                      {.cause = message.reject_reason == wire::kRejectNoListener ? &kNoListener : &kRejected,
                       .since = handshake.first_time,
                       .frames = {handshake.first_frame, context.frame()},
                       .facts = facts},
                      context.now);
  if (by_client || message.reject_reason != wire::kRejectByApplication) return;
  Facts refused = facts;
  refused.note = "rejected by the application";
  note_drop(context, subject, handshake.first_time, refused);
}

void note_disconnect(Context& context, Slot slot) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  if (detail.paired_by != PairedBy::kCm) return;
  const Subject subject = detail.active_side ? context.sent_by(slot) : context.answered_by(slot);
  // A client that does its work and leaves was not dropped. A storage initiator means to stay, whichever end gives up.
  const std::string_view service = detail.service.name;
  const bool means_to_stay =
      service == "nvme-of" || service == "iser" || service == "srp" || service == "nfs" || service == "lustre";
  const std::uint64_t payload = flow.payload_bytes + context.flow(flow.peer).payload_bytes;
  const bool brief = static_cast<double>(elapsed(detail.first_time, context.now)) <= context.limits().short_connection;
  if (brief && (!detail.active_side || (means_to_stay && payload < 4096))) {
    const std::string_view how = detail.active_side ? "given up by the client" : "disconnected by the server";
    note_drop(context, subject, detail.first_time, {.note = how, .service = detail.service});
  } else if (Attempts* attempts =
                 context.handshakes.by_port.find({subject.from.address, subject.to.address, detail.service.port})) {
    *attempts = {};
  }
}

}  // namespace rocesniff::analysis
