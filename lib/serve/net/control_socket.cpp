#include "rocesniff/serve/net/control_socket.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <optional>

#include "rocesniff/base/error.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/serve/net/unix_socket.h"

namespace rocesniff::serve {
namespace {

// Who listens at `path`, if anybody may.
std::optional<std::string> listener_at(const std::string& path) {
  const Fd probe = connect_unix(path, kSecond);
  if (!probe && (errno == EACCES || errno == EAGAIN)) return "another process";
  if (!probe) return std::nullopt;
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(probe.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return fmt::format("another rocesniffd (PID {})", peer.pid);
}

}  // namespace

ControlSocket::ControlSocket(const std::string& chosen) {
  if (chosen == "off") return;
  if (!chosen.empty()) {
    listen_at(chosen);
    return;
  }
  try {
    listen_at_default();
  } catch (const Error& error) {
    log::warn("{} Until then, rocesniff cannot reach this daemon.", error.what());
  }
}

ControlSocket::~ControlSocket() {
  // The name may be another daemon's by now.
  struct stat status {};
  if (!path_.empty() && lstat(path_.c_str(), &status) == 0 && status.st_ino == inode_) unlink(path_.c_str());
}

void ControlSocket::listen_at_default() {
  const std::string folder = default_control_folder();
  if (mkdir(folder.c_str(), 0750) != 0 && errno != EEXIST) {
    throw Error(
        fmt::format("{}: cannot make this folder: {}. Name a socket with --control.", folder, errno_text(errno)));
  }
  if (geteuid() != 0 && !is_private_folder(folder)) {
    throw Error(fmt::format("{}: other users can write to this folder. Name a socket with --control.", folder));
  }
  const std::string usual = folder + "/" + kControlName;
  const std::optional<std::string> holder = listener_at(usual);
  listen_at(holder ? fmt::format("{}/control-{}.sock", folder, getpid()) : usual);
  if (holder) log::warn("{} belongs to {}; reach this one with --control {}", usual, *holder, shell_quoted(path_));
}

void ControlSocket::listen_at(const std::string& path) {
  const auto refusal = [&path](const std::string& why) {
    return Error(fmt::format("{}: cannot make the control socket: {}. Name another with --control.", path, why));
  };
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) {
    if (!S_ISSOCK(status.st_mode)) throw refusal("something that is not a socket has this name");
    if (const auto holder = listener_at(path)) throw refusal("it is already in use by " + *holder);
    unlink(path.c_str());
  }
  std::error_code bind_will_tell;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), bind_will_tell);

  const UnixAddress address(path);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // Nobody can connect before listen(), so the mode is in place in time.
  if (!socket || bind(socket.get(), address.get(), UnixAddress::size()) != 0 || chmod(path.c_str(), 0660) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0 || lstat(path.c_str(), &status) != 0) {
    throw refusal(errno_text(errno));
  }
  path_ = path;
  inode_ = status.st_ino;
  listening_ = std::move(socket);
}

}  // namespace rocesniff::serve
