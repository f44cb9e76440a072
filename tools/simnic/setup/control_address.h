#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>

#include "rocesniff/base/fd.h"

namespace rocesniff::simnic {

inline constexpr const char* kScratchVariable = "SIMNIC_DIR";
// A reply that starts with this is a message, not statistics.
inline constexpr std::string_view kRefusal = "error: ";

// Where the card of a scratch folder takes faults.
class ControlAddress {
 public:
  explicit ControlAddress(const std::string& scratch) {
    (scratch + "/ctl").copy(address_.sun_path, sizeof address_.sun_path - 1);
  }

  // Empty if no card listens.
  Fd connect() const {
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return ::connect(socket.get(), generic(), sizeof address_) == 0 ? std::move(socket) : Fd();
  }

  // Empty if another process's card listens already.
  Fd listen() const {
    if (connect()) return {};
    ::unlink(address_.sun_path);
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const bool ready = ::bind(socket.get(), generic(), sizeof address_) == 0 && ::listen(socket.get(), SOMAXCONN) == 0;
    return ready ? std::move(socket) : Fd();
  }

 private:
  const sockaddr* generic() const { return reinterpret_cast<const sockaddr*>(&address_); }

  sockaddr_un address_{AF_UNIX, {}};
};

}  // namespace rocesniff::simnic
