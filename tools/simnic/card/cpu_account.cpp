#include "card/cpu_account.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <utility>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

std::atomic<Nanos> card_time{0};
thread_local bool working_for_card = false;

// Sanitizers read the clock before any constructor has run, and from within their allocators.
decltype(::clock_gettime)* real_clock_gettime = nullptr;
[[gnu::constructor]] void find_real_clock() {
  real_clock_gettime = next_definition<decltype(::clock_gettime)>("clock_gettime");
}

Nanos kernel_cpu_time(clockid_t clock) {
  timespec time{};
  ::syscall(SYS_clock_gettime, clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace

CardWork::CardWork() : outermost_(!std::exchange(working_for_card, true)) {
  if (outermost_) settled_ = kernel_cpu_time(CLOCK_THREAD_CPUTIME_ID);
}

CardWork::~CardWork() {
  settle();
  working_for_card = !outermost_;
}

void CardWork::settle() {
  if (!outermost_) return;
  const Nanos now = kernel_cpu_time(CLOCK_THREAD_CPUTIME_ID);
  card_time.fetch_add(now - std::exchange(settled_, now), std::memory_order_relaxed);
}

Nanos card_cpu_time() { return card_time.load(std::memory_order_relaxed); }

Nanos program_cpu_time() {
  static std::atomic<Nanos> highest{0};
  const Nanos all = kernel_cpu_time(CLOCK_PROCESS_CPUTIME_ID);
  // A forked child inherits the account, but not the time.
  if (Host::started() == nullptr) return all;
  const Nanos own = all - card_cpu_time();
  Nanos before = highest.load(std::memory_order_relaxed);
  while (before < own && !highest.compare_exchange_weak(before, own, std::memory_order_relaxed)) continue;
  return std::max(before, own);
}

SIMNIC_EXPORT __attribute__((no_sanitize("address", "thread", "undefined"))) int clock_gettime(
    clockid_t clock, timespec* time) noexcept {
  if (real_clock_gettime == nullptr) return static_cast<int>(::syscall(SYS_clock_gettime, clock, time));
  if (clock != CLOCK_PROCESS_CPUTIME_ID) return real_clock_gettime(clock, time);
  const Nanos own = program_cpu_time();
  *time = {own / kSecond, own % kSecond};
  return 0;
}

}  // namespace rocesniff::simnic
