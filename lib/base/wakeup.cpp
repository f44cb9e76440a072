#include "rocesniff/base/wakeup.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "rocesniff/base/error.h"

namespace rocesniff {

Wakeup::Wakeup() : event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!event_) throw Error("cannot create an eventfd: " + errno_text(errno) + ". Raise ulimit -n");
}

void Wakeup::signal() { eventfd_write(event_.get(), 1); }

void Wakeup::wait(Nanos timeout, int other_fd) {
  pollfd events[] = {{event_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}};
  timeout = std::max<Nanos>(timeout, 0);
  const timespec limit{timeout / kSecond, timeout % kSecond};
  ppoll(events, 2, &limit, nullptr);
  disarm();
}

void Wakeup::disarm() {
  armed_.exchange(false, std::memory_order_acq_rel);
  eventfd_t rings = 0;
  eventfd_read(event_.get(), &rings);
}

}  // namespace rocesniff
