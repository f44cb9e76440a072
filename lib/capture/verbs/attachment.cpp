#include "rocesniff/capture/verbs/attachment.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "rocesniff/capture/sysfs.h"
#include "rocesniff/capture/verbs/advice.h"

namespace rocesniff::capture::verbs {
namespace {

// The Ethernet header and two VLAN tags.
constexpr std::uint32_t kBytesBeyondMtu = 22;
// ibdump gives mlx4's InfiniBand sniffer page-aligned buffers.
constexpr std::uint32_t kInfiniBandSlot = 8192;
constexpr std::string_view kSenselessStamps = "the card gives stamps that make no sense";

ibv_device* find_device(const DeviceList& list, PortName& name) {
  for (ibv_device* device : list.devices()) {
    if (name.device == device->name) return device;
  }
  for (ibv_device* device : list.devices()) {
    const std::size_t ports = sysfs::entries(fmt::format("{}/ports", device->ibdev_path)).size();
    for (int port = 1; port <= static_cast<int>(ports); ++port) {
      if (sysfs::netdev_of(device->ibdev_path, port) != name.device) continue;
      name = {device->name, port};
      return device;
    }
  }
  return nullptr;
}

MemoryNeed memory_need(const QueuePlan& wanted) {
  QueuePlan least = wanted;
  least.depth = std::min(wanted.depth, kShallowestQueue);
  return {wanted.pinned_size(), least.pinned_size()};
}

}  // namespace

Attachment::Attachment(const VerbsOptions& options) : options_(options) {
  if (!options_.history) options_.history = std::make_shared<PortHistory>();
  if (options_.whole_frames_wanted) options_.mode = Mode::kFull;
  try {
    open_port();
    attach();
  } catch (const FailedCall& failure) {
    throw explain_failure(failure, port_, memory_need(wanted_));
  }
  warn_of_limits();
  if (options_.mode == Mode::kHeaders && queue_->plan().slice == 0) options_.mode = Mode::kAuto;
}

void Attachment::open_port() {
  const DeviceList list;
  PortName name = options_.port;
  ibv_device* device = find_device(list, name);
  if (device == nullptr) throw explain_absence(name.device, list.error(), rdma_device_names());
  port_ = port_from_sysfs(*device, name.port);
  card_ = std::make_unique<Card>(*device);
  if (name.port < 1 || name.port > card_->limits().phys_port_cnt) throw explain_no_such_port(name);
  port_ = card_->describe(name.port);
  if (const auto refusal = refusal_of(port_)) throw OpenError(*refusal);
}

void Attachment::attach() {
  if (history().slicing_failed) no_slicing_ = "a sliced receive failed";
  if (port_.infiniband || card_->limits().max_sge < 2) no_slicing_ = "the card has no null MR";
  if (history().timestamps_failed) no_timestamps_ = kSenselessStamps;
  if (!card_->read_clock()) no_timestamps_ = "the card tells nothing of its clock";
  while (!queue_) {
    const QueuePlan next = plan();
    if (!most_depth_) wanted_ = next;
    try {
      queue_ = std::make_unique<SnifferQueue>(card_->context(), port_, next,
                                              history().direct_failed ? Rings::kVerbs : options_.rings,
                                              options_.bind_drop_counter);
    } catch (const SnifferQueue::NoNullMr& refusal) {
      no_slicing_ = fmt::format("ibv_alloc_null_mr: {}", errno_text(refusal.error));
    } catch (const FailedCall& failure) {
      if (!settle_for_less(failure, next)) throw;
    }
  }
  refresh_drops(steady_now());
  if (queue_->plan().timestamps) clock_reading_ = card_->read_clock();
  queue_->attach();
}

QueuePlan Attachment::plan() const {
  QueuePlan plan{.timestamps = no_timestamps_.empty()};
  if (options_.mode == Mode::kFull || !no_slicing_.empty()) {
    plan.slot = std::max(slot_for_mtu().value_or(kLargestJumboFrame), options_.history->least_slot);
  } else {
    plan.slice = std::clamp(options_.slice, kLeastSlice, kMostSlice);
    plan.slot = options_.mode == Mode::kAuto ? kLargestRdmaFrame : 0;
  }
  const ibv_device_attr& limits = card_->limits();
  const std::uint64_t card_allows = std::max(1, std::min(limits.max_qp_wr, limits.max_cqe));
  const std::uint64_t pool_allows =
      std::max<std::uint64_t>(kShallowestQueue, options_.pool_limit / plan.bytes_per_request());
  plan.depth = std::min<std::uint64_t>({card_allows, pool_allows, most_depth_.value_or(card_allows)});
  return plan;
}

std::optional<std::uint32_t> Attachment::slot_for_mtu() const {
  if (port_.infiniband) return kInfiniBandSlot;
  const auto mtu = sysfs::number(sysfs::netdev_folder(port_.sysfs_path, port_.netdev) + "/mtu");
  if (!mtu) return std::nullopt;
  // Never less than the largest RDMA frame, so that none is lost between a rise of the MTU and our noticing it.
  return std::clamp<std::uint64_t>(*mtu + kBytesBeyondMtu, kLargestRdmaFrame, kLongestFrame);
}

bool Attachment::settle_for_less(const FailedCall& failure, const QueuePlan& tried) {
  const bool makes_queue = failure.step == FailedCall::kCreateCq || failure.step == FailedCall::kCreateQp;
  const std::string reason = fmt::format("{}: {}", failure.call, errno_text(failure.error));
  if (failure.error == ENOMEM && (makes_queue || failure.step == FailedCall::kRegisterMr)) {
    most_depth_ = std::bit_ceil(tried.depth) / 2;
    return tried.depth > kShallowestQueue;
  }
  const bool refused = failure.error == EOPNOTSUPP || failure.error == EINVAL;
  if (tried.timestamps && makes_queue &&
      (failure.error == EOPNOTSUPP || (refused && failure.step == FailedCall::kCreateCq))) {
    no_timestamps_ = reason;
    return true;
  }
  if (tried.slice != 0 && refused && (failure.step == FailedCall::kCreateQp || failure.step == FailedCall::kPost)) {
    no_slicing_ = reason;
    return true;
  }
  return false;
}

void Attachment::warn_of_limits() {
  if (options_.mode != Mode::kFull && !no_slicing_.empty()) {
    warn_once("slicing", fmt::format("slicing is not available ({}), so it falls back to whole frames, in windows that "
                                     "keep within the copy budget of {}. --mode full lifts the budget",
                                     no_slicing_, format_bit_rate(static_cast<double>(options_.copy_budget))));
  }
  if (history().direct_failed)
    warn_once("rings", "the card's rings could not be read directly, so it uses plain verbs");
  if (!no_timestamps_.empty()) warn_of_software_stamps();
  if (const std::uint32_t depth = queue_->plan().depth; depth < wanted_.depth) {
    warn_once("memlock", explain_shallow_queue(depth, wanted_.depth, memory_need(wanted_)).text());
  }
  for (const Advice& caveat : caveats_of(port_)) {
    if (caveat.id != "port_down") warn_once(caveat.id, caveat.text());  // The link is reported with the health.
  }
}

void Attachment::warn_of_software_stamps() {
  warn_once("timestamps", fmt::format("hardware timestamps are not available ({}), so it falls back to software "
                                      "stamps, one for each batch of frames",
                                      no_timestamps_));
}

void Attachment::give_up_timestamps() {
  history().timestamps_failed = true;
  no_timestamps_ = kSenselessStamps;
  warn_of_software_stamps();
}

void Attachment::warn_once(const std::string& topic, const std::string& text) {
  if (history().said.insert(topic).second) warnings_.push_back(text);
}

void Attachment::refresh_drops(Nanos now) {
  const DropReader& own = queue_->own_drop_counter();
  const std::string shared = fmt::format("{}/ports/{}/hw_counters/out_of_buffer", port_.sysfs_path, port_.name.port);
  drops_.update(own ? own() : sysfs::number(shared), now);
}

std::string Attachment::description() const {
  const QueuePlan& plan = queue_->plan();
  std::string buffers = fmt::format("whole frames up to {} bytes", plan.slot);
  if (plan.slice != 0) buffers = fmt::format("{}{}-byte slices", plan.slot != 0 ? "whole frames or " : "", plan.slice);
  const char* drops = queue_->own_drop_counter() ? "exact drop count"
                      : dropped()                ? "shared drop count (an upper bound)"
                                                 : "no drop count";
  return fmt::format("{}{}, {}, queue depth {} ({}{}), mode {} ({}), {}, {} clock, {}", port_.part,
                     port_.netdev.empty() ? "" : " on " + port_.netdev, port_.infiniband ? "InfiniBand" : "Ethernet",
                     plan.depth, format_size(plan.pool_size()),
                     queue_->pages() == Mapping::Pages::kReservedHuge ? " in huge pages" : "", mode_name(mode()),
                     buffers, queue_->direct() ? "direct rings" : "plain verbs",
                     plan.timestamps ? "hardware" : "software", drops);
}

}  // namespace rocesniff::capture::verbs
