#pragma once

#include <infiniband/verbs.h>

#include <memory>

namespace rocesniff::capture::verbs {

struct Destroy {
  void operator()(ibv_device** list) const noexcept { ibv_free_device_list(list); }
  void operator()(ibv_context* context) const noexcept { ibv_close_device(context); }
  void operator()(ibv_pd* pd) const noexcept { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const noexcept { ibv_dereg_mr(mr); }
  void operator()(ibv_comp_channel* channel) const noexcept { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq_ex* cq) const noexcept { ibv_destroy_cq(ibv_cq_ex_to_cq(cq)); }
  void operator()(ibv_qp* qp) const noexcept { ibv_destroy_qp(qp); }
  void operator()(ibv_flow* flow) const noexcept { ibv_destroy_flow(flow); }
};

template <typename T>
using Handle = std::unique_ptr<T, Destroy>;

// A verbs call that failed during set-up. It is thrown as it is, and explained once no fallback is left.
struct FailedCall {
  enum Step { kOpen, kQuery, kAllocPd, kRegisterMr, kChannel, kCreateCq, kCreateQp, kModifyQp, kPost, kCreateFlow };

  Step step;
  const char* call;
  int error;
};

}  // namespace rocesniff::capture::verbs
