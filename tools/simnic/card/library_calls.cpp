// Some calls never reach the kernel or the card, or lose their errno on the way back. So that `fail=` can name them
// too, these stand in front of the real ones, which still do all the work.
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "card/entry.h"
#include "card/poll_watch.h"

namespace rocesniff::simnic {
namespace {

template <typename Function>
Function* definition_in(const char* library, const char* name) {
  void* function = ::dlsym(::dlopen(library, RTLD_LAZY), name);
  if (function == nullptr || function == ::dlsym(RTLD_DEFAULT, name))
    abort_on_misuse(std::string(name) + " is called, but " + library + " is not installed");
  return reinterpret_cast<Function*>(function);
}

std::nullptr_t null_with_errno(int error) {
  errno = error;
  return nullptr;
}

int injected_error(const ibv_context* handle, Call call) {
  Context* context = context_of(handle->cmd_fd);
  return context == nullptr ? 0 : context->device.injected_error(call);
}

const ProviderCalls& provider_of(const ibv_context* handle) { return context_of(handle->cmd_fd)->provider; }

int post_recv(ibv_qp* qp, ibv_recv_wr* requests, ibv_recv_wr** refused) {
  if (this_thread_polls(qp->recv_cq))
    abort_on_misuse("a receive is posted between ibv_start_poll and ibv_end_poll, which can overrun the CQ");
  Context& context = *context_of(qp->context->cmd_fd);
  const int error = qp->state == IBV_QPS_RESET ? EINVAL : context.device.injected_error(Call::kPostRecv);
  if (error == 0) return context.provider.post_recv(qp, requests, refused);
  *refused = requests;
  return error;
}

int req_notify_cq(ibv_cq* cq, int solicited_only) {
  if (const int error = injected_error(cq->context, Call::kReqNotifyCq)) return error;
  return provider_of(cq->context).req_notify_cq(cq, solicited_only);
}

ibv_cq_ex* create_cq_ex(ibv_context* handle, ibv_cq_init_attr_ex* wanted) {
  if (const int error = injected_error(handle, Call::kCreateCqEx)) return null_with_errno(error);
  const std::uint32_t flags = (wanted->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? wanted->flags : 0;
  ibv_cq_ex* cq = provider_of(handle).create_cq_ex(handle, wanted);
  if (cq != nullptr) watch_polls(cq, (flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0);
  return cq;
}

ibv_mr* alloc_null_mr(ibv_pd* pd) {
  if (const int error = injected_error(pd->context, Call::kAllocNullMr)) return null_with_errno(error);
  return provider_of(pd->context).alloc_null_mr(pd);
}

int query_rt_values(ibv_context* handle, ibv_values_ex* values) {
  Context& context = *context_of(handle->cmd_fd);
  if (const int error = context.device.injected_error(Call::kQueryRtValues)) return error;
  // The register that the provider reads does not tick by itself.
  const Lock lock = context.device.lock();
  context.device.show_clock();
  return context.provider.query_rt_values(handle, values);
}

void stand_before_provider(ibv_context* handle, ProviderCalls& provider) {
  verbs_context& extended = *verbs_get_ctx(handle);
  const auto replace = [](auto& slot, auto* ours) { return slot == nullptr ? nullptr : std::exchange(slot, ours); };
  provider = {replace(handle->ops.post_recv, post_recv), replace(handle->ops.req_notify_cq, req_notify_cq),
              replace(extended.create_cq_ex, create_cq_ex), replace(extended.alloc_null_mr, alloc_null_mr),
              replace(extended.query_rt_values, query_rt_values)};
}

constexpr const char* kVerbsLibrary = "libibverbs.so.1";

}  // namespace

SIMNIC_EXPORT ibv_device** ibv_get_device_list(int* count) {
  static auto* const real = definition_in<ibv_device**(int*)>(kVerbsLibrary, "ibv_get_device_list");
  int error = 0;
  for (Device& device : Host::get().devices()) error = std::max(error, device.injected_error(Call::kGetDeviceList));
  if (error == 0) return real(count);
  if (count != nullptr) *count = 0;
  return null_with_errno(error);
}

SIMNIC_EXPORT ibv_context* ibv_open_device(ibv_device* listed) {
  static auto* const real = definition_in<ibv_context*(ibv_device*)>(kVerbsLibrary, "ibv_open_device");
  Device* device = device_at(std::string("/dev/infiniband/") + listed->dev_name);
  if (const int error = device == nullptr ? 0 : device->injected_error(Call::kOpenDevice))
    return null_with_errno(error);
  ibv_context* handle = real(listed);
  if (Context* context = handle == nullptr ? nullptr : context_of(handle->cmd_fd))
    stand_before_provider(handle, context->provider);
  return handle;
}

SIMNIC_EXPORT ibv_cq* ibv_create_cq(ibv_context* handle, int entries, void* user_data, ibv_comp_channel* channel,
                                    int vector) {
  static auto* const real = definition_in<decltype(::ibv_create_cq)>(kVerbsLibrary, "ibv_create_cq");
  if (const int error = injected_error(handle, Call::kCreateCq)) return null_with_errno(error);
  return real(handle, entries, user_data, channel, vector);
}

SIMNIC_EXPORT int mlx5dv_get_clock_info(ibv_context* handle, mlx5dv_clock_info* out) {
  static auto* const real = definition_in<decltype(::mlx5dv_get_clock_info)>("libmlx5.so.1", "mlx5dv_get_clock_info");
  if (const int error = injected_error(handle, Call::kGetClockInfo)) return error;
  return real(handle, out);
}

}  // namespace rocesniff::simnic
