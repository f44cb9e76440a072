// Completion queues and their channels.
#include <fcntl.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <bit>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

constexpr std::uint32_t kMostEntries = (1 << 22) - 1;
constexpr std::uint64_t kEntryBytes = 64;

int check_cq_request(const Profile& profile, const ibv_cq_init_attr_ex& wanted, std::uint32_t flags) {
  std::uint64_t fields = IBV_WC_STANDARD_FLAGS;
  if (profile.driver != Driver::kRxe) fields |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
  if (profile.driver == Driver::kMlx5) fields |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
  if ((wanted.wc_flags & ~fields) != 0) return EOPNOTSUPP;
  const bool unknown =
      (wanted.comp_mask & ~std::uint32_t{IBV_CQ_INIT_ATTR_MASK_FLAGS}) != 0 ||
      (flags & ~std::uint32_t{IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN}) != 0;
  return unknown || wanted.cqe == 0 || wanted.cqe > kMostEntries || wanted.comp_vector >= 8 ? EINVAL : 0;
}

Cq* make_cq(ibv_context* handle, const ibv_cq_init_attr_ex& wanted, Call call) {
  const Verb verb(handle);
  const std::uint32_t flags = (wanted.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? wanted.flags : 0;
  if (const int error = verb.refusal(call)) return null_with_errno(error);
  if (const int error = check_cq_request(verb.device.profile(), wanted, flags)) return null_with_errno(error);
  const std::uint32_t entries = std::bit_ceil(wanted.cqe + 1);
  if (const int error = Host::get().pin(entries * kEntryBytes)) return null_with_errno(error);

  auto* cq = new Cq();
  cq->context = handle;
  cq->channel = wanted.channel;
  cq->cq_context = wanted.cq_context;
  cq->handle = verb.device.next_handle++;
  cq->cqe = static_cast<int>(entries - 1);
  cq->device = &verb.device;
  cq->ring.resize(entries);
  cq->index_mask = entries - 1;
  cq->locked_bytes = entries * kEntryBytes;
  cq->single_threaded = (flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0;
  cq->ignores_overrun = (flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) != 0;
  cq->stamped = (wanted.wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP) != 0;
  install_poll_operations(*cq, wanted.wc_flags);
  if (auto* channel = static_cast<Channel*>(wanted.channel)) {
    channel->cqs.push_back(cq);
    ++channel->refcnt;
  }
  ++verb.context.live.cqs;
  return cq;
}

int req_notify_cq(ibv_cq* handle, int solicited_only) {
  const Verb verb(handle->context);
  Cq& cq = Cq::of(handle);
  if (const int error = verb.device.injected_error(Call::kReqNotifyCq)) return error;
  // No sniffed frame is a solicited one.
  if (solicited_only != 0) return 0;
  // Frames that came before this moment must not fire the event.
  verb.device.catch_up();
  auto* channel = static_cast<Channel*>(cq.channel);
  // An mlx5 ignores an arming until the event of the last one has been taken.
  if (channel != nullptr && verb.device.profile().driver == Driver::kMlx5 &&
      std::ranges::count(channel->events, &cq) > 0)
    return 0;
  cq.armed = true;
  if (channel != nullptr) channel->schedule();
  return 0;
}

int modify_cq(ibv_cq* handle, ibv_modify_cq_attr* wanted) {
  constexpr std::uint16_t kLongestMlx5Period = 4095;
  const Verb verb(handle->context);
  if (const int error = verb.refusal(Call::kModifyCq)) return error;
  if (wanted->attr_mask != IBV_CQ_ATTR_MODERATE) return EINVAL;
  if (verb.device.profile().driver == Driver::kMlx5 && wanted->moderate.cq_period > kLongestMlx5Period)
    return EOPNOTSUPP;
  Cq::of(handle).moderation = wanted->moderate;
  return 0;
}

Cq* take_wakeup(Channel& channel, bool timer_was_read) {
  const Verb verb(channel.context);
  for (Cq* cq : channel.cqs) {
    if (!cq->armed) continue;
    for (Port* port : cq->ports) port->advance();
    cq->release_due_event(steady_now());
  }
  Cq* woken = channel.events.empty() ? nullptr : channel.events.front();
  if (woken != nullptr) {
    channel.events.pop_front();
    ++woken->unacknowledged_wakeups;
  }
  channel.schedule(timer_was_read);
  return woken;
}

}  // namespace

void install_cq_operations(Context& context) {
  context.create_cq_ex = [](ibv_context* handle, ibv_cq_init_attr_ex* wanted) -> ibv_cq_ex* {
    return make_cq(handle, *wanted, Call::kCreateCqEx);
  };
  if (context.device.profile().driver != Driver::kRxe) context.modify_cq = modify_cq;
  context.context.ops.poll_cq = poll_plain;
  context.context.ops.req_notify_cq = req_notify_cq;
}

SIMNIC_EXPORT ibv_comp_channel* ibv_create_comp_channel(ibv_context* handle) {
  const Verb verb(handle);
  if (const int error = verb.refusal(Call::kCreateCompChannel)) return null_with_errno(error);
  Fd timer(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!timer) return nullptr;
  ++verb.context.live.channels;
  return new Channel{{handle, timer.get(), 0}, std::move(timer)};
}

SIMNIC_EXPORT int ibv_destroy_comp_channel(ibv_comp_channel* handle) {
  const Verb verb(handle->context);
  if (handle->refcnt > 0) return EBUSY;
  --verb.context.live.channels;
  delete static_cast<Channel*>(handle);
  return 0;
}

SIMNIC_EXPORT ibv_cq* ibv_create_cq(ibv_context* handle, int entries, void* user_data, ibv_comp_channel* channel,
                                    int vector) {
  const ibv_cq_init_attr_ex wanted{static_cast<std::uint32_t>(entries), user_data, channel,
                                   static_cast<std::uint32_t>(vector)};
  return ibv_cq_ex_to_cq(make_cq(handle, wanted, Call::kCreateCq));
}

SIMNIC_EXPORT int ibv_destroy_cq(ibv_cq* handle) {
  const Verb verb(handle->context);
  Cq& cq = Cq::of(handle);
  if (const int error = verb.destroy_refusal()) return error;
  if (cq.users > 0) return EBUSY;
  if (cq.poller != pthread_t{}) abort_on_misuse("a CQ is destroyed between ibv_start_poll and ibv_end_poll");
  if (cq.unacknowledged_wakeups + cq.unacknowledged_events > 0)
    abort_on_misuse("a CQ is destroyed with events unacknowledged, which would block for ever");
  verb.context.forget_events(handle);
  if (auto* channel = static_cast<Channel*>(cq.channel)) {
    std::erase(channel->cqs, &cq);
    std::erase(channel->events, &cq);
    --channel->refcnt;
    channel->schedule();
  }
  Host::get().unpin(cq.locked_bytes);
  --verb.context.live.cqs;
  delete &cq;
  return 0;
}

SIMNIC_EXPORT int ibv_get_cq_event(ibv_comp_channel* handle, ibv_cq** cq, void** user_data) {
  for (bool timer_was_read = false;; timer_was_read = true) {
    if (Cq* woken = take_wakeup(*static_cast<Channel*>(handle), timer_was_read)) {
      *cq = ibv_cq_ex_to_cq(woken);
      *user_data = woken->cq_context;
      return 0;
    }
    // libpcap notices a signal only if it interrupts this wait, or a frame follows. None follows the one of --then.
    if (Host::get().end_was_signalled() && (::fcntl(handle->fd, F_GETFL) & O_NONBLOCK) == 0) {
      errno = EINTR;
      return -1;
    }
    std::uint64_t expirations = 0;
    if (::read(handle->fd, &expirations, sizeof expirations) < 0) return -1;
  }
}

SIMNIC_EXPORT void ibv_ack_cq_events(ibv_cq* handle, unsigned count) {
  const Verb verb(handle->context);
  std::uint64_t& waiting = Cq::of(handle).unacknowledged_wakeups;
  if (count > waiting) abort_on_misuse("more completion events are acknowledged than were taken");
  waiting -= count;
}

}  // namespace rocesniff::simnic
