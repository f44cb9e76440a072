#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "card/clock.h"
#include "card/objects.h"
#include "card/port.h"
#include "setup/sysfs.h"

namespace rocesniff::simnic {

using Lock = std::unique_lock<std::mutex>;

// One card. Its mutex guards it, its ports and every object opened on it. Polling, posting and arming never take it.
class Device {
 public:
  static constexpr std::uint32_t kMlx4CqeSize = 64;

  Device(const DeviceSettings& settings, const std::string& scratch);

  Lock lock();
  const std::string& name() const { return settings_.name; }
  const DeviceFolder& folder() const { return folder_; }
  const Profile& profile() const { return settings_.profile(); }
  std::uint64_t guid() const { return settings_.guid(); }
  // Null if there is no such port.
  Port* port(int number);
  int verbs_ports() const { return static_cast<int>(ports.size()) + settings_.representors(); }
  // The same, but a representor stands for the first port.
  Port* wire_of(int number) { return port(number > std::ssize(ports) && number <= verbs_ports() ? 1 : number); }
  bool plugged() const { return plugged_; }
  int index() const { return index_; }
  // Of objects and counters.
  std::uint32_t new_handle() { return ++last_handle_; }
  bool has_issued(std::uint32_t handle) const { return handle > 0 && handle <= last_handle_; }

  // The errno that `fail=` has in store for this call, or 0. Neither this nor the next needs the mutex.
  int injected_error(Call call) {
    Failure& failure = failures_[static_cast<std::size_t>(call)];
    return failure.times > 0 && failure.times-- > 0 ? failure.error.load() : 0;
  }
  void wait_while_stuck() const;
  bool stuck() const { return stuck_; }
  // A fault of the whole card ignores `port`.
  void inject(const Fault& fault, Port& port);
  // Reads the doorbells, and lets paced traffic catch up with the present.
  void catch_up();
  // Has the silicon look again, after a change in when frames will come.
  void wake();
  // Brings the clock's registers up to date.
  void show_clock() const;
  // Brings the counter files up to date. `held`, if given, is unlocked before they are written.
  void publish_counters(Lock* held = nullptr);
  // Tells the host once that this card's traffic has all been polled.
  void note_if_drained();

  CardClock clock;
  std::deque<Port> ports;
  std::list<Context> contexts;
  std::uint64_t opens = 0;

 private:
  struct Failure {
    std::atomic<int> error{0};
    std::atomic<std::int64_t> times{0};
  };

  [[noreturn]] void run_silicon();
  // Returns whether frames moved.
  bool take_turn(bool unpaced_too);
  bool awaits_program() const;
  void raise(ibv_event_type type, int port_number = 0);
  void show_port(const Port& port);
  void set_link(Port& port, bool up);
  void break_contexts();
  void unplug();
  void plug();
  void change_counter(const Fault& fault, Port& port);

  std::mutex mutex_;
  std::atomic<int> waiting_for_lock_{0};
  std::condition_variable woken_;
  bool silicon_started_ = false;
  std::atomic<bool> stuck_{false};
  std::uint32_t last_handle_ = 0;
  std::mutex files_mutex_;  // Taken after `mutex_`.
  DeviceSettings settings_;
  DeviceFolder folder_;
  std::array<Failure, static_cast<std::size_t>(Call::kCount)> failures_{};
  bool plugged_ = true;
  bool drained_ = false;
  int index_;
};

}  // namespace rocesniff::simnic
