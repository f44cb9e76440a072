// A context's events, and the pages that stand for the card's registers.
#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <infiniband/mlx5dv.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_rxe.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "card/host.h"

// ThreadSanitizer's, and null without it.
extern "C" [[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreWritesBegin(const char*, int);  // NOLINT
extern "C" [[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreWritesEnd(const char*, int);    // NOLINT

namespace rocesniff::simnic {
namespace {

// The offsets at which the providers map things, in pages. Every UAR is page 0.
constexpr std::size_t kMlx4CounterPage = 3;
constexpr std::size_t kMlx5CounterPage = MLX5_IB_MMAP_CORE_CLOCK << 8;
constexpr std::size_t kMlx5ClockInfoPage = MLX5_IB_MMAP_CLOCK_INFO << 8;

std::size_t page_offset(std::size_t page) { return page * static_cast<std::size_t>(::getpagesize()); }
std::size_t register_file_size() { return page_offset(kMlx5ClockInfoPage + 1); }

}  // namespace

void abort_on_misuse(std::string_view what) {
  fmt::print(stderr, "simnic: misuse of verbs: {}\n", what);
  std::abort();
}

DmaScope::DmaScope() {
  if (AnnotateIgnoreWritesBegin != nullptr) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

DmaScope::~DmaScope() {
  if (AnnotateIgnoreWritesEnd != nullptr) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

Pin::Pin(Pin&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}

Pin::~Pin() {
  if (bytes_ != 0) Host::get().unpin(bytes_);
}

int Pin::take(std::uint64_t bytes) {
  const int error = Host::get().pin(bytes);
  if (error == 0) bytes_ = bytes;
  return error;
}

Context::~Context() {
  if (pages_ != nullptr) ::munmap(pages_, register_file_size());
}

bool Context::raise(ibv_event_type type, std::uint64_t element) const {
  const ib_uverbs_async_event_desc event{.element = element, .event_type = type};
  return well() && async_events.send(&event);
}

void Context::disconnect() {
  health = Health::kUnplugged;
  for (const Flow& flow : flows) flow.port->detach(*flow.qp);
  flows.clear();
  qps.clear();
  cqs.clear();
  mrs.clear();
  pds.clear();
  async_events.disconnect();
  for (EventFile& channel : channels) channel.disconnect();
}

// The library has checked by now that the node is a character device. From here on it is a sparse file in memory.
int Context::map_pages() {
  const Fd file(::memfd_create("simnic-registers", MFD_CLOEXEC));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(register_file_size())) != 0) return errno;
  void* pages = ::mmap(nullptr, register_file_size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (pages == MAP_FAILED) return errno;
  pages_ = static_cast<std::uint8_t*>(pages);
  // Soft-RoCE's CQs are the kernel's memory. They all stay empty, so one header does for them.
  if (device.profile().driver == Driver::kRxe) static_cast<rxe_queue_buf*>(pages)->log2_elem_size = 6;
  return ::dup3(file.get(), fd, O_CLOEXEC) < 0 ? errno : 0;
}

void Context::show_clock(const CardClock& clock, bool busy) const {
  const Driver driver = device.profile().driver;
  if (pages_ == nullptr || driver == Driver::kRxe) return;
  const Nanos now = steady_now();
  std::uint8_t* counter = pages_ + page_offset(driver == Driver::kMlx4 ? kMlx4CounterPage : kMlx5CounterPage);
  __atomic_store_n(reinterpret_cast<std::uint64_t*>(counter), htobe64(clock.cycles_at(now)), __ATOMIC_RELEASE);
  if (driver != Driver::kMlx5) return;

  auto& page = *reinterpret_cast<mlx5_ib_clock_info*>(pages_ + page_offset(kMlx5ClockInfoPage));
  const mlx5dv_clock_info info = clock.page_at(now);
  const std::uint32_t updating = page.sign | MLX5_IB_CLOCK_INFO_KERNEL_UPDATING;
  if (page.nsec == info.nsec && page.cycles == info.last_cycles && (page.sign == updating) == busy) return;
  __atomic_store_n(&page.sign, updating, __ATOMIC_SEQ_CST);
  page.nsec = info.nsec;
  page.cycles = info.last_cycles;
  page.frac = info.frac;
  page.mult = info.mult;
  page.shift = info.shift;
  page.mask = info.mask;
  page.overflow_period = 1073;  // In jiffies, whatever the provider calls it.
  if (!busy) __atomic_store_n(&page.sign, updating + 1, __ATOMIC_RELEASE);
}

void Context::read_consumer_indexes() {
  const DmaScope dma;
  for (Cq& cq : cqs) {
    if (cq.held() > 0) cq.read_consumer_index();
  }
}

void Context::read_doorbells() {
  if (!well() || cqs.empty() || device.profile().driver == Driver::kRxe) return;
  for (Qp& qp : qps) qp.read_doorbell();
  for (Cq& cq : cqs) cq.read_consumer_index();

  auto* arm_register = reinterpret_cast<std::uint64_t*>(pages_ + MLX5_CQ_DOORBELL);
  if (__atomic_load_n(arm_register, __ATOMIC_RELAXED) == 0) return;
  const std::uint64_t command = be64toh(__atomic_exchange_n(arm_register, 0, __ATOMIC_ACQUIRE));
  const std::uint32_t number = (device.profile().driver == Driver::kMlx4 ? command >> 32 : command) & 0xffffff;
  // It may be a CQ that has gone since, but not one that never was.
  if (!device.has_issued(number)) abort_on_misuse("the UAR is rung with a number that is no CQ's");
  // The CQs share the register, so one's command may have replaced another's.
  for (Cq& cq : cqs) cq.read_arm_record();
}

}  // namespace rocesniff::simnic
