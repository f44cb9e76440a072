#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "card/clock.h"
#include "card/objects.h"
#include "card/port.h"
#include "setup/sysfs.h"

namespace rocesniff::simnic {

using Lock = std::unique_lock<std::mutex>;

// One card. Its mutex guards it, its ports and every object opened on it; a poll takes it once for a batch.
class Device : public ibv_device {
 public:
  Device(const DeviceSettings& settings, const std::string& scratch);

  Lock lock() { return Lock(mutex_); }
  const Profile& profile() const { return settings_.profile(); }
  std::uint64_t guid() const { return settings_.guid(); }
  // Null if there is no such port.
  Port* port(int number);
  int verbs_ports() const { return static_cast<int>(ports.size()) + settings_.representors(); }
  // The same, but a representor stands for the first port.
  Port* wire_of(int number) { return port(number > std::ssize(ports) && number <= verbs_ports() ? 1 : number); }
  bool plugged() const { return plugged_; }
  int index() const { return index_; }

  // The errno that `fail=` has in store for this call, or 0.
  int injected_error(Call call) {
    Failure& failure = failures_[static_cast<std::size_t>(call)];
    if (failure.times == 0) return 0;
    --failure.times;
    return failure.error;
  }
  // A fault of the whole card ignores `port`.
  void inject(const Fault& fault, Port& port);
  // Lets paced traffic catch up with the present.
  void catch_up();
  // Sets the channels' timers anew, after a change in when frames will come.
  void reschedule();
  // Brings the counter files up to date. `held`, if given, is unlocked before they are written.
  void publish_counters(Lock* held = nullptr);
  // Tells the host once that this card's traffic has all been polled.
  void note_if_drained();

  CardClock clock;
  bool polls_are_stuck = false;
  std::deque<Port> ports;
  std::vector<Context*> contexts;
  std::uint64_t opens = 0;
  std::uint32_t next_handle = 0x100;  // Of QPs, keys and counters.

 private:
  struct Failure {
    int error = 0;
    std::int64_t times = 0;
  };

  void raise(ibv_event_type type, int port_number = 0);
  void show_port(const Port& port);
  void set_link(Port& port, bool up);
  void break_contexts();
  void unplug();
  void plug();
  void change_counter(const Fault& fault, Port& port);

  std::mutex mutex_;
  std::mutex files_mutex_;  // Taken after `mutex_`.
  DeviceSettings settings_;
  DeviceFolder folder_;
  std::array<Failure, static_cast<std::size_t>(Call::kCount)> failures_{};
  bool plugged_ = true;
  bool drained_ = false;
  int index_;
};

}  // namespace rocesniff::simnic
