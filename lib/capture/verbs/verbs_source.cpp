#include "rocesniff/capture/verbs/verbs_source.h"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <cmath>
#include <limits>

#include "rocesniff/base/latest.h"
#include "rocesniff/base/text.h"
#include "rocesniff/capture/system_offset.h"
#include "rocesniff/capture/verbs/arrivals.h"
#include "rocesniff/capture/verbs/attachment.h"
#include "rocesniff/capture/verbs/copy_budget.h"
#include "rocesniff/capture/verbs/pcie_slot.h"

namespace rocesniff::capture {
namespace verbs {
namespace {

// Counters, the link and the MTU each cost a firmware command or a lock that the whole host shares.
constexpr Nanos kSlowChecksEvery = 500 * kMillisecond;
// While frames come faster than they are taken, the queue is refilled a quarter at a time. What is lost then lies
// between long unbroken runs, which can still be diagnosed.
constexpr std::uint32_t kWindowsInQueue = 4;
// A consumer that has been behind for this long gets slices whatever the copy budget: it then sees far more frames.
constexpr Nanos kOverloadedAfter = kSecond;
constexpr int kMostEventsAtOnce = 256;

std::string describe_fault(QueueFault fault) {
  const char* status = ibv_wc_status_str(static_cast<ibv_wc_status>(fault.status));
  switch (fault.kind) {
    case QueueFault::Kind::kNone: return "";
    case QueueFault::Kind::kCompletion: return fmt::format("a receive failed ({})", status);
    case QueueFault::Kind::kLongFrame: return "a frame longer than its buffer stopped the QP";
    case QueueFault::Kind::kSlicing: return fmt::format("a sliced receive failed ({})", status);
    case QueueFault::Kind::kPoll:
      if (fault.error == EBADMSG)
        return "reading the rings directly gave a completion that is unknown, or not what verbs gave";
      return fmt::format("polling the CQ failed ({})", errno_text(fault.error));
    case QueueFault::Kind::kPost: return fmt::format("ibv_post_recv failed ({})", errno_text(fault.error));
    case QueueFault::Kind::kNotify: return fmt::format("waiting on the CQ failed ({})", errno_text(fault.error));
  }
  return "";
}

// The two groups of members belong to the two threads of the Source contract; the atomics and `readings_` join them.
class VerbsSource final : public Source {
 public:
  explicit VerbsSource(const VerbsOptions& options)
      : attachment_(options),
        queue_(attachment_.queue()),
        plan_(queue_.plan()),
        link_(attachment_.port().infiniband ? wire::Link::kInfiniBand : wire::Link::kEthernet),
        windowed_(attachment_.mode() == Mode::kAuto && plan_.slice == 0),
        ring_(queue_.ring()),
        budget_(options.copy_budget, plan_.pool_size(), steady_now()),
        clock_(start_clock(attachment_)),
        link_up_(attachment_.port().link_up),
        slot_(options.pcie_budget ? std::nullopt
                                  : PcieSlot::find(attachment_.port().sysfs_path, attachment_.port().name.port)),
        hardware_clock_(clock_.uses_hardware()),
        pcie_rate_(slot_ ? slot_->spare() : options.pcie_budget.value_or(std::numeric_limits<double>::infinity())) {
    const RdmaPort& port = attachment_.port();
    info_ = {.device = port.name.device,
             .port = port.name.port,
             .netdev = port.netdev,
             .sysfs_path = port.sysfs_path,
             .queue_depth = plan_.depth,
             .direct_rings = queue_.direct(),
             .description = attachment_.description()};
  }

  ~VerbsSource() override {
    PortHistory& history = attachment_.history();
    history.clock_reached = clock_.now();
    const QueueFault::Kind kind = ring_.fault().kind;
    if (kind == QueueFault::Kind::kSlicing) history.slicing_failed = true;
    if (kind == QueueFault::Kind::kPoll && queue_.direct()) history.direct_failed = true;
    if (kind == QueueFault::Kind::kLongFrame && plan_.slice == 0) {
      history.least_slot = plan_.slot < kLargestJumboFrame ? kLargestJumboFrame : kLongestFrame;
    }
  }

