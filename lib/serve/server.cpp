#include "rocesniff/serve/server.h"

#include "rocesniff/base/error.h"
#include "rocesniff/base/latest.h"
#include "rocesniff/serve/control_protocol.h"
#include "rocesniff/serve/http_routes.h"
#include "rocesniff/serve/net/control_socket.h"
#include "rocesniff/serve/net/tcp_socket.h"

namespace rocesniff::serve {

struct Server::Parts {
  Parts(const ServerOptions& options, pipeline::Controller& controller, TcpSocket tcp)
      : url(tcp.fd ? (options.tls ? "https://" : "http://") + tcp.address : ""),
        https(options.tls != nullptr),
        control_socket(options.control),
        history(controller),
        routes(controller, history, tcp.loopback),
        control_api(controller, history, Api::Access::kControl) {
    routes.set_page(options.page);
    routes.set_metric_names(options.metric_names);
    set_tls(options.tls);
    if (tcp.fd) {
      http = SocketServer::http(
          std::move(tcp.fd),
          [this](const HttpRequest& request, const HttpReply& reply) { routes.handle(request, reply); },
          [this] {
            tls.refresh();
            return tls.current();
          });
    }
    if (!control_socket.path().empty()) {
      control = SocketServer::lines(
          control_socket.take_listening(),
          [this](std::string_view line, const LineReply& reply) { handle_control_line(control_api, line, reply); },
          control_line_of({Answer::Outcome::kWrongUsage, "the request is too long."}));
    }
  }

  // The servers stop calling their handlers first, and go last, since replies that are on their way refer to them.
  ~Parts() {
    if (http) http->stop();
    if (control) control->stop();
  }

  void set_tls(std::shared_ptr<const TlsContext> context) {
    tls.draft() = std::move(context);
    tls.publish();
  }

  std::string url;
  bool https;
  Latest<std::shared_ptr<const TlsContext>> tls;  // From the owner's thread to the HTTP thread.
  ControlSocket control_socket;
  std::optional<SocketServer> http;
  std::optional<SocketServer> control;
  History history;
  HttpRoutes routes;
  Api control_api;
};

void check_listen_address(const std::string& listen) { parse_listen_address(listen); }

Server::Server(const ServerOptions& options, pipeline::Controller& controller) {
  const std::optional<ListenAddress> address = parse_listen_address(options.listen);
  parts_ = std::make_unique<Parts>(options, controller, address ? listen_tcp(*address) : TcpSocket{});
}

Server::~Server() = default;

const std::string& Server::url() const { return parts_->url; }
const std::string& Server::control_path() const { return parts_->control_socket.path(); }
bool Server::serves_page() const { return parts_->http && parts_->routes.page(); }

void Server::reconfigure(const ServerOptions& options) {
  if ((options.tls != nullptr) != parts_->https) throw UsageError("only a restart turns HTTPS on or off");
  parts_->set_tls(options.tls);
  parts_->routes.set_page(options.page);
  parts_->routes.set_metric_names(options.metric_names);
}

}  // namespace rocesniff::serve
