#include "card/host.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "card/cpu_account.h"
#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"
#include "setup/control_address.h"

namespace rocesniff::simnic {
namespace {

constexpr Nanos kRefreshPeriod = 50 * kMillisecond;

std::atomic<Host*> started_host{nullptr};

bool hits_whole_card(Fault::Kind kind) {
  using enum Fault::Kind;
  return kind == kDeviceFatal || kind == kClockStep || kind == kClockWrap;
}

std::uint64_t whole_pages(std::uint64_t bytes) {
  const auto page = static_cast<std::uint64_t>(::getpagesize());
  return (bytes + page - 1) / page * page;
}

std::string read_request(const Fd& client) {
  constexpr std::size_t kLongest = 1 << 20;
  const timeval patience{.tv_sec = 5, .tv_usec = 0};
  ::setsockopt(client.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  std::string line;
  std::array<char, 4096> part{};
  while (!line.ends_with('\n') && line.size() < kLongest) {
    const ssize_t got = ::read(client.get(), part.data(), part.size());
    if (got <= 0) break;
    line.append(part.data(), static_cast<std::size_t>(got));
  }
  return line;
}

[[gnu::destructor]] void write_stats_at_exit() {
  if (Host* host = Host::started()) host->write_stats_file();
}

}  // namespace

void start_card_thread(const char* name, std::function<void()> work) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(work));
  ::pthread_setname_np(thread.native_handle(), name);
  thread.detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Host& Host::get() {
  static Host* const host = [] {
    try {
      const char* scratch = std::getenv(kScratchVariable);
      if (scratch == nullptr) throw Error("this library works only under simnic -- COMMAND");
      return new Host(scratch);
    } catch (const std::exception& error) {
      fmt::print(stderr, "simnic: {}\n", error.what());
      std::_Exit(1);
    }
  }();
  return *host;
}

Host* Host::started() {
  Host* host = started_host;
  return host != nullptr && host->process_ == ::getpid() ? host : nullptr;
}

Host::Host(const std::string& scratch)
    : settings_(load_settings(scratch)), sysfs_root_(DeviceFolder::sysfs_root(scratch)), process_(::getpid()) {
  for (const DeviceSettings& device : settings_.devices) {
    if (std::ranges::any_of(devices_.emplace_back(device, scratch).ports, &Port::busy)) ++busy_devices_;
  }
  end_is_pending_ = settings_.end_signal != 0 && busy_devices_ > 0;
  start_ = steady_now();
  for (const Fault& fault : settings_.faults) accept_fault(fault);
  for (Device& device : devices_) device.publish_counters();
  listener_ = ControlAddress(scratch).listen();
  started_host = this;
  start_card_thread("simnic", [this] { serve(); });
}

void Host::serve() {
  CardWork work;
  for (Nanos next_refresh = start_ + kRefreshPeriod;; work.settle()) {
    wakeup_.arm();
    if (end_is_pending_ && busy_devices_ == 0) signal_end();
    const Nanos next_fault = timed_faults_.empty() ? traffic::kNever : start_ + *timed_faults_.back().at_time;
    wakeup_.wait(std::min(next_refresh, next_fault) - steady_now(), listener_.get());
    if (const Fd client{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) answer(client);
    inject_due_faults();
    if (steady_now() < next_refresh) continue;
    refresh();
    next_refresh = steady_now() + kRefreshPeriod;
  }
}

void Host::refresh() {
  for (Device& device : devices_) {
    Lock lock = device.lock();
    device.catch_up();
    device.show_clock();
    device.note_if_drained();
    device.publish_counters(&lock);
  }
}

void Host::answer(const Fd& client) {
  std::string reply;
  try {
    const std::string request = read_request(client);
    std::vector<Fault> faults;
    for (const std::string_view word : split(trim(request), ' ')) {
      if (!word.empty()) settings_.check_target(faults.emplace_back(parse_fault(word)).target);
    }
    for (const Fault& fault : faults) accept_fault(fault);
    inject_due_faults();
    refresh();
    reply = stats_json();
  } catch (const Error& error) {
    reply = fmt::format("{}{}\n", kRefusal, error.what());
  }
  write_all(client.get(), reply.data(), reply.size());
}

void Host::accept_fault(const Fault& fault) {
  if (fault.at_time) {
    timed_faults_.insert(std::ranges::lower_bound(timed_faults_, fault.at_time, std::greater(), &Fault::at_time),
                         fault);
    return;
  }
  for (Device& device : devices_) {
    if (!fault.target.device.empty() && fault.target.device != device.name()) continue;
    const Lock lock = device.lock();
    device.catch_up();
    for (Port& port : device.ports) {
      if (fault.target.port != 0 && fault.target.port != port.settings.name.port) continue;
      if (fault.at_frame) {
        port.inject_at_frame(fault);
      } else {
        device.inject(fault, port);
      }
      if (hits_whole_card(fault.kind)) break;
    }
  }
}

void Host::inject_due_faults() {
  while (!timed_faults_.empty() && start_ + *timed_faults_.back().at_time <= steady_now()) {
    Fault fault = std::move(timed_faults_.back());
    timed_faults_.pop_back();
    fault.at_time.reset();
    accept_fault(fault);
  }
}

void Host::note_drained() {
  if (--busy_devices_ == 0) wakeup_.ring();
}

void Host::signal_end() {
  end_is_pending_ = false;
  ::kill(process_, settings_.end_signal);
  end_was_signalled_ = true;
  // For a program that has looked at that flag and is about to sleep.
  accept_fault({.kind = Fault::Kind::kEmptyWakeup});
}

bool Host::has_capability(int capability) const {
  if (!settings_.real_privileges) return true;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[static_cast<std::size_t>(CAP_TO_INDEX(capability))].effective & CAP_TO_MASK(capability)) != 0;
}

int Host::pin(std::uint64_t bytes) {
  std::uint64_t limit = settings_.memlock.value_or(RLIM_INFINITY);
  if (rlimit real{}; !has_capability(CAP_IPC_LOCK) && ::getrlimit(RLIMIT_MEMLOCK, &real) == 0)
    limit = std::min<std::uint64_t>(limit, real.rlim_cur);
  if (limit == 0) return EPERM;
  if ((locked_bytes_ += whole_pages(bytes)) <= limit) return 0;
  unpin(bytes);
  return ENOMEM;
}

void Host::unpin(std::uint64_t bytes) { locked_bytes_ -= whole_pages(bytes); }

void Host::warn(std::string_view text) {
  ++warning_count_;
  const std::lock_guard lock(warnings_mutex_);
  if (std::ranges::find(warned_, text) != warned_.end()) return;
  warned_.emplace_back(text);
  fmt::print(stderr, "simnic: warning: {}\n", text);
}

void Host::write_stats_file() {
  if (settings_.stats_file.empty()) return;
  try {
    write_file(settings_.stats_file, stats_json());
  } catch (const Error& error) {
    fmt::print(stderr, "simnic: {}\n", error.what());
  }
}

}  // namespace rocesniff::simnic
