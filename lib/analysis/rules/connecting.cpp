// Connections that cannot be made, or that do not last.

#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/wire/cm.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kNoListener{
    Kind::kConnectRejected, Severity::kError, "time", "{to} rejected a connection from {from} {count}, to {note}.",
    "Check that the server is running on {to}, and that it listens on that port and on this address."};
constexpr Cause kRejected{
    Kind::kConnectRejected, Severity::kError, "time", "{to} rejected a connection with {from} {count}, for {note}.",
    "The network delivered both messages. The log of the application or kernel on {to} says why it refused."};
constexpr Cause kRequestUnanswered{
    Kind::kConnectUnanswered, Severity::kError, "time",
    "{to} does not answer a request from {from} to connect to {note}, which was repeated {count}.",
    "Check that {to} is up and answers a ping, that both ends use the same RoCE version, VLAN and P_Key, that nothing "
    "filters UDP port 4791, and that its rdma_cm module is loaded."};
constexpr Cause kReplyUnanswered{
    Kind::kConnectUnanswered, Severity::kError, "time",
    "{from} accepted a connection to {note}, but {to} never confirms it: the reply was repeated {count}.",
    "Check the route and the neighbour entry from {from} back to {to}, and that the client is still alive."};
constexpr Cause kConnectLoop{
    Kind::kConnectLoop, Severity::kWarning, "time",
    "{from} keeps connecting to {to} and being dropped, {count} in a row. It asks for {note}.",
    "The network delivers the handshake. Look in the logs of both ends for why the session is refused or fails: host "
    "allow lists, credentials, queue sizes, or a server that restarts."};

// A storage initiator that has moved less than a page has not got beyond logging in.
constexpr std::uint64_t kLoginBytes = 4096;

Note service_words(const Service& service, std::uint64_t service_id) {
  Note note;
  service.port != 0 ? note.add("port {}", service.port) : note.add("service {:#018x}", service_id);
  if (!service.name.empty()) note.add(" ({})", service.name);
  return note;
}

// From the end that waits, to the end that should answer.
Subject handshake_subject(const HandshakeEvent& event) {
  const ConnectionRef& attempt = event.attempt;
  if (event.server_waits) return {attempt.b, attempt.a, opposite(event.direction), attempt};
  return {attempt.a, attempt.b, event.direction, attempt};
}

class ConnectingRule final : public Rule {
 public:
  using Rule::Rule;

  void on_handshake(const HandshakeEvent& event) override {
    const Subject subject = handshake_subject(event);
    Evidence evidence{.since = event.first_time,
                      .frames = {event.first_frame, frame()},
                      .facts = {.note = service_words(event.service, event.service_id)}};
    if (event.what == HandshakeEvent::What::kRejected) return on_rejected(event, subject, evidence);
    if (event.repeats < thresholds().connect_retries || !answers_are_covered(subject.direction)) return;
    if (event.what == HandshakeEvent::What::kAnswered)
      return findings().note_revived(Kind::kConnectUnanswered, subject);

    const bool first = event.repeats == thresholds().connect_retries;
    evidence.cause = event.server_waits ? &kReplyUnanswered : &kRequestUnanswered;
    evidence.count = first ? event.repeats : 1;
    evidence.cost = first ? elapsed(event.first_time, now()) : event.wait;
    findings().report(subject, evidence);
    if (first) findings().note_dead(Kind::kConnectUnanswered, subject);
  }

  void on_disconnect(const FlowView& flow) override {
    const std::optional<CmSettings>& cm = flow.cold().cm;
    if (!cm || !flow.peer()) return;
    const Subject subject = subject_of(cm->is_client ? flow : *flow.peer());
    // A client that does its work and leaves was not dropped. A storage initiator means to stay, whichever end gives
    // up.
    const std::string_view service = cm->service.name;
    const bool means_to_stay =
        service == "nvme-of" || service == "iser" || service == "srp" || service == "nfs" || service == "lustre";
    const std::uint64_t payload = flow.flow().payload_bytes + flow.peer()->flow().payload_bytes;
    const bool brief = static_cast<double>(elapsed(flow.cold().first_time, now())) <= thresholds().short_connection;
    if (brief && (!cm->is_client || (means_to_stay && payload < kLoginBytes))) {
      note_drop(subject, cm->service, flow.cold().first_time,
                cm->is_client ? "given up by the client" : "disconnected by the server", {});
    } else if (Attempts* attempts = attempts_.find({subject.from.address, subject.to.address, cm->service.port})) {
      *attempts = {};
    }
  }

 private:
  // A client's attempts at one service, one after another.
  struct Attempts {
    Nanos first_time = 0;
    Nanos drop_time = kNever;
    std::uint64_t first_frame = 0;
    std::uint32_t drops = 0;
  };

  static void add_nvme_status(Note& note, std::string_view status) {
    if (!status.empty()) note.add(", with NVMe-oF status \"{}\"", status);
  }

  void on_rejected(const HandshakeEvent& event, const Subject& subject, Evidence& evidence) {
    Note& note = evidence.facts.note;
    if (event.reject_reason == wire::kRejectNoListener) {
      evidence.cause = &kNoListener;
      note.add(": nobody listens there (reason 8, {})", event.reason_name);
    } else {
      evidence.cause = &kRejected;
      add_nvme_status(note.add(": {} (reason {})", event.reason_name, event.reject_reason), event.nvme_status);
    }
    findings().report(subject, evidence);
    if (!event.server_waits && event.reject_reason == wire::kRejectByApplication)
      note_drop(subject, event.service, event.first_time, "rejected by the application", event.nvme_status);
  }

  // Many queues that are dropped together count once: only an attempt that began after the last drop is another.
  void note_drop(const Subject& subject, const Service& service, Nanos began, std::string_view how,
                 std::string_view nvme_status) {
    Attempts& attempts = attempts_[{subject.from.address, subject.to.address, service.port}];
    if (static_cast<double>(elapsed(attempts.drop_time, began)) > thresholds().quiet_time)
      attempts = {.first_time = began, .first_frame = frame()};
    if (began < attempts.drop_time) return;
    attempts.drop_time = now();
    const auto least = static_cast<std::uint32_t>(thresholds().connect_loops);
    if (++attempts.drops < least) return;
    Evidence evidence{.cause = &kConnectLoop,
                      .count = attempts.drops == least ? least : 1,
                      .since = attempts.first_time,
                      .frames = {attempts.first_frame, frame()},
                      .facts = {.note = service_words(service, 0)}};
    add_nvme_status(evidence.facts.note.add(", and was last {}", how), nvme_status);
    findings().report(subject, evidence);
  }

  RecentMap<Attempts> attempts_{8192};  // By client, server and port.
};

}  // namespace

ROCESNIFF_RULE(connecting, ConnectingRule)

}  // namespace rocesniff::analysis
