#include "card/device.h"

#include <algorithm>

#include "card/host.h"

namespace rocesniff::simnic {
namespace {

// More than there are cards, so that one that returns never has another's index.
constexpr int kIndexStep = 100;

BondView other_part(BondView view) {
  switch (view) {
    case BondView::kReceived: return BondView::kSent;
    case BondView::kSent: return BondView::kReceived;
    case BondView::kEvenPorts: return BondView::kOddPorts;
    case BondView::kOddPorts: return BondView::kEvenPorts;
    case BondView::kAll: break;
  }
  return view;
}

void mark_all_published(Counters& counters) {
  for (Counter& counter : counters.all()) counter.published = counter.reading();
}

}  // namespace

Device::Device(const DeviceSettings& settings, const std::string& scratch)
    : clock(settings.profile()), settings_(settings), folder_(scratch, settings), index_(settings.position) {
  for (const PortSettings& each : settings.ports) mark_all_published(ports.emplace_back(*this, each).counters);
  drained_ = std::ranges::none_of(ports, &Port::busy);
}

Port* Device::port(int number) {
  return number >= 1 && number <= std::ssize(ports) ? &ports[static_cast<std::size_t>(number - 1)] : nullptr;
}

Lock Device::lock() {
  ++waiting_for_lock_;
  Lock held(mutex_);
  --waiting_for_lock_;
  return held;
}

void Device::wait_while_stuck() const {
  while (stuck_) ::usleep(10'000);
}

void Device::show_clock() const {
  const bool busy = std::ranges::any_of(ports, [](const Port& each) { return each.faults.clock_busy; });
  for (const Context& context : contexts) context.show_clock(clock, busy);
}

void Device::publish_counters(Lock* held) {
  std::vector<std::pair<int, Counter>> changed;
  for (Port& each : ports) {
    each.update_counters();
    for (Counter& counter : each.counters.all()) {
      const Counter::Reading reading = counter.reading();
      const bool stays_absent =
          reading.state != Counter::State::kPresent && counter.published && counter.published->state == reading.state;
      if (!plugged_ || counter.published == reading || stays_absent) continue;
      counter.published = reading;
      changed.emplace_back(each.settings.name.port, counter);
    }
  }
  const std::lock_guard writing(files_mutex_);
  if (held != nullptr) held->unlock();
  for (const auto& [number, counter] : changed) folder_.write_counter(number, counter);
}

void Device::note_if_drained() {
  if (drained_ || std::ranges::any_of(ports, &Port::busy)) return;
  drained_ = true;
  publish_counters();
  Host::get().note_drained();
}

void Device::raise(ibv_event_type type, int port_number) {
  for (const Context& context : contexts) context.raise(type, static_cast<std::uint64_t>(port_number));
}

void Device::show_port(const Port& changed) {
  const std::lock_guard writing(files_mutex_);
  if (plugged_) folder_.write_port(changed.settings, changed.up());
}

void Device::set_link(Port& changed, bool up) {
  if (changed.up() == up) return;
  changed.set_up(up);
  show_port(changed);
  raise(up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, changed.settings.name.port);
}

void Device::break_contexts() {
  raise(IBV_EVENT_DEVICE_FATAL);
  for (Context& context : contexts) context.health = std::max(context.health.load(), Context::Health::kFatal);
}

void Device::unplug() {
  if (!std::exchange(plugged_, false)) return;
  const std::lock_guard writing(files_mutex_);
  folder_.remove(settings_);
  break_contexts();
  for (Context& context : contexts) context.disconnect();
}

void Device::plug() {
  if (std::exchange(plugged_, true)) return;
  index_ += kIndexStep;
  const std::lock_guard writing(files_mutex_);
  folder_.create(settings_);
  for (Port& each : ports) {
    each.update_counters();
    each.counters = Counters(profile());
    mark_all_published(each.counters);
    folder_.write_port(each.settings, each.up());
  }
}

void Device::change_counter(const Fault& fault, Port& target) {
  using enum Fault::Kind;
  target.update_counters();
  const auto amount = static_cast<std::uint64_t>(fault.amount);
  const auto change = [&fault, amount](Counter& counter) {
    if (fault.kind == kSet) counter.value = amount;
    if (fault.kind == kAdd) counter.value += amount;
    if (fault.kind == kRamp) counter.rate = static_cast<double>(amount);
    if (fault.kind == kRampAttached) counter.attached_rate = static_cast<double>(amount);
    if (fault.kind == kRemove) counter.state = Counter::State::kMissing;
    if (fault.kind == kHang) counter.state = Counter::State::kHanging;
    if (fault.kind == kUnreadable) counter.state = Counter::State::kUnreadable;
  };
  if (fault.counter == "all") {
    std::ranges::for_each(target.counters.all(), change);
  } else {
    change(target.counters[fault.counter]);
  }
}

void Device::inject(const Fault& fault, Port& target) {
  using enum Fault::Kind;
  const auto amount = static_cast<std::uint64_t>(fault.amount);
  const DmaScope dma;
  switch (fault.kind) {
    case kFail:
      failures_[static_cast<std::size_t>(fault.call)].error = fault.error;
      failures_[static_cast<std::size_t>(fault.call)].times = fault.amount;
      break;
    case kHeal:
      for (Failure& failure : failures_) failure.times = 0;
      stuck_ = false;
      target.faults = {};
      for (Counter& counter : target.counters.all()) counter.state = Counter::State::kPresent;
      break;
    case kPortDown:
    case kPortUp: set_link(target, fault.kind == kPortUp); break;
    case kDeviceFatal: break_contexts(); break;
    case kUnplug: unplug(); break;
    case kPlug: plug(); break;
    case kCqOverrun:
      for (const Qp* qp : target.sniffers()) qp->completions->overrun();
      break;
    case kQpFatal:
      for (Qp* qp : target.sniffers()) {
        qp->async_events += qp->context->raise(IBV_EVENT_QP_FATAL, reinterpret_cast<std::uintptr_t>(qp->user_object));
        qp->fail();
      }
      break;
    case kLongFrame:
    case kLongFrameFatal:
      target.send_long_frame(static_cast<std::uint32_t>(amount), fault.kind == kLongFrameFatal);
      break;
    case kSlicingFails: target.faults.slicing_fails = true; break;
    case kZeroStamps: target.faults.zero_stamps = true; break;
    case kBadTxIcrc: target.faults.bad_tx_icrc = true; break;
    case kBlind: target.faults.blind = true; break;
    case kNoInterrupts: target.faults.no_interrupts = true; break;
    case kClockBusy: target.faults.clock_busy = true; break;
    case kBurst: target.burst(amount); break;
    case kStuckPoll: stuck_ = true; [[fallthrough]];
    case kEmptyWakeup:
      for (const Qp* qp : target.sniffers()) {
        if (qp->completions->armed) qp->completions->fire();
      }
      break;
    case kClockDrift: clock.drift(steady_now(), fault.amount); break;
    case kClockStep: clock.step(fault.amount); break;
    case kClockWrap: clock.wrap_after(steady_now(), fault.amount); break;
    case kSet:
    case kAdd:
    case kRamp:
    case kRampAttached:
    case kRemove:
    case kHang:
    case kUnreadable: change_counter(fault, target); break;
    case kCommandTime: target.command_time = fault.amount; break;
    case kVfTraffic:
      for (const char* counter : {"rx_packets_phy", "tx_packets_phy"})
        change_counter({.kind = kRamp, .amount = fault.amount, .counter = counter}, target);
      break;
    case kAddGid:
      target.settings.gids.push_back(fault.address);
      show_port(target);
      raise(IBV_EVENT_GID_CHANGE, target.settings.name.port);
      break;
    case kMtu:
      target.settings.mtu = static_cast<std::uint32_t>(amount);
      show_port(target);
      break;
    case kAddOwner: target.settings.owners.push_back(fault.owner); break;
    case kRemoveOwner:
      std::erase_if(target.settings.owners, [amount](const Owner& owner) { return owner.local_qp == amount; });
      break;
    case kFailOwner:
      for (Owner& owner : target.settings.owners) owner.failed |= owner.local_qp == amount;
      break;
    case kFailover: target.settings.bond = other_part(target.settings.bond); break;
  }
  show_clock();
  woken_.notify_one();
}

}  // namespace rocesniff::simnic
