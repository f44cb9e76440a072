#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "rocesniff/base/fd.h"

// The two protocols, with no knowledge of what is served. Each server has a thread of its own, on which it calls the
// handler. A handler must not block: it may pass `reply` to another thread, which calls it once.
namespace rocesniff::serve {

class Listener;
class TlsContext;

struct HttpRequest {
  std::string target;  // Path and query.
  std::string host;    // The Host header; empty if there is none.
};

struct HttpResponse {
  unsigned status = 200;
  const char* content_type = "text/plain; charset=utf-8";
  std::shared_ptr<const std::string> body;  // Shared, so that many slow readers cost one copy.
};

using HttpReply = std::function<void(HttpResponse)>;
using HttpHandler = std::function<void(const HttpRequest&, HttpReply)>;
// What new connections use; null for plain HTTP.
using CurrentTls = std::function<std::shared_ptr<const TlsContext>()>;
using LineReply = std::function<void(std::string)>;
using LineHandler = std::function<void(std::string_view, LineReply)>;

class SocketServer {
 public:
  // GET and HEAD; everything else is refused.
  static SocketServer http(Fd listening, HttpHandler handler, CurrentTls tls);
  // A line in, a line out. A request that is too long gets `refusal`.
  static SocketServer lines(Fd listening, LineHandler handler, std::string refusal);

  // No handler is called after this. Every `reply` must be gone before the server is destroyed.
  void stop();

 private:
  explicit SocketServer(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {}

  std::shared_ptr<Listener> listener_;
};

}  // namespace rocesniff::serve
