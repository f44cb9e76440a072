// What a CQ holds, and when it wakes its channel.
#include <sys/timerfd.h>

#include <algorithm>

#include "card/objects.h"
#include "card/port.h"

namespace rocesniff::simnic {

void Channel::schedule(bool expired) {
  constexpr Nanos kAtOnce = 1;
  Nanos next = events.empty() ? traffic::kNever : kAtOnce;
  for (const Cq* cq : cqs) next = std::min(next, std::max(kAtOnce, cq->next_event_time()));
  if (next == deadline && !expired) return;
  deadline = next;
  itimerspec setting{};
  if (next != traffic::kNever) setting.it_value = {next / kSecond, next % kSecond};
  ::timerfd_settime(timer.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

Nanos Cq::next_event_time() const {
  if (!armed || dead) return traffic::kNever;
  const Nanos period = moderation.cq_period * kMicrosecond;
  const std::uint64_t missing = moderation.cq_count > unannounced ? moderation.cq_count - unannounced : 1;
  Nanos time = unannounced > 0 ? first_unannounced + period : traffic::kNever;
  for (const Port* port : ports) time = std::min(time, port->arrival_time(*this, missing, period));
  return time;
}

void Cq::announce(std::uint64_t count) {
  if (!armed || count == 0) return;
  if (unannounced == 0 && moderation.cq_period != 0) {
    // The frames came before this call did: the period began no later than the timer was set for.
    const Nanos due = channel == nullptr ? traffic::kNever : static_cast<Channel*>(channel)->deadline;
    first_unannounced = std::min(steady_now(), due - moderation.cq_period * kMicrosecond);
  }
  unannounced += count;
  if (moderation.cq_period == 0 || unannounced >= moderation.cq_count) return fire();
  if (channel != nullptr) static_cast<Channel*>(channel)->schedule();
}

void Cq::release_due_event(Nanos now) {
  if (armed && unannounced > 0 && now >= first_unannounced + moderation.cq_period * kMicrosecond) fire();
}

void Cq::fire() {
  armed = false;
  unannounced = 0;
  if (channel == nullptr) return;
  auto& own = *static_cast<Channel*>(channel);
  own.events.push_back(this);
  // A timer that has run out is readable already.
  if (own.deadline == traffic::kNever || own.deadline > steady_now()) own.schedule();
}

void Cq::push(const Completion& completion) {
  if (dead) return;
  if (room() == 0) return ignores_overrun ? void() : overrun();
  at(tail++) = completion;
  announce(1);
}

void Cq::overrun() {
  if (std::exchange(dead, true)) return;
  Context::of(context).raise({.element = {.cq = ibv_cq_ex_to_cq(this)}, .event_type = IBV_EVENT_CQ_ERR});
}

void Cq::hand_back(std::uint64_t end) {
  if (!ports.empty()) ports.front()->count_polled(end - head);
  if (receivers.size() == 1) {
    receivers.front()->retire(end - head);
  } else {
    for (Qp* qp : receivers) {
      for (std::uint64_t index = head; index < end; ++index) qp->retire(at(index).qp_number == qp->qp_num ? 1 : 0);
    }
  }
  head = end;
  // Starting again at the front keeps the entries in use within the cache.
  if (held() == 0) head = tail = 0;
}

void Cq::forget_completions(std::uint32_t qp_number) {
  std::uint64_t kept = head;
  for (std::uint64_t index = head; index < tail; ++index) {
    if (at(index).qp_number != qp_number) at(kept++) = at(index);
  }
  tail = kept;
}

}  // namespace rocesniff::simnic
