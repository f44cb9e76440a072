#pragma once

#include <memory>
#include <optional>
#include <string>

#include "rocesniff/serve/net/tls.h"

namespace rocesniff::pipeline {
class Controller;
}

namespace rocesniff::serve {

struct ServerOptions {
  std::string listen = "127.0.0.1:9791";  // ADDR:PORT, [ADDR]:PORT, :PORT for every address, or "off".
  std::optional<bool> page;               // The page and /api/. Unset: on for a loopback address only.
  bool metric_names = true;               // Whether the metrics name processes, jobs and pods.
  std::string control;                    // The control socket's path, or "off". Empty: the default.
  std::shared_ptr<const TlsContext> tls;  // Null for plain HTTP.
};

// Throws UsageError unless `listen` is well formed. Binds nothing.
void check_listen_address(const std::string& listen);

// HTTP and the control socket, on threads of their own. It calls the controller from those threads until it is
// destroyed, so the controller must outlive it.
class Server {
 public:
  // Binds both and starts to serve. Throws Error.
  Server(const ServerOptions& options, pipeline::Controller& controller);
  ~Server();

  // "http://127.0.0.1:9791", with the port that was really bound; empty when HTTP is off.
  const std::string& url() const;
  // Empty when there is no control socket.
  const std::string& control_path() const;
  bool serves_page() const;
  // Applies `page`, `metric_names` and `tls`. Throws UsageError, and changes nothing, if that would turn HTTPS on or
  // off.
  void reconfigure(const ServerOptions& options);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rocesniff::serve
