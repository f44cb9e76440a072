// Listing, opening and closing devices, and their asynchronous events.
#include <endian.h>
#include <fmt/core.h>

#include <cstdlib>
#include <memory>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

// Where an event waits for its acknowledgement. Port and device events name no context, so they are not counted.
std::pair<ibv_context*, std::uint64_t*> acknowledgement_count(const ibv_async_event& event) {
  if (event.event_type == IBV_EVENT_CQ_ERR)
    return {event.element.cq->context, &Cq::of(event.element.cq).unacknowledged_events};
  if (event.event_type == IBV_EVENT_QP_FATAL)
    return {event.element.qp->context, &static_cast<Qp*>(event.element.qp)->unacknowledged_events};
  return {};
}

// libibverbs reads its environment once, when the devices are first listed.
bool may_destroy_after_unplug() {
  static const bool allowed = std::getenv("RDMAV_ALLOW_DISASSOC_DESTROY") != nullptr;
  return allowed;
}

}  // namespace

int Verb::destroy_refusal() const {
  return context.health == Context::Health::kUnplugged && !may_destroy_after_unplug() ? EIO : 0;
}

SIMNIC_EXPORT const char* ibv_get_sysfs_path() { return Host::get().sysfs_root().c_str(); }

SIMNIC_EXPORT ibv_device** ibv_get_device_list(int* count) {
  may_destroy_after_unplug();
  std::deque<Device>& devices = Host::get().devices();
  auto list = std::make_unique<ibv_device*[]>(devices.size() + 1);
  std::size_t found = 0;
  int error = 0;
  for (Device& device : devices) {
    const Lock lock = device.lock();
    error = std::max(error, device.injected_error(Call::kGetDeviceList));
    if (device.plugged()) list[found++] = &device;
  }
  if (count != nullptr) *count = error == 0 ? static_cast<int>(found) : 0;
  return error == 0 ? list.release() : null_with_errno(error);
}

SIMNIC_EXPORT void ibv_free_device_list(ibv_device** list) { delete[] list; }

SIMNIC_EXPORT const char* ibv_get_device_name(ibv_device* handle) { return handle->name; }

SIMNIC_EXPORT __be64 ibv_get_device_guid(ibv_device* handle) { return htobe64(static_cast<Device*>(handle)->guid()); }

SIMNIC_EXPORT int ibv_get_device_index(ibv_device* handle) {
  auto& device = *static_cast<Device*>(handle);
  const Lock lock = device.lock();
  return device.index();
}

SIMNIC_EXPORT ibv_context* ibv_open_device(ibv_device* handle) {
  auto& device = *static_cast<Device*>(handle);
  const Lock lock = device.lock();
  if (const int error = device.plugged() ? device.injected_error(Call::kOpenDevice) : ENODEV)
    return null_with_errno(error);
  auto opened = std::make_unique<Context>(device);
  if (!opened->event_reader) return nullptr;
  opened->sz = sizeof(verbs_context);
  opened->context.device = handle;
  opened->context.cmd_fd = -1;
  opened->context.async_fd = opened->event_reader.get();
  opened->context.num_comp_vectors = 8;
  opened->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  install_query_operations(*opened);
  install_memory_operations(*opened);
  install_cq_operations(*opened);
  install_qp_operations(*opened);
  ++device.opens;
  return &device.contexts.emplace_back(opened.release())->context;
}

SIMNIC_EXPORT int ibv_close_device(ibv_context* handle) {
  const Verb verb(handle);
  const LiveObjects& left = verb.context.live;
  if (left != LiveObjects{}) {
    // After an unplug they could not be destroyed. They leak, as they would for real, and show in the statistics.
    if (verb.destroy_refusal() != 0) return 0;
    abort_on_misuse(
        fmt::format("the device is closed with objects left: {} flows, {} QPs, {} CQs, {} channels, {} MRs, {} PDs",
                    left.flows, left.qps, left.cqs, left.channels, left.mrs, left.pds));
  }
  std::erase(verb.device.contexts, &verb.context);
  delete &verb.context;
  return 0;
}

SIMNIC_EXPORT int ibv_get_async_event(ibv_context* handle, ibv_async_event* event) {
  for (;;) {
    char byte = 0;
    const bool woken = ::read(handle->async_fd, &byte, 1) == 1;
    const int error = errno;
    const Verb verb(handle);
    std::deque<ibv_async_event>& events = verb.context.events;
    if (!woken) {
      errno = verb.context.health == Context::Health::kUnplugged ? EIO : error;
      return -1;
    }
    // The event's object may have been destroyed meanwhile.
    if (events.empty()) continue;
    *event = events.front();
    events.pop_front();
    if (std::uint64_t* count = acknowledgement_count(*event).second) ++*count;
    return 0;
  }
}

SIMNIC_EXPORT void ibv_ack_async_event(ibv_async_event* event) {
  const auto [context, count] = acknowledgement_count(*event);
  if (context == nullptr) return;
  const Verb verb(context);
  if ((*count)-- == 0) abort_on_misuse("an asynchronous event is acknowledged twice");
}

}  // namespace rocesniff::simnic
