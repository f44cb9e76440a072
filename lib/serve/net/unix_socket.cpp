#include "rocesniff/serve/net/unix_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

std::string environment_value(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

// A daemon that finds the default name taken uses control-PID.sock.
void add_further_sockets(const std::string& folder, std::vector<std::string>& paths) {
  std::error_code unreadable;
  const std::size_t first = paths.size();
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("control-") && name.ends_with(".sock")) paths.push_back(entry.path());
  }
  std::sort(paths.begin() + static_cast<std::ptrdiff_t>(first), paths.end());
}

}  // namespace

std::string default_control_folder() {
  const std::string from_systemd = environment_value("RUNTIME_DIRECTORY");
  if (!from_systemd.empty()) return std::string(split(from_systemd, ':').front());
  if (geteuid() == 0) return kServiceFolder;
  const std::string session = environment_value("XDG_RUNTIME_DIR");
  if (!session.empty() && is_private_folder(session)) return session + "/rocesniffd";
  return fmt::format("/tmp/rocesniffd-{}", geteuid());
}

bool is_private_folder(const std::string& folder) {
  struct stat status {};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::vector<std::string> default_control_paths() {
  std::vector<std::string> folders;
  const std::string own = default_control_folder();
  if (own != kServiceFolder && is_private_folder(own)) folders.push_back(own);
  folders.emplace_back(kServiceFolder);

  std::vector<std::string> paths;
  paths.reserve(folders.size());
  for (const std::string& folder : folders) paths.push_back(folder + "/" + kControlName);
  for (const std::string& folder : folders) add_further_sockets(folder, paths);
  return paths;
}

UnixAddress::UnixAddress(const std::string& path) {
  std::string name = path;
  const std::size_t slash = path.rfind('/');
  if (name.size() >= sizeof address_.sun_path && slash != std::string::npos) {
    folder_.reset(open(path.substr(0, slash + 1).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    // If the folder cannot be opened, neither can this name, and the caller reports that.
    name = fmt::format("/proc/self/fd/{}{}", folder_.get(), path.substr(slash));
  }
  if (name.size() >= sizeof address_.sun_path) {
    throw Error(fmt::format("{}: this name is too long for a socket. Keep its last part under 80 bytes.", path));
  }
  address_.sun_family = AF_UNIX;
  name.copy(address_.sun_path, name.size());
}

Fd connect_unix(const std::string& path, Nanos timeout) {
  int error = 0;
  {
    const UnixAddress address(path);
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval limit{.tv_sec = timeout / kSecond, .tv_usec = timeout % kSecond / kMicrosecond};
    if (socket && setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
        setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0 &&
        connect(socket.get(), address.get(), UnixAddress::size()) == 0) {
      return socket;
    }
    error = errno;
  }
  errno = error;
  return {};
}

}  // namespace rocesniff::serve
