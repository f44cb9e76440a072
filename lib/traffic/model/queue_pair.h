#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "rocesniff/traffic/model/network.h"

namespace rocesniff::traffic::model {

enum class Verb { kWrite, kSend, kRead };

// One end of an RC connection: a requester, and a responder. Pending events keep it alive.
class QueuePair : public std::enable_shared_from_this<QueuePair> {
 public:
  struct Settings {
    std::uint8_t host = 0;
    std::uint32_t number = 0;
    std::uint32_t first_psn = 0;
    std::uint32_t mtu = 1024;
    std::uint16_t udp_port = 0;
    std::uint8_t traffic_class = kLosslessClass;
    Nanos spacing = 2 * kMicrosecond;  // Between packets, at full rate.
    Nanos timeout = wire::ib_timeout(14);
    Nanos reply_delay = 500;
    bool sends_cnps = true;
    bool sends_cnps_on_loss = false;
    bool takes_any_order = false;                   // As with adaptive routing: a hole draws no NAK.
    bool selective_repeat = false;                  // Each hole draws a NAK, and only that packet is resent.
    Nanos receives_posted_at = 0;                   // SENDs before this draw RNR NAKs.
    std::optional<std::uint64_t> refused_sequence;  // This request draws a remote access error.
  };

  QueuePair(Network& network, int connection) : network_(network), connection_(connection) {}

  void join(const std::shared_ptr<QueuePair>& peer) { peer_ = peer; }
  // With no `remote` memory, a READ or WRITE makes some up.
  void post(Verb verb, std::uint32_t length, std::optional<wire::Reth> remote = {});
  void send(std::vector<std::uint8_t> content);
  // As when its process is killed: it neither sends nor answers any more.
  void destroy() { dead_ = true; }
  std::uint64_t timeouts() const { return timeouts_; }

  Settings settings;
  // Told of each SEND with content, once it has arrived whole.
  std::function<void(QueuePair& receiver, wire::Bytes content)> on_receive;

 private:
  struct Message {
    Verb verb;
    std::uint32_t length;
    std::uint64_t first;  // Sequence numbers.
    std::uint64_t end;
    std::optional<wire::Reth> remote;
    std::shared_ptr<const std::vector<std::uint8_t>> content;
  };

  // Requester.
  void wake();
  void send_request();
  Transit request_at(const Message& message, std::uint64_t sequence) const;
  void take_response(const Transit& response);
  bool acknowledge_before(std::uint64_t sequence);
  void note_progress(std::uint64_t sequence);
  void go_back(Nanos pause = 0);
  void repeat_oldest();
  void restart_timer();
  void time_out();

  // Responder.
  void take_request(const Transit& request);
  void ask_for_missing();
  void execute(const Transit& request);
  void answer_read(const Transit& request);
  void acknowledge(std::uint64_t sequence, std::uint8_t syndrome);
  void reply(const Transit& response, Nanos duration);
  void send_cnp();

  Transit packet(std::uint8_t opcode, std::uint64_t sequence, std::uint32_t payload) const;
  void transmit(const Transit& transit);
  void receive(const Transit& transit, bool marked);
  void later(Nanos delay, std::function<void(QueuePair&)> action);

  Network& network_;
  int connection_;
  std::weak_ptr<QueuePair> peer_;
  bool dead_ = false;

  std::deque<Message> messages_;  // Not yet acknowledged whole.
  std::uint64_t posted_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t highest_ = 0;
  bool sending_ = false;
  bool went_back_ = false;  // Since the last progress.
  Nanos send_at_ = 0;
  double slowdown_ = 1;
  std::uint64_t timer_serial_ = 0;
  int retries_ = 0;
  std::uint64_t timeouts_ = 0;

  std::uint64_t expected_ = 0;
  std::uint32_t completed_ = 0;
  bool nak_sent_ = false;
  std::map<std::uint64_t, Transit> early_;
  Nanos reply_at_ = 0;
  Nanos cnp_at_ = 0;
};

}  // namespace rocesniff::traffic::model
