#include "rocesniff/serve/client.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "rocesniff/report/json.h"
#include "rocesniff/serve/net/unix_socket.h"

namespace rocesniff::serve {
namespace {

// One request and its answer.
class ControlCall {
 public:
  ControlCall(const std::string& chosen, Nanos timeout) : timeout_(timeout) {
    const std::vector<std::string> paths = chosen.empty() ? default_control_paths() : std::vector{chosen};
    for (const std::string& path : paths) {
      path_ = path;
      socket_ = connect_unix(path, timeout);
      if (socket_) return;
      if (errno != ENOENT && errno != ECONNREFUSED) fail(errno);
    }
    throw NoDaemon(
        fmt::format("no rocesniffd is listening on {}. Start it, or name its socket with --control.", paths.front()));
  }

  void send(std::string_view line) {
    while (!line.empty()) {
      const ssize_t sent = ::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) fail(errno);
      if (sent > 0) line.remove_prefix(static_cast<std::size_t>(sent));
    }
  }

  nlohmann::json receive() {
    std::string line;
    std::array<char, 1 << 16> chunk{};
    while (!line.ends_with('\n')) {
      const ssize_t size = recv(socket_.get(), chunk.data(), chunk.size(), 0);
      if (size == 0) fail(ECONNRESET);
      if (size < 0 && errno != EINTR) fail(errno);
      if (size > 0) line.append(chunk.data(), static_cast<std::size_t>(size));
    }
    nlohmann::json answer = nlohmann::json::parse(line, nullptr, false);
    if (!answer.is_object() || !(answer.contains("result") || answer["error"].is_string())) {
      throw Error(fmt::format("{}: what answers there is not rocesniffd. Check --control.", path_));
    }
    return answer;
  }

 private:
  [[noreturn]] void fail(int error) const {
    switch (error) {
      case EACCES:
      case EPERM:
        throw Error(fmt::format("{}: permission denied. Use sudo, or join the group that owns this socket.", path_));
      case EAGAIN:
        throw Error(fmt::format("{}: the daemon did not answer within {}.", path_, format_duration(timeout_)));
      case EPIPE:
      case ECONNRESET: throw NoDaemon(fmt::format("{}: the daemon went away before it answered.", path_));
      default: throw Error(fmt::format("{}: cannot reach the daemon: {}.", path_, errno_text(error)));
    }
  }

  Nanos timeout_;
  std::string path_;
  Fd socket_;
};

}  // namespace

void add_control_flag(cli::Command command, std::string& path) {
  command.text("--control", "PATH", path, "The daemon's control socket")
      .shown_default(fmt::format("your own daemon's, or {}/{}", kServiceFolder, kControlName));
}

nlohmann::json ask_daemon(const std::string& path, const nlohmann::json& request, Nanos timeout) {
  ControlCall call(path, timeout);
  call.send(report::dump(request) + '\n');
  nlohmann::json answer = call.receive();
  if (answer.contains("result")) return std::move(answer["result"]);
  if (answer["usage"] == true) throw UsageError(answer["error"].get<std::string>());
  throw Error(answer["error"].get<std::string>());
}

}  // namespace rocesniff::serve
