#include "rocesniff/serve/net/listener.h"  // First, since it prepares for Asio.

#include <array>
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <optional>
#include <sstream>

#include "rocesniff/serve/net/servers.h"
#include "rocesniff/serve/net/tls.h"

namespace rocesniff::serve {
namespace {

namespace http = boost::beast::http;

constexpr std::size_t kMostHttpClients = 128;
constexpr std::uint32_t kLongestHeader = 16 * 1024;
// The page loads its own files and asks its own API, and nothing else can run in it or frame it.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'";

class HttpSession final : public Session {
 public:
  HttpSession(StreamSocket socket, const HttpHandler& handler, const CurrentTls& current_tls)
      : Session(std::move(socket)), handler_(handler), current_tls_(current_tls), tls_(current_tls()) {}

  void read_request() override {
    wait_for_client(kRequestTimeout);
    if (tls_ && !tls_stream_) return shake_hands();
    parser_.emplace().header_limit(kLongestHeader);
    const Completion done = [me = self<HttpSession>()](AsioError error, std::size_t) { me->handle(error); };
    with_stream([&](auto& stream) { http::async_read_header(stream, input_, *parser_, done); });
  }

 private:
  using Completion = std::function<void(AsioError, std::size_t)>;

  template <typename Use>
  void with_stream(Use use) {
    tls_stream_ ? use(*tls_stream_) : use(socket_);
  }

  void shake_hands() {
    SSL_CTX_up_ref(tls_->handle());  // Asio's context takes over one reference.
    asio::ssl::context context(tls_->handle());
    tls_stream_.emplace(socket_, context);
    tls_stream_->async_handshake(asio::ssl::stream_base::server, [me = self<HttpSession>()](AsioError error) {
      error ? me->finish() : me->read_request();
    });
  }

  void hang_up() {
    if (!tls_stream_) return finish();
    wait_for_client(std::chrono::seconds{1});
    tls_stream_->async_shutdown([me = self<HttpSession>()](AsioError) { me->finish(); });
  }

  void handle(AsioError error) {
    const auto& request = parser_->get();
    // After a reload the client must connect again, since its certificate may no longer be trusted.
    keep_alive_ = !error && parser_->is_done() && request.keep_alive() && tls_ == current_tls_();
    if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      return refuse(431, "The request's headers are too long.\n");
    }
    if (error == http::error::body_limit) return refuse(413, "Requests take no body.\n");
    if (error == http::error::end_of_stream || error == http::error::partial_message) return;
    if (error.category() == make_error_code(http::error::bad_method).category()) {
      return refuse(400, "That is not an HTTP request.\n");
    }
    if (error) return;
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      return refuse(405, "HTTP is read-only: use GET.\n");
    }
    wait_for_daemon();
    handler_({.target = std::string(request.target()), .host = std::string(request[http::field::host])},
             [me = self<HttpSession>(), executor = socket_.get_executor()](HttpResponse response) mutable {
               asio::post(executor,
                          [session = std::move(me), answer = std::move(response)] { session->respond(answer); });
             });
  }

  void refuse(unsigned status, const char* why) {
    respond({.status = status, .body = std::make_shared<std::string>(why)});
  }

  std::string header_of(const HttpResponse& response) const {
    http::response<http::empty_body> message;
    message.version(parser_->get().version() == 10 ? 10 : 11);
    message.result(response.status);
    message.keep_alive(keep_alive_);
    message.content_length(response.body->size());
    message.set(http::field::server, "rocesniffd");
    message.set(http::field::content_type, response.content_type);
    message.set(http::field::cache_control, "no-store");
    message.set("Content-Security-Policy", kContentPolicy);
    message.set("X-Content-Type-Options", "nosniff");
    if (response.status == 405) message.set(http::field::allow, "GET, HEAD");
    std::ostringstream text;
    text << message.base();
    return text.str();
  }

  void respond(const HttpResponse& response) {
    header_ = header_of(response);
    const std::size_t body_size = parser_->get().method() == http::verb::head ? 0 : response.body->size();
    const std::array<asio::const_buffer, 2> parts{asio::buffer(header_), asio::buffer(*response.body, body_size)};
    wait_for_client(kResponseTimeout);
    const Completion done = [me = self<HttpSession>(), body = response.body](AsioError error, std::size_t) {
      if (!error) me->keep_alive_ ? me->read_request() : me->hang_up();
    };
    with_stream([&](auto& stream) { asio::async_write(stream, parts, done); });
  }

  const HttpHandler& handler_;
  const CurrentTls& current_tls_;
  std::shared_ptr<const TlsContext> tls_;
  std::optional<asio::ssl::stream<StreamSocket&>> tls_stream_;
  boost::beast::flat_buffer input_{std::size_t{2} * kLongestHeader};
  std::optional<http::request_parser<http::empty_body>> parser_;
  std::string header_;
  bool keep_alive_ = false;
};

}  // namespace

SocketServer SocketServer::http(Fd listening, HttpHandler handler, CurrentTls tls) {
  auto make_session = [handle = std::move(handler), current_tls = std::move(tls)](StreamSocket socket) {
    return std::make_shared<HttpSession>(std::move(socket), handle, current_tls);
  };
  return SocketServer(std::make_shared<Listener>(std::move(listening), "http", kMostHttpClients, make_session));
}

}  // namespace rocesniff::serve