  Poll poll(std::span<wire::Frame> frames) override {
    // Read first: a CQ that is empty after this has nothing more to give.
    const bool stopping = stopping_.load(std::memory_order_acquire);
    const ReceiveRing::Harvest harvest = ring_.harvest(frames);
    const Nanos steady = steady_now();
    if (ring_.starved()) clock_.note_starved(steady);
    if (readings_.refresh()) clock_.observe(readings_.current(), steady);
    clock_.stamp(frames.first(harvest.count), steady);
    if (harvest.count > 0)
      arrivals_.add(harvest.count, harvest.wire_bytes, frames.front().time + clock_.steady_offset(), steady);
    budget_.charge(harvest.copied_bytes, steady);
    charge_pcie(harvest.copied_bytes + harvest.completions * kCompletionSize, steady);
    const bool keeping_up = harvest.caught_up && !ring_.starved();
    if (keeping_up) kept_up_at_ = steady;
    overloaded_ = steady - kept_up_at_ > kOverloadedAfter;
    refill(keeping_up);

    if (harvest.blind_before) ran_empty_.store(true, std::memory_order_relaxed);
    oversized_.store(ring_.oversized(), std::memory_order_relaxed);
    hardware_clock_.store(clock_.uses_hardware(), std::memory_order_relaxed);
    if (ring_.fault()) stop(ring_.fault());
    return {.count = harvest.count,
            .token = harvest.token,
            .link = link_,
            .blind_before = harvest.blind_before,
            .half_full = harvest.half_full,
            .ended = harvest.count == 0 && (stopping || ring_.fault()),
            .slack = harvest.caught_up ? arrivals_.caught_up(steady) : 0,
            .now = clock_.now(),
            .system_offset = clock_.steady_offset() + system_offset_.at(steady),
            .upcoming = harvest.upcoming};
  }

  void release(std::uint64_t token) override {
    ring_.release(token);
    refill(false);
  }

  void arm() override {
    if (stopping_.load(std::memory_order_relaxed)) return;
    if (const int error = queue_.arm()) stop({.kind = QueueFault::Kind::kNotify, .error = error});
  }

  void woke() override {
    if (const int error = queue_.take_wakeups()) stop({.kind = QueueFault::Kind::kNotify, .error = error});
  }

  int wait_fd() const override { return queue_.wakeup_fd(); }

  void set_icrcs_wanted(bool wanted) override { icrcs_wanted_ = wanted; }

  void set_intake(bool open) override {
    intake_open_ = open;
    refill(false);
  }

  const SourceInfo& info() const override { return info_; }
  int event_fd() const override { return attachment_.card().context()->async_fd; }

  SourceHealth service() override {
    take_events();
    if (const QueueFault fault = fault_.load(std::memory_order_relaxed)) fail(describe_fault(fault));
    const Nanos now = steady_now();
    const bool stopping = stopping_.load(std::memory_order_relaxed);
    // The first drops are read at once, since load is shed only when they are known.
    const bool may_have_begun_to_drop = ran_empty_.exchange(false, std::memory_order_relaxed) && may_read_early_;
    const bool due = stopping || now >= next_slow_check_;
    if (due || may_have_begun_to_drop) {
      const std::optional<std::uint64_t> before = attachment_.dropped();
      attachment_.refresh_drops(now);
      may_read_early_ = due && attachment_.dropped() == before;
    }
    if (due) next_slow_check_ = now + kSlowChecksEvery;
    if (due && !stopping) check_port();
    const bool hardware_clock = service_clock();

    SourceHealth health{.link_up = link_up_,
                        .failure = failure_,
                        .mode = std::string(mode_name(attachment_.mode())),
                        .slicing = plan_.slice != 0,
                        .hardware_clock = hardware_clock,
                        .dropped = attachment_.dropped(),
                        .dropped_is_upper_bound = !queue_.own_drop_counter(),
                        .oversized = oversized_.load(std::memory_order_relaxed)};
    service_pcie(health, now);
    if (identity_changed_) health.local = attachment_.card().identity(attachment_.port());
    if (health.local) identity_changed_ = false;
    if (health.oversized > 0) {
      attachment_.warn_once("oversized", "a frame was longer than its buffer and is lost; such frames are counted");
    }
    health.warnings = attachment_.take_warnings();
    return health;
  }

