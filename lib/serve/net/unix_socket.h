#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>
#include <vector>

#include "rocesniff/base/fd.h"
#include "rocesniff/base/time.h"

// Where control sockets are, and how to reach them.
namespace rocesniff::serve {

inline constexpr const char* kServiceFolder = "/run/rocesniffd";
inline constexpr const char* kControlName = "control.sock";

// Where a daemon run by this user puts its socket.
std::string default_control_folder();
// Whether nobody but this user and root can have put something there.
bool is_private_folder(const std::string& folder);
// The sockets that a client tries in turn: this user's own, the service's, then those of further daemons.
std::vector<std::string> default_control_paths();

// The address of a Unix socket whose path has any length. The kernel takes 107 bytes, so a longer path is reached
// through a descriptor of its folder, which this keeps open. Throws Error if the file's own name is too long.
class UnixAddress {
 public:
  explicit UnixAddress(const std::string& path);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  static constexpr socklen_t size() { return sizeof(sockaddr_un); }

 private:
  Fd folder_;
  sockaddr_un address_{};
};

// A blocking socket whose every call gives up after `timeout`. Not valid, with errno set, on failure.
Fd connect_unix(const std::string& path, Nanos timeout);

}  // namespace rocesniff::serve
