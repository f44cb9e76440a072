// The calls on files by which a program reaches a card. Those about anything else go on to the C library.
#include <fcntl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdarg>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

// libibverbs wants its node to be a character device, with the number that netlink gave.
constexpr const char* kStandInNode = "/dev/null";

int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace

// Some have names of their own here, since fortified headers define them inline.
SIMNIC_EXPORT int simnic_open(const char* path, int flags, ...) __asm__("open");
SIMNIC_EXPORT ssize_t simnic_read(int fd, void* data, std::size_t size) __asm__("read");
SIMNIC_EXPORT int simnic_stat(const char* path, struct stat* status) __asm__("stat");
// What programs built for a glibc before 2.33 call instead.
SIMNIC_EXPORT int simnic_versioned_stat(int version, const char* path, struct stat* status) __asm__("__xstat");

int simnic_open(const char* path, int flags, ...) {
  static auto* const real = next_definition<int(const char*, int, ...)>("open");
  std::va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (const int error = refresh_counter_file(path)) return fail_with(error);
  Device* device = device_at(path);
  const int fd = real(device != nullptr ? kStandInNode : path, flags, mode);
  const int error = device != nullptr && fd >= 0 ? open_context(*device, fd) : 0;
  if (error == 0) return fd;
  ::close(fd);
  return fail_with(error);
}

int simnic_stat(const char* path, struct stat* status) {
  return ::fstatat(AT_FDCWD, device_at(path) != nullptr ? kStandInNode : path, status, 0);
}

int simnic_versioned_stat(int /*version*/, const char* path, struct stat* status) { return simnic_stat(path, status); }

ssize_t simnic_read(int fd, void* data, std::size_t size) {
  static auto* const real = next_definition<ssize_t(int, void*, std::size_t)>("read");
  const Context* context = context_of(fd);
  if (context == nullptr) return real(fd, data, size);
  if (fd != context->async_events.reader()) {
    context->device.wait_while_stuck();
    // libpcap notices a signal only if it interrupts this wait, or a frame follows. None follows the one of --then.
    if (Host::get().end_was_signalled() && (::fcntl(fd, F_GETFL) & O_NONBLOCK) == 0) return fail_with(EINTR);
  }
  const ssize_t got = real(fd, data, size);
  return got <= 0 && context->health == Context::Health::kUnplugged ? fail_with(EIO) : got;
}

SIMNIC_EXPORT int close(int fd) {
  static auto* const real = next_definition<int(int)>("close");
  if (Context* context = context_of(fd)) release_descriptor(*context, fd);
  return real(fd);
}

SIMNIC_EXPORT int ioctl(int fd, unsigned long code, ...) noexcept {
  static auto* const real = next_definition<int(int, unsigned long, ...)>("ioctl");
  std::va_list rest;
  va_start(rest, code);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  Context* context = static_cast<std::uint32_t>(code) == RDMA_VERBS_IOCTL ? context_of(fd) : nullptr;
  const std::optional<int> error =
      context != nullptr ? answer_uverbs(*context, argument) : answer_netdev(code, argument);
  if (!error) return real(fd, code, argument);
  return *error == 0 ? 0 : fail_with(*error);
}

}  // namespace rocesniff::simnic
