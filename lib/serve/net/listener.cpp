#include "rocesniff/serve/net/listener.h"

#include <netinet/in.h>
#include <pthread.h>

#include <algorithm>
#include <map>

#include "rocesniff/base/cpu_time.h"
#include "rocesniff/base/log.h"
#include "rocesniff/serve/net/servers.h"

namespace rocesniff::serve {
namespace {

constexpr std::size_t kMostDiscardedBytes = 1 << 20;

// The bytes of an IP address, without the port. Empty for a Unix socket.
std::string peer_address(const StreamSocket& socket) {
  AsioError gone;
  const auto endpoint = socket.remote_endpoint(gone);
  const auto* bytes = reinterpret_cast<const char*>(endpoint.data());
  if (gone) return {};
  switch (endpoint.data()->sa_family) {
    case AF_INET: return {bytes + offsetof(sockaddr_in, sin_addr), sizeof(in_addr)};
    case AF_INET6: return {bytes + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
    default: return {};
  }
}

asio::generic::stream_protocol protocol_of(const Fd& socket) {
  int family = AF_UNSPEC;
  socklen_t size = sizeof family;
  getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size);
  return {family, 0};
}

}  // namespace

Session::Session(StreamSocket socket)
    : socket_(std::move(socket)), deadline_(socket_.get_executor()), peer_(peer_address(socket_)) {}

void Session::close() {
  AsioError ignored;
  socket_.close(ignored);
}

void Session::wait_for_client(std::chrono::seconds limit) {
  waiting_since_ = std::chrono::steady_clock::now();
  deadline_.expires_after(limit);
  deadline_.async_wait([weak = weak_from_this()](AsioError cancelled) {
    const std::shared_ptr<Session> session = weak.lock();
    if (!cancelled && session && session->deadline_.expiry() <= std::chrono::steady_clock::now()) session->close();
  });
}

void Session::wait_for_daemon() {
  waiting_since_ = std::chrono::steady_clock::time_point::max();
  deadline_.expires_at(waiting_since_);
}

void Session::finish() {
  AsioError ignored;
  socket_.shutdown(StreamSocket::shutdown_send, ignored);
  wait_for_client(std::chrono::seconds{1});
  discard_input();
}

void Session::discard_input() {
  socket_.async_read_some(asio::buffer(discarded_), [session = shared_from_this()](AsioError error, std::size_t size) {
    session->discarded_bytes_ += size;
    if (!error && session->discarded_bytes_ < kMostDiscardedBytes) session->discard_input();
  });
}

Listener::Listener(Fd listening, const char* thread_name, std::size_t max_clients, MakeSession make_session)
    : max_clients_(max_clients), make_session_(std::move(make_session)) {
  const auto protocol = protocol_of(listening);
  acceptor_.assign(protocol, listening.release());
  accept();
  thread_ = std::thread([this] {
    const ClientThread not_charged_to_capture;
    run();
  });
  pthread_setname_np(thread_.native_handle(), thread_name);
}

Listener::~Listener() { stop(); }

void Listener::stop() {
  context_.stop();
  if (thread_.joinable()) thread_.join();
}

void Listener::run() {
  while (!context_.stopped()) {
    try {
      context_.run();
    } catch (const std::exception& error) {
      log::warn("dropped a client: {}", error.what());
    }
  }
}

void Listener::accept() {
  acceptor_.async_accept([this](AsioError error, StreamSocket socket) {
    if (!error) {
      accept();
      admit(std::move(socket));
      return;
    }
    // Out of descriptors or memory. Trying again at once would spin.
    drop_one_client();
    retry_.expires_after(std::chrono::milliseconds{10});
    retry_.async_wait([this](AsioError) { accept(); });
  });
}

void Listener::admit(StreamSocket socket) {
  std::erase_if(sessions_, [](const std::weak_ptr<Session>& weak) {
    const std::shared_ptr<Session> session = weak.lock();
    return !session || !session->socket_.is_open();
  });
  if (sessions_.size() >= max_clients_) drop_one_client();
  const std::shared_ptr<Session> session = make_session_(std::move(socket));
  sessions_.push_back(session);
  session->read_request();
}

void Listener::drop_one_client() {
  std::vector<std::shared_ptr<Session>> open;
  std::map<std::string_view, int> clients_of;
  for (const std::weak_ptr<Session>& weak : sessions_) {
    std::shared_ptr<Session> session = weak.lock();
    if (!session || !session->socket_.is_open()) continue;
    ++clients_of[session->peer_];
    open.push_back(std::move(session));
  }
  const auto first = std::min_element(open.begin(), open.end(), [&clients_of](const auto& a, const auto& b) {
    return std::pair(-clients_of[a->peer_], a->waiting_since_) < std::pair(-clients_of[b->peer_], b->waiting_since_);
  });
  if (first != open.end()) (*first)->close();
}

void SocketServer::stop() { listener_->stop(); }

}  // namespace rocesniff::serve
