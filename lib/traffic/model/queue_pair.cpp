#include "rocesniff/traffic/model/queue_pair.h"

#include <algorithm>
#include <utility>

#include "rocesniff/wire/psn.h"

namespace rocesniff::traffic::model {
namespace {

constexpr std::uint64_t kWindow = 32;
constexpr std::uint64_t kAckInterval = 8;
constexpr int kRetries = 7;
constexpr std::uint8_t kRnrWaitCode = 24;  // 40.96 ms.
constexpr Nanos kCnpInterval = 4 * kMicrosecond;
// A caricature of DCQCN: each CNP cuts the rate, and each packet wins a little back.
constexpr double kRateCut = 1.4;
constexpr double kRateRecovery = 0.97;
constexpr double kWorstSlowdown = 8;

struct OpcodesByPosition {
  wire::op::Code first, middle, last, only;

  std::uint8_t at(bool starts, bool ends) const { return starts ? (ends ? only : first) : (ends ? last : middle); }
};
constexpr OpcodesByPosition kSends{wire::op::kSendFirst, wire::op::kSendMiddle, wire::op::kSendLast,
                                   wire::op::kSendOnly};
constexpr OpcodesByPosition kWrites{wire::op::kWriteFirst, wire::op::kWriteMiddle, wire::op::kWriteLast,
                                    wire::op::kWriteOnly};
constexpr OpcodesByPosition kReadResponses{wire::op::kReadResponseFirst, wire::op::kReadResponseMiddle,
                                           wire::op::kReadResponseLast, wire::op::kReadResponseOnly};

}  // namespace

void QueuePair::later(Nanos delay, std::function<void(QueuePair&)> action) {
  network_.after(delay, [self = shared_from_this(), peer = peer_.lock(), action = std::move(action)] {
    if (!self->dead_) action(*self);
  });
}

Transit QueuePair::packet(std::uint8_t opcode, std::uint64_t sequence, std::uint32_t payload) const {
  const Settings& remote = peer_.lock()->settings;
  Transit transit{settings.host, remote.host, {}, connection_, sequence};
  transit.spec.route = network_.site().route(settings.host, remote.host, settings.traffic_class);
  transit.spec.route.udp_source_port = settings.udp_port;
  transit.spec.payload = filler_payload(payload);
  const std::uint32_t first_psn = wire::opcode_info(opcode).is_request() ? settings.first_psn : remote.first_psn;
  transit.spec.headers.bth = {.opcode = opcode,
                              .migrated = true,
                              .dest_qp = remote.number,
                              .psn = wire::psn_add(first_psn, static_cast<std::int64_t>(sequence))};
  transit.spec.headers.aeth.msn = completed_ & wire::kPsnMask;
  return transit;
}

void QueuePair::transmit(const Transit& transit) {
  network_.send(transit, [self = shared_from_this(), peer = peer_.lock(), transit](bool marked) {
    peer->receive(transit, marked);
  });
}

void QueuePair::receive(const Transit& transit, bool marked) {
  if (dead_) return;
  if (marked && transit.is_data() && settings.sends_cnps) send_cnp();
  if (transit.info().is_request()) return take_request(transit);
  if (transit.info().is_response()) return take_response(transit);
  slowdown_ = std::min(slowdown_ * kRateCut, kWorstSlowdown);
}

void QueuePair::post(Verb verb, std::uint32_t length, std::optional<wire::Reth> remote) {
  if (dead_) return;
  const std::uint64_t first = std::exchange(posted_, posted_ + wire::packets_in_message(length, settings.mtu));
  messages_.push_back({verb, length, first, posted_, remote});
  wake();
}

void QueuePair::send(std::vector<std::uint8_t> content) {
  if (dead_) return;
  post(Verb::kSend, static_cast<std::uint32_t>(content.size()));
  messages_.back().content = std::make_shared<std::vector<std::uint8_t>>(std::move(content));
}

void QueuePair::wake() {
  if (std::exchange(sending_, true)) return;
  later(std::max<Nanos>(send_at_ - network_.now(), 0), &QueuePair::send_request);
}

void QueuePair::send_request() {
  sending_ = false;
  if (network_.now() < send_at_) return wake();
  next_ = std::max(next_, acknowledged_);
  if (next_ == posted_ || next_ >= acknowledged_ + kWindow) return;
  const Message& message = *std::ranges::upper_bound(messages_, next_, {}, &Message::end);
  transmit(request_at(message, next_));
  if (next_ == acknowledged_) restart_timer();
  next_ = message.verb == Verb::kRead ? message.end : next_ + 1;
  highest_ = std::max(highest_, next_);
  send_at_ = network_.now() + static_cast<Nanos>(static_cast<double>(settings.spacing) * slowdown_);
  slowdown_ = std::max(1.0, slowdown_ * kRateRecovery);
  wake();
}

Transit QueuePair::request_at(const Message& message, std::uint64_t sequence) const {
  const auto done = static_cast<std::uint32_t>(sequence - message.first) * settings.mtu;
  const std::uint32_t left = message.length - done;
  const bool ends = sequence + 1 == message.end;
  const OpcodesByPosition& opcodes = message.verb == Verb::kSend ? kSends : kWrites;
  Transit request = message.verb == Verb::kRead
                        ? packet(wire::op::kReadRequest, sequence, 0)
                        : packet(opcodes.at(done == 0, ends), sequence, std::min(left, settings.mtu));
  request.repeated = sequence < highest_;
  request.spec.headers.bth.ack_request =
      ends || message.verb == Verb::kRead || sequence % kAckInterval == kAckInterval - 1;
  request.spec.headers.reth = {0x7f2000000000 + (message.first % 4096) * settings.mtu + done, 0x4000 + settings.number,
                               left};
  if (message.remote) request.spec.headers.reth = {message.remote->address + done, message.remote->rkey, left};
  request.content = message.content;
  if (message.content) request.spec.payload = wire::Bytes(*message.content).subspan(done, request.spec.payload.size());
  return request;
}

void QueuePair::take_response(const Transit& response) {
  const std::uint64_t sequence = response.sequence;
  const std::uint8_t syndrome = response.spec.headers.aeth.syndrome;
  if (sequence < acknowledged_) return;
  const bool is_read = response.info().operation == wire::Operation::kReadResponse;
  if (!acknowledge_before(!is_read && wire::is_ack(syndrome) ? sequence + 1 : sequence)) {
    // It passes over READ responses that never came: an implied NAK.
    if (!went_back_) go_back();
  } else if (is_read) {
    note_progress(sequence + 1);
  } else if (wire::is_fatal_nak(syndrome)) {
    destroy();
  } else if (wire::is_sequence_nak(syndrome) && settings.selective_repeat) {
    repeat_oldest();
  } else if (!wire::is_ack(syndrome)) {
    go_back(wire::is_rnr_nak(syndrome) ? wire::rnr_wait(syndrome) : 0);
  }
}

// False if an unanswered READ stands in the way.
bool QueuePair::acknowledge_before(std::uint64_t sequence) {
  while (acknowledged_ < sequence) {
    if (messages_.front().verb == Verb::kRead) return false;
    note_progress(std::min(sequence, messages_.front().end));
  }
  return true;
}

void QueuePair::note_progress(std::uint64_t sequence) {
  acknowledged_ = sequence;
  if (messages_.front().end == sequence) messages_.pop_front();
  retries_ = 0;
  went_back_ = false;
  restart_timer();
  wake();
}

void QueuePair::go_back(Nanos pause) {
  next_ = acknowledged_;
  went_back_ = true;
  send_at_ = std::max(send_at_, network_.now() + pause);
  ++timer_serial_;
  wake();
}

void QueuePair::repeat_oldest() {
  transmit(request_at(messages_.front(), acknowledged_));
  restart_timer();
}

void QueuePair::restart_timer() {
  later(settings.timeout, [serial = ++timer_serial_](QueuePair& self) {
    if (serial == self.timer_serial_ && self.acknowledged_ < self.highest_) self.time_out();
  });
}

void QueuePair::time_out() {
  if (retries_++ == kRetries) return destroy();
  ++timeouts_;
  go_back();
}

void QueuePair::take_request(const Transit& request) {
  if (request.sequence == expected_) {
    execute(request);
    while (const auto waiting = early_.extract(expected_)) execute(waiting.mapped());
    if (!settings.takes_any_order && !early_.empty()) ask_for_missing();
  } else if (request.sequence < expected_) {
    if (request.info().operation == wire::Operation::kReadRequest) return answer_read(request);
    if (request.spec.headers.bth.ack_request) acknowledge(expected_ - 1, wire::kAckNoCredits);
  } else {
    if (settings.takes_any_order || settings.selective_repeat) early_.emplace(request.sequence, request);
    if (!settings.takes_any_order) ask_for_missing();
  }
}

void QueuePair::ask_for_missing() {
  if (std::exchange(nak_sent_, true)) return;
  acknowledge(expected_, wire::kNakSequence);
  if (settings.sends_cnps_on_loss) send_cnp();
}

void QueuePair::execute(const Transit& request) {
  const wire::OpcodeInfo& info = request.info();
  const bool unready =
      info.operation == wire::Operation::kSend && info.starts_message() && network_.now() < settings.receives_posted_at;
  nak_sent_ = unready || request.sequence == settings.refused_sequence;
  if (nak_sent_) return acknowledge(expected_, unready ? wire::kRnrNak + kRnrWaitCode : wire::kNakRemoteAccess);
  if (info.ends_message()) ++completed_;
  if (info.operation == wire::Operation::kReadRequest) {
    expected_ += wire::packets_in_message(request.spec.headers.reth.length, settings.mtu);
    return answer_read(request);
  }
  ++expected_;
  if (request.spec.headers.bth.ack_request) acknowledge(request.sequence, wire::kAckNoCredits);
  if (request.content && info.ends_message() && on_receive) on_receive(*this, *request.content);
}

void QueuePair::answer_read(const Transit& request) {
  const std::uint32_t length = request.spec.headers.reth.length;
  const std::uint32_t count = wire::packets_in_message(length, settings.mtu);
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::uint32_t payload = std::min(settings.mtu, length - i * settings.mtu);
    reply(packet(kReadResponses.at(i == 0, i + 1 == count), request.sequence + i, payload), settings.spacing);
  }
}

void QueuePair::acknowledge(std::uint64_t sequence, std::uint8_t syndrome) {
  Transit ack = packet(wire::op::kAck, sequence, 0);
  ack.spec.headers.aeth.syndrome = syndrome;
  reply(ack, 0);
}

// Replies leave in the order in which they were made.
void QueuePair::reply(const Transit& response, Nanos duration) {
  const Nanos leaves = std::max(reply_at_, network_.now() + settings.reply_delay);
  reply_at_ = leaves + duration;
  later(leaves - network_.now(), [response](QueuePair& self) { self.transmit(response); });
}

void QueuePair::send_cnp() {
  if (network_.now() < cnp_at_) return;
  cnp_at_ = network_.now() + kCnpInterval;
  Transit cnp = packet(wire::kRoceCnp, 0, 0);
  cnp.spec = wire::cnp_for(cnp.spec.route, cnp.spec.headers.bth.dest_qp);
  cnp.spec.route.traffic_class = kCnpClass;
  later(kMicrosecond, [cnp](QueuePair& self) { self.transmit(cnp); });
}

}  // namespace rocesniff::traffic::model
