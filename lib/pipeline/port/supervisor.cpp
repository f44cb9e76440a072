#include "rocesniff/pipeline/port/supervisor.h"

#include <limits>

#include "rocesniff/base/log.h"
#include "rocesniff/base/system.h"

namespace rocesniff::pipeline {
namespace {

constexpr Nanos kServiceInterval = 100 * kMillisecond;
// Opening a device whose node is missing takes five seconds by itself.
constexpr Nanos kLongestDriverCall = 15 * kSecond;
constexpr Nanos kNotBusy = std::numeric_limits<Nanos>::max();
// A source that lasted this long was sound, so the backoff starts again.
constexpr Nanos kStable = 10 * kSecond;
constexpr Nanos kRepeatReasonAfter = 10 * kMinute;

// Naps make batches large and wake-ups few. The queue must outlast one at 40 million frames a second, and software
// timestamps are only as fine as the naps are short.
Nanos longest_nap(const capture::SourceInfo& info, bool hardware_clock) {
  constexpr Nanos kFastestFrame = 25;
  return std::min(static_cast<Nanos>(info.queue_depth) * kFastestFrame,
                  hardware_clock ? RxStage::kLongestNap : 20 * kMicrosecond);
}

}  // namespace

Supervisor::Supervisor(PortPlan plan, PortPipeline& pipeline, const Options& options, std::optional<Pause> pause,
                       Wakeup& news)
    : plan_(std::move(plan)),
      pipeline_(pipeline),
      news_(news),
      label_(plan_.kind == PortPlan::Kind::kFile ? plan_.name.device : plan_.name.to_string()),
      udp_port_(options.store.udp_port),
      check_tx_icrc_(options.sources.check_tx_icrc.value_or(true)),
      busy_since_(kNotBusy),
      given_{.pause = pause, .local_networks = options.settings.local_networks},
      backoff_(options.sources.reopen_delay) {
  status_.live = plan_.kind != PortPlan::Kind::kFile;
  status_.sysfs_path = plan_.location.sysfs_path;
  status_.netdev = plan_.location.netdev;
  send_orders();
  read_orders();
}

void Supervisor::start() {
  thread_ = std::thread([this] { run(); });
}

Supervisor::~Supervisor() {
  stop();
  join();
}

void Supervisor::send_orders() {
  orders_.draft() = given_;
  orders_.publish();
  pipeline_.supervisor_wakeup.ring();
}

void Supervisor::set_pause(const std::optional<Pause>& pause) {
  if (std::exchange(given_.pause, pause) != pause) send_orders();
}

void Supervisor::set_guarded(const std::string& reason) {
  if (std::exchange(given_.guard_reason, reason) != reason) send_orders();
}

void Supervisor::set_settings(const LiveSettings& settings) {
  given_.local_networks = settings.local_networks;
  send_orders();
}

void Supervisor::stop() {
  given_.stopping = true;
  send_orders();
  if (!thread_.joinable()) set_state(PortState::kEnded);  // It never started.
}

void Supervisor::join() {
  if (thread_.joinable()) thread_.join();
}

CaptureStatus Supervisor::status() {
  reports_.refresh();
  CaptureStatus status = reports_.current().status;
  if (status.state == PortState::kPaused && given_.pause) status.paused_until = given_.pause->until;
  return status;
}

const CaptureStatus& Supervisor::status_for_poller() {
  for_poller_.refresh();
  return for_poller_.current();
}

wire::Direction Supervisor::direction(const wire::Address& src, const wire::Address& dst) const {
  return reports_.current().local.direction(src, dst, nullptr);
}

std::string Supervisor::failure() {
  reports_.refresh();
  return reports_.current().failure;
}

const Supervisor::Orders& Supervisor::read_orders() {
  if (orders_.refresh()) {
    update_decoding();
    publish();
  }
  return orders_.current();
}

// The poller's goes first, so that a sample which the main thread asks for is no older than what made it ask.
void Supervisor::publish() {
  for_poller_.draft() = status_;
  for_poller_.publish();
  reports_.draft() = {status_, local_, failure_};
  reports_.publish();
}

bool Supervisor::stuck(Nanos now) const {
  // A file has no driver, and may wait for a disk.
  return plan_.kind != PortPlan::Kind::kFile && busy_since_ < now - kLongestDriverCall;
}

void Supervisor::sleep(Nanos timeout, int wake_fd) {
  busy_since_ = kNotBusy;
  pipeline_.supervisor_wakeup.wait(timeout, wake_fd);
  busy_since_ = steady_now();
}

void Supervisor::run() {
  name_this_thread("port-" + plan_.name.device);
  while (wait_until_wanted()) {
    busy_since_ = steady_now();
    std::unique_ptr<capture::Source> source = open();
    if (source == nullptr) continue;
    const Nanos opened_at = steady_now();
    const std::string failure = capture(*source);
    source.reset();
    if (plan_.kind == PortPlan::Kind::kFile) {
      failure_ = failure;
      break;
    }
    if (steady_now() - opened_at >= kStable) {
      backoff_.reset();
      logged_reason_.clear();
    }
    if (!failure.empty()) wait_to_retry(failure.starts_with(plan_.name.device) ? failure : label_ + ": " + failure);
  }
  plan_.opened.reset();
  pipeline_.call([](AnalysisStage& stage) { stage.tracker().finish(); });
  for (bool flushed = false; !flushed;) pipeline_.call([&](AnalysisStage& stage) { flushed = stage.flush(); });
  busy_since_ = kNotBusy;
  set_state(PortState::kEnded);
}

// Waits while the port is paused or guarded. False once it is to stop.
bool Supervisor::wait_until_wanted() {
  for (;;) {
    pipeline_.supervisor_wakeup.arm();
    if (wanted()) return true;
    const Orders& orders = orders_.current();
    if (orders.stopping) return false;
    const PortState state = orders.pause ? PortState::kPaused : PortState::kGuarded;
    const std::string reason =
        orders.pause ? "paused on request; rocesniff resume ends the pause" : orders.guard_reason;
    const bool changed = status_.state != state;
    plan_.opened.reset();
    if (changed) pipeline_.call([](AnalysisStage& stage) { stage.flush(); });
    if (changed && state == PortState::kPaused) log::info("{}: {}", label_, reason);
    set_state(state, reason);
    backoff_.reset();
    logged_reason_.clear();
    sleep(kMinute);
  }
}

std::unique_ptr<capture::Source> Supervisor::open() {
  try {
    return plan_.opened ? std::move(plan_.opened) : plan_.open();
  } catch (const capture::OpenError& error) {
    wait_to_retry(error.what(), error.kind());
  } catch (const std::exception& error) {
    wait_to_retry(label_ + ": " + error.what());
  }
  return nullptr;
}

// Returns why the source failed; nothing if it ended, or is no longer wanted.
std::string Supervisor::capture(capture::Source& source) {
  const capture::SourceInfo& info = source.info();
  // A port that fails again at once does not fill the log.
  if (std::exchange(logged_failure_, false) || logged_reason_.empty()) log::info("{}: {}", label_, info.description);
  status_.description = info.description;
  status_.netdev = info.netdev;
  status_.sysfs_path = info.sysfs_path;
  status_.queue_depth = info.queue_depth;
  status_.reopens += std::exchange(opened_before_, true) ? 1 : 0;
  earlier_dropped_ = status_.dropped.value_or(0);
  earlier_oversized_ = status_.oversized;
  earlier_pcie_bytes_ = status_.pcie_bytes.value_or(0);

  capture::SourceHealth health = source.service();
  note_health(health);
  pipeline_.rx.set_longest_nap(plan_.kind == PortPlan::Kind::kVerbs ? longest_nap(info, health.hardware_clock) : 0);
  pipeline_.rx.lend(source);
  pipeline_.capture_wakeup->ring();
  while (health.failure.empty()) {
    set_state(health.link_up ? PortState::kCapturing : PortState::kLinkDown,
              health.link_up ? "" : "the link is down; capture resumes when it is up");
    pipeline_.supervisor_wakeup.arm();
    if (!wanted() || pipeline_.rx.drained()) break;
    sleep(kServiceInterval, source.event_fd());
    note_health(health = source.service());
  }

  drain(source);
  const capture::SourceHealth last = source.service();
  note_health(last);
  if (!health.failure.empty()) return health.failure;
  return last.failure.empty() && status_.live && wanted() ? "the capture was interrupted" : last.failure;
}

void Supervisor::drain(capture::Source& source) {
  source.detach();
  for (pipeline_.supervisor_wakeup.arm(); !pipeline_.rx.drained(); pipeline_.supervisor_wakeup.arm()) {
    pipeline_.capture_wakeup->ring();
    sleep(10 * kMillisecond);
  }
}

void Supervisor::note_health(const capture::SourceHealth& health) {
  for (const std::string& warning : health.warnings) {
    log::warn("{}{}", warning.starts_with(plan_.name.device) ? "" : label_ + ": ", warning);
  }
  pipeline_.rx.set_dropped(health.dropped);
  status_.serviced_at = steady_now();
  status_.mode = health.mode;
  status_.slicing = health.slicing;
  status_.hardware_clock = health.hardware_clock;
  if (health.dropped) status_.dropped = earlier_dropped_ + *health.dropped;
  status_.dropped_is_upper_bound = health.dropped_is_upper_bound;
  status_.oversized = earlier_oversized_ + health.oversized;
  if (health.pcie_bytes) status_.pcie_bytes = earlier_pcie_bytes_ + *health.pcie_bytes;
  status_.pcie_budget = health.pcie_budget;
  if (health.local) {
    identity_ = *health.local;
    status_.own_addresses = identity_.addresses;
    update_decoding();
  }
  publish();
}

void Supervisor::update_decoding() {
  const auto& networks = orders_.current().local_networks;
  wire::LocalIdentity local = identity_;
  local.networks.insert(local.networks.end(), networks.begin(), networks.end());
  local_ = std::move(local);
  pipeline_.rx.set_decode_options({.udp_port = udp_port_, .check_tx_icrc = check_tx_icrc_, .local = local_});
}

void Supervisor::wait_to_retry(const std::string& reason, capture::OpenError::Kind kind) {
  const Nanos now = steady_now();
  if (reason != logged_reason_ || now - reason_logged_at_ >= kRepeatReasonAfter) {
    logged_failure_ = true;
    log::error("{}. Trying again until it works", reason);
    logged_reason_ = reason;
    reason_logged_at_ = now;
  }
  set_state(PortState::kWaiting, reason);
  const Nanos until = now + backoff_.next(kind);
  for (pipeline_.supervisor_wakeup.arm(); wanted() && steady_now() < until; pipeline_.supervisor_wakeup.arm()) {
    sleep(until - steady_now());
  }
}

void Supervisor::set_state(PortState state, std::string reason) {
  const PortState before = std::exchange(status_.state, state);
  status_.reason = std::move(reason);
  publish();
  if (state == before) return;
  if (state == PortState::kLinkDown) log::warn("{}: the link is down; capture resumes when it is up", label_);
  if (state == PortState::kCapturing && before == PortState::kLinkDown) log::info("{}: the link is up", label_);
  news_.ring();
}

bool Supervisor::wanted() {
  const Orders& orders = read_orders();
  return !orders.stopping && !orders.pause && orders.guard_reason.empty();
}

}  // namespace rocesniff::pipeline
