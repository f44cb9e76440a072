// Protection domains and memory regions.
#include <sys/mman.h>

#include "card/uverbs.h"

namespace rocesniff::simnic {
namespace {

// Pinning makes the pages resident, so the program pays for them here and not at its first frames. Returns the errno.
int make_resident(std::uintptr_t first_page, std::size_t length, bool writable) {
  constexpr int kPopulateRead = 22, kPopulateWrite = 23;  // Linux 5.14; older kernels answer EINVAL.
  void* start = reinterpret_cast<void*>(first_page);
  if (::msync(start, length, MS_ASYNC) != 0) return EFAULT;
  ::madvise(start, length, writable ? kPopulateWrite : kPopulateRead);
  return 0;
}

}  // namespace

int uverbs::alloc_pd(const Command& command) {
  if (const int error = command.refusal(Call::kAllocPd)) return error;
  command.context.pds.push_back({command.device.new_handle()});
  command.reply(ib_uverbs_alloc_pd_resp{command.context.pds.back().handle});
  return 0;
}

int uverbs::dealloc_pd(const Command& command) {
  Context& context = command.context;
  const Pd* pd = find_object(context.pds, command.request<ib_uverbs_dealloc_pd>().pd_handle);
  if (pd == nullptr) return EINVAL;
  if (std::ranges::count(context.mrs, pd, &Mr::pd) + std::ranges::count(context.qps, pd, &Qp::pd) > 0) return EBUSY;
  erase_object(context.pds, pd);
  return 0;
}

int uverbs::reg_mr(const Command& command) {
  const auto wanted = command.request<ib_uverbs_reg_mr>();
  // The shift keeps a key apart from the special ones, and from its neighbours.
  Mr region{.handle = command.device.new_handle() << 12,
            .pd = find_object(command.context.pds, wanted.pd_handle),
            .start = reinterpret_cast<std::uint8_t*>(wanted.start),
            .length = wanted.length,
            .iova = wanted.hca_va,
            .writable = (wanted.access_flags & IBV_ACCESS_LOCAL_WRITE) != 0};
  const bool remotely_writable = (wanted.access_flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
  if (region.pd == nullptr || region.length == 0 || (remotely_writable && !region.writable)) return EINVAL;
  if (const int error = command.refusal(Call::kRegMr)) return error;
  const std::uintptr_t lead = wanted.start % static_cast<std::uintptr_t>(::getpagesize());
  if (const int error = region.pin.take(lead + region.length)) return error;
  if (const int error = make_resident(wanted.start - lead, lead + region.length, region.writable)) return error;
  region.posted.resize(region.length / Mr::kGranule / 64 + 1);
  command.reply(ib_uverbs_reg_mr_resp{region.handle, region.handle, region.handle});
  command.context.mrs.push_back(std::move(region));
  return 0;
}

int uverbs::dereg_mr(const Command& command) {
  Context& context = command.context;
  command.device.catch_up();
  const Mr* region = find_object(context.mrs, command.request<ib_uverbs_dereg_mr>().mr_handle);
  if (region == nullptr) return EINVAL;
  for (Qp& qp : context.qps) {
    if (qp.pd != region->pd) continue;
    if (std::ranges::count(context.flows, &qp, &Flow::qp) > 0)
      Host::get().warn("a memory region is freed while the flow rule is still attached");
    qp.revoke(*region);
  }
  erase_object(context.mrs, region);
  return 0;
}

}  // namespace rocesniff::simnic
