// Protection domains and memory regions.
#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "card/entry.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace rocesniff::simnic {
namespace {

ibv_mr* enrol_region(const Verb& verb, ibv_pd* pd, std::unique_ptr<Mr> region) {
  std::vector<Mr*>& regions = verb.context.regions;
  const auto index = static_cast<std::uint32_t>(std::ranges::find(regions, nullptr) - regions.begin());
  if (index > Mr::kIndexMask) {
    Host::get().unpin(region->locked_bytes);
    return null_with_errno(ENOMEM);
  }
  if (index == regions.size()) regions.push_back(nullptr);
  region->context = pd->context;
  region->pd = pd;
  // The high half changes, so the key of a freed region stays wrong.
  region->lkey = region->rkey = region->handle = (verb.device.next_handle++ % 0xffff + 1) << 16 | index;
  ++static_cast<Pd*>(pd)->users;
  ++verb.context.live.mrs;
  return regions[index] = region.release();
}

ibv_mr* alloc_null_mr(ibv_pd* pd) {
  const Verb verb(pd->context);
  if (verb.device.profile().driver != Driver::kMlx5) return null_with_errno(EOPNOTSUPP);
  if (const int error = verb.refusal(Call::kAllocNullMr)) return null_with_errno(error);
  auto region = std::make_unique<Mr>();
  region->length = SIZE_MAX;
  region->null = region->writable = true;
  return enrol_region(verb, pd, std::move(region));
}

// Pinning makes the pages resident, so the program pays for them here and not at its first frames. Returns the errno.
int make_resident(std::uintptr_t first_page, std::size_t length, bool writable) {
  constexpr int kPopulateRead = 22, kPopulateWrite = 23;  // Linux 5.14; older kernels answer EINVAL.
  void* start = reinterpret_cast<void*>(first_page);
  if (::msync(start, length, MS_ASYNC) != 0) return EFAULT;
  ::madvise(start, length, writable ? kPopulateWrite : kPopulateRead);
  return 0;
}

}  // namespace

void install_memory_operations(Context& context) { context.alloc_null_mr = alloc_null_mr; }

SIMNIC_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* handle) {
  const Verb verb(handle);
  if (const int error = verb.refusal(Call::kAllocPd)) return null_with_errno(error);
  ++verb.context.live.pds;
  return new Pd{{handle, verb.device.next_handle++}};
}

SIMNIC_EXPORT int ibv_dealloc_pd(ibv_pd* handle) {
  const Verb verb(handle->context);
  auto* pd = static_cast<Pd*>(handle);
  if (const int error = verb.destroy_refusal()) return error;
  if (pd->users > 0) return EBUSY;
  --verb.context.live.pds;
  delete pd;
  return 0;
}

SIMNIC_EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                                       unsigned access) {
  const bool writable = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
  const bool remotely_writable = (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
  if (length == 0 || (remotely_writable && !writable)) return null_with_errno(EINVAL);
  if (const int error = Verb(pd->context).refusal(Call::kRegMr)) return null_with_errno(error);
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const std::uintptr_t lead = start % static_cast<std::uintptr_t>(::getpagesize());
  if (const int error = Host::get().pin(lead + length)) return null_with_errno(error);
  if (const int error = make_resident(start - lead, lead + length, writable)) {
    Host::get().unpin(lead + length);
    return null_with_errno(error);
  }
  auto region = std::make_unique<Mr>();
  region->addr = address;
  region->length = length;
  region->iova = iova;
  region->writable = writable;
  region->locked_bytes = lead + length;
  region->posted.resize(length / Mr::kGranule / 64 + 1);
  return enrol_region(Verb(pd->context), pd, std::move(region));
}

SIMNIC_EXPORT ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova, int access) {
  return ibv_reg_mr_iova2(pd, address, length, iova, static_cast<unsigned>(access));
}

SIMNIC_EXPORT ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, std::size_t length, int access) {
  return ibv_reg_mr_iova(pd, address, length, reinterpret_cast<std::uintptr_t>(address), access);
}

SIMNIC_EXPORT int ibv_dereg_mr(ibv_mr* handle) {
  const Verb verb(handle->context);
  if (const int error = verb.destroy_refusal()) return error;
  verb.device.catch_up();
  const std::unique_ptr<Mr> region(static_cast<Mr*>(handle));
  for (Qp* qp : verb.context.qps) {
    if (qp->pd != region->pd) continue;
    if (qp->flows > 0) Host::get().warn("a memory region is freed while the flow rule is still attached");
    qp->revoke(*region);
  }
  verb.context.regions[region->lkey & Mr::kIndexMask] = nullptr;
  Host::get().unpin(region->locked_bytes);
  --static_cast<Pd*>(region->pd)->users;
  --verb.context.live.mrs;
  return 0;
}

}  // namespace rocesniff::simnic
