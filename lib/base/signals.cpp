#include "rocesniff/base/signals.h"

#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "rocesniff/base/time.h"

namespace rocesniff {
namespace {

std::atomic<int> signal_event{-1};
std::atomic<Nanos> stop_asked_at{0};
std::atomic<bool> hung_up{false};

void on_signal(int number) {
  const int saved_errno = errno;
  // A terminal, timeout(1) and sudo may each deliver one request twice.
  constexpr Nanos kSameRequest = 2 * kSecond;
  Nanos first = 0;
  if (number == SIGHUP) {
    hung_up = true;
  } else if (!stop_asked_at.compare_exchange_strong(first, steady_now()) && steady_now() - first > kSameRequest) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  eventfd_write(signal_event, 1);
  errno = saved_errno;
}

}  // namespace

Signals::Signals() : event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  signal_event = event_.get();
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaction(number, &action, nullptr);
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
}

Signals::~Signals() { signal_event = -1; }

void Signals::clear_event() {
  eventfd_t count = 0;
  eventfd_read(event_.get(), &count);
}

bool Signals::stop_asked() {
  clear_event();
  return stop_asked_at != 0;
}

bool Signals::take_hangup() {
  clear_event();
  return hung_up.exchange(false);
}

}  // namespace rocesniff
