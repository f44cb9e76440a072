#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "rocesniff/base/fd.h"
#include "rocesniff/serve/net/asio.h"

// What HTTP and the control socket share. Only their two source files include this.
namespace rocesniff::serve {

namespace asio = boost::asio;
using StreamSocket = asio::generic::stream_protocol::socket;
using AsioError = boost::system::error_code;

inline constexpr std::chrono::seconds kRequestTimeout{10};
inline constexpr std::chrono::seconds kResponseTimeout{15};

// One client. It lives while an operation on it is pending. Owned by the listener's thread.
class Session : public std::enable_shared_from_this<Session> {
 public:
  explicit Session(StreamSocket socket);
  virtual ~Session() = default;

  virtual void read_request() = 0;
  void close();

 protected:
  // The client has this long to do its part.
  void wait_for_client(std::chrono::seconds limit);
  // The next move is ours, so there is no deadline.
  void wait_for_daemon();
  // Throws away what the client still sends: closing on unread bytes would reset the connection and lose the response.
  void finish();

  template <typename Derived>
  std::shared_ptr<Derived> self() {
    return std::static_pointer_cast<Derived>(shared_from_this());
  }

  StreamSocket socket_;

 private:
  friend class Listener;
  void discard_input();

  asio::steady_timer deadline_;
  std::chrono::steady_clock::time_point waiting_since_;
  std::string peer_;
  std::array<char, 1024> discarded_{};
  std::size_t discarded_bytes_ = 0;
};

// Accepts clients and runs their sessions on a thread of its own. It never turns a new client away: at the limit it
// drops the longest-waiting client of the address that has the most, so idle or slow ones cannot lock a scraper out.
class Listener {
 public:
  using MakeSession = std::function<std::shared_ptr<Session>(StreamSocket)>;

  Listener(Fd listening, const char* thread_name, std::size_t max_clients, MakeSession make_session);
  ~Listener();

  // Ends the thread. Work that is posted later is dropped.
  void stop();

 private:
  void run();
  void accept();
  void admit(StreamSocket socket);
  void drop_one_client();

  std::size_t max_clients_;
  MakeSession make_session_;
  asio::io_context context_{1};
  asio::basic_socket_acceptor<asio::generic::stream_protocol> acceptor_{context_};
  asio::steady_timer retry_{context_};
  std::vector<std::weak_ptr<Session>> sessions_;
  std::thread thread_;
};

}  // namespace rocesniff::serve