  void detach() override {
    queue_.detach();
    stopping_.store(true, std::memory_order_release);
  }

 private:
  static PortClock start_clock(Attachment& attachment) {
    const auto& reading = attachment.first_clock_reading();
    const Nanos start = reading && reading->cycles ? reading->steady : steady_now();
    return {start, attachment.history().clock_reached, reading,
            [&card = attachment.card()] { return card.read_counter(); }};
  }

  void refill(bool keeping_up) {
    if (!intake_open_ || stopping_.load(std::memory_order_relaxed) || (windowed_ && !budget_.lasts())) return;
    if (!pcie_.lasts()) {
      if (ring_.starved()) starved_for_pcie_.store(true, std::memory_order_relaxed);
    } else if (keeping_up || ring_.refillable() >= plan_.depth / kWindowsInQueue) {
      ring_.refill(affordable_whole());
    }
  }

  ReceiveRing::Whole affordable_whole() const {
    using enum ReceiveRing::Whole;
    if (!icrcs_wanted_ || !pcie_.allows_sample()) return kNone;
    if (arrivals_.fast_and_above(budget_.rate())) return kThinSample;
    return budget_.lasts() && !overloaded_ && pcie_.allows_whole_frames() ? kAll : kSample;
  }

  void charge_pcie(std::uint64_t bytes, Nanos steady) {
    pcie_.charge(bytes, pcie_rate_.load(std::memory_order_relaxed), steady);
    pcie_bytes_.store(pcie_bytes_.load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
  }

  void service_pcie(SourceHealth& health, Nanos now) {
    const std::uint64_t bytes = pcie_bytes_.load(std::memory_order_relaxed);
    health.pcie_bytes = bytes;
    const double rate = pcie_rate_.load(std::memory_order_relaxed);
    if (std::isfinite(rate)) health.pcie_budget = rate;
    if (starved_for_pcie_.exchange(false, std::memory_order_relaxed)) {
      const std::string bound = slot_ ? fmt::format("what its slot ({}) has to spare", slot_->name()) : "--pcie-budget";
      attachment_.warn_once("pcie", fmt::format("it captures in windows, to keep within {}: {}. --slice 128 needs "
                                                "less, and --pcie-budget none lifts the bound",
                                                bound, format_bit_rate(rate)));
    }
    if (!slot_) return;
    slot_->update(bytes, now);
    pcie_rate_.store(slot_->spare(), std::memory_order_relaxed);
  }

  void stop(QueueFault fault) {
    if (!fault_.load(std::memory_order_relaxed)) fault_.store(fault, std::memory_order_relaxed);
    stopping_.store(true, std::memory_order_release);
  }

  void fail(const std::string& reason) {
    if (failure_.empty()) failure_ = reason;
    stopping_.store(true, std::memory_order_release);
  }

  void take_events() {
    for (int taken = 0; taken < kMostEventsAtOnce; ++taken) {
      ibv_async_event event{};
      if (ibv_get_async_event(attachment_.card().context(), &event) != 0) {
        if (errno != EAGAIN && errno != EINTR) fail("the device was removed, or its driver unloaded");
        return;
      }
      handle(event);
      ibv_ack_async_event(&event);
    }
  }

  void handle(const ibv_async_event& event) {
    switch (event.event_type) {
      case IBV_EVENT_PORT_ACTIVE:
      case IBV_EVENT_PORT_ERR:
        if (event.element.port_num != info_.port) return;
        link_up_ = event.event_type == IBV_EVENT_PORT_ACTIVE;
        identity_changed_ |= link_up_;
        return;
      case IBV_EVENT_GID_CHANGE:
      case IBV_EVENT_LID_CHANGE: identity_changed_ = true; return;
      case IBV_EVENT_CQ_ERR: return fail("the card reported a CQ error");
      case IBV_EVENT_QP_FATAL: return fail("the card reported a fatal QP error");
      case IBV_EVENT_DEVICE_FATAL: return fail("the device had a fatal error, or was reset or removed");
      default: return;
    }
  }

  void check_port() {
    link_up_ = attachment_.card().link_up(info_.port).value_or(link_up_);
    if (plan_.slice == 0 && attachment_.slot_for_mtu().value_or(0) > plan_.slot) {
      fail("the MTU has risen, so the buffers must grow");
    }
  }

  // Returns whether frames have the card's stamps.
  bool service_clock() {
    if (!plan_.timestamps) return false;
    if (!hardware_clock_.load(std::memory_order_relaxed)) {
      attachment_.give_up_timestamps();
      return false;
    }
    if (const auto reading = failure_.empty() ? attachment_.card().read_clock() : std::nullopt) {
      readings_.draft() = *reading;
      readings_.publish();
      if (!reading->cycles) {
        attachment_.warn_once("clock",
                              "the card's clock cannot be read, so its timestamps are tied to system time by "
                              "when frames arrive. Gaps are exact; times may be a little late");
      }
    }
    return true;
  }

  Attachment attachment_;
  SnifferQueue& queue_;
  const QueuePlan plan_;
  const wire::Link link_;
  const bool windowed_;  // With no slices to fall back on, the budget holds requests back.
  SourceInfo info_;

  // Capture thread.
  ReceiveRing& ring_;
  CopyBudget budget_;
  PcieBudget pcie_;
  PortClock clock_;
  Arrivals arrivals_{plan_.depth, steady_now()};
  SystemOffset system_offset_;
  Nanos kept_up_at_ = steady_now();
  bool overloaded_ = false;
  bool icrcs_wanted_ = true;
  bool intake_open_ = true;

  // Supervising thread.
  bool link_up_;
  std::optional<PcieSlot> slot_;  // Absent unless it sets the PCIe budget.
  bool identity_changed_ = true;
  bool may_read_early_ = false;
  Nanos next_slow_check_ = 0;
  std::string failure_;

  Latest<ClockReading> readings_;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> hardware_clock_;
  std::atomic<double> pcie_rate_;
  std::atomic<std::uint64_t> pcie_bytes_{0};
  std::atomic<bool> ran_empty_{false};
  std::atomic<bool> starved_for_pcie_{false};
  std::atomic<std::uint64_t> oversized_{0};
  std::atomic<QueueFault> fault_{QueueFault{}};
  static_assert(std::atomic<QueueFault>::is_always_lock_free);
};

}  // namespace
}  // namespace verbs

Mode parse_mode(std::string_view text) {
  for (const Mode mode : {Mode::kAuto, Mode::kFull, Mode::kHeaders}) {
    if (text == mode_name(mode)) return mode;
  }
  throw UsageError(fmt::format("'{}' is not a mode. Use auto, full or headers", printable(text)));
}

Rings parse_rings(std::string_view text) {
  if (text == "direct") return Rings::kDirect;
  if (text == "verbs") return Rings::kVerbs;
  throw UsageError(fmt::format("'{}' is neither direct nor verbs", printable(text)));
}

std::string_view mode_name(Mode mode) {
  switch (mode) {
    case Mode::kFull: return "full";
    case Mode::kHeaders: return "headers";
    case Mode::kAuto: break;
  }
  return "auto";
}

std::unique_ptr<Source> open_verbs_source(const VerbsOptions& options) {
  return std::make_unique<verbs::VerbsSource>(options);
}

}  // namespace rocesniff::capture
