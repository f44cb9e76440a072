#include "rocesniff/serve/net/listener.h"
#include "rocesniff/serve/net/servers.h"

namespace rocesniff::serve {
namespace {

constexpr std::size_t kMostLineClients = 64;
constexpr std::size_t kLongestLine = std::size_t{64} * 1024;

class LineSession final : public Session {
 public:
  LineSession(StreamSocket socket, const LineHandler& handler, const std::string& refusal)
      : Session(std::move(socket)), handler_(handler), refusal_(refusal) {}

  void read_request() override {
    wait_for_client(kRequestTimeout);
    asio::async_read_until(socket_, asio::dynamic_buffer(input_, kLongestLine), '\n',
                           [me = self<LineSession>()](AsioError error, std::size_t size) { me->handle(error, size); });
  }

 private:
  void handle(AsioError error, std::size_t size) {
    if (error == asio::error::not_found) respond(refusal_, false);
    if (error) return;
    const std::string line = input_.substr(0, size - 1);
    input_.erase(0, size);
    wait_for_daemon();
    handler_(line, [me = self<LineSession>(), executor = socket_.get_executor()](std::string answer) mutable {
      asio::post(executor, [session = std::move(me), text = std::move(answer)]() mutable {
        session->respond(std::move(text), true);
      });
    });
  }

  void respond(std::string answer, bool more) {
    output_ = std::move(answer) + '\n';
    wait_for_client(kResponseTimeout);
    asio::async_write(socket_, asio::buffer(output_), [me = self<LineSession>(), more](AsioError error, std::size_t) {
      me->output_ = std::string();
      if (!error) more ? me->read_request() : me->finish();
    });
  }

  const LineHandler& handler_;
  const std::string& refusal_;
  std::string input_;
  std::string output_;
};

}  // namespace

SocketServer SocketServer::lines(Fd listening, LineHandler handler, std::string refusal) {
  auto make_session = [handle = std::move(handler), refuse = std::move(refusal)](StreamSocket socket) {
    return std::make_shared<LineSession>(std::move(socket), handle, refuse);
  };
  return SocketServer(std::make_shared<Listener>(std::move(listening), "control", kMostLineClients, make_session));
}

}  // namespace rocesniff::serve
