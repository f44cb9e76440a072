// The thread that stands for a card's silicon. Memory cannot wake it, so it looks at the doorbells for as long as
// something may depend on them.
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "card/cpu_account.h"
#include "card/host.h"

namespace rocesniff::simnic {
namespace {

// A shallow queue is refilled sooner than a thread can sleep and wake.
constexpr Nanos kSpinAfterWork = 30 * kMicrosecond;
// Each look takes the doorbell's cache line from the program, which a card does seldom.
constexpr Nanos kBetweenLooks = 3 * kMicrosecond;
constexpr Nanos kLongestWatchingSleep = 2 * kMillisecond;

const int nice_at_load = ::getpriority(PRIO_PROCESS, 0);

}  // namespace

void Device::wake() {
  if (!std::exchange(silicon_started_, true)) start_card_thread("simnic-card", [this] { run_silicon(); });
  woken_.notify_one();
}

void Device::catch_up() {
  const CardWork work;
  take_turn(false);
}

bool Device::take_turn(bool unpaced_too) {
  const DmaScope dma;
  for (Context& context : contexts) context.read_doorbells();
  bool moved = false;
  for (Port& each : ports) moved |= (each.paced() || unpaced_too) && each.advance();
  if (std::ranges::any_of(ports, [](const Port& each) { return each.faults.no_interrupts; })) return moved;
  const Nanos now = steady_now();
  for (Context& context : contexts) {
    for (Cq& cq : context.cqs) cq.notify(now);
  }
  return moved;
}

// Polling, arming and posting matter at once only while completions are outstanding, or would be flushed.
bool Device::awaits_program() const {
  return std::ranges::any_of(ports, &Port::waits_for_buffers) || std::ranges::any_of(contexts, [](const Context& each) {
           return each.well() && std::ranges::any_of(each.qps, [](const Qp& qp) {
                    return qp.unpolled() > 0 || qp.state == IBV_QPS_ERR;
                  });
         });
}

void Device::run_silicon() {
  ::prctl(PR_SET_TIMERSLACK, kMicrosecond);
  // A card does not slow down with a program that lowers its own priority. Only root may raise it again.
  ::setpriority(PRIO_PROCESS, 0, nice_at_load);
  CardWork work;
  Lock held(mutex_);
  for (Nanos worked_at = 0;; work.settle()) {
    const bool moved = take_turn(true);
    note_if_drained();
    const Nanos now = steady_now();
    if (moved) worked_at = now;
    Nanos next = now + kSecond;
    for (const Port& each : ports) next = std::min(next, each.next_turn());
    const bool hungry = std::ranges::any_of(ports, &Port::waits_for_buffers);
    if (hungry && now - worked_at < kSpinAfterWork) {
      next = std::min(next, now + kBetweenLooks);
    } else if (awaits_program()) {
      const Nanos shortest = hungry ? kSpinAfterWork : Port::kLongestTick;
      next = std::min(next, now + std::clamp(now - worked_at, shortest, kLongestWatchingSleep));
    }

    if (next - now > kBetweenLooks) {
      woken_.wait_for(held, std::chrono::nanoseconds(next - now));
      continue;
    }
    held.unlock();
    while (steady_now() < next) continue;
    // A mutex is not fair, and this thread would have it again at once.
    while (waiting_for_lock_ > 0) std::this_thread::sleep_for(std::chrono::microseconds(5));
    held.lock();
  }
}

}  // namespace rocesniff::simnic
