#pragma once

#include <sys/types.h>

#include <string>

#include "rocesniff/base/fd.h"

namespace rocesniff::serve {

// The control socket's file, which only its owner, its group and root can open. It is removed on destruction.
class ControlSocket {
 public:
  // Replaces the socket of a daemon that has died. If `chosen` cannot be had, throws Error. If it is empty and the
  // default cannot be had, warns, and takes another name or none.
  explicit ControlSocket(const std::string& chosen);
  ControlSocket(const ControlSocket&) = delete;
  ControlSocket& operator=(const ControlSocket&) = delete;
  ~ControlSocket();

  // Empty if there is no socket.
  const std::string& path() const { return path_; }
  Fd take_listening() { return std::move(listening_); }

 private:
  void listen_at(const std::string& path);
  void listen_at_default();

  std::string path_;
  ino_t inode_ = 0;
  Fd listening_;
};

}  // namespace rocesniff::serve
