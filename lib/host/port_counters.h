#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/base/time.h"
#include "rocesniff/host/counter_table.h"
#include "rocesniff/host/poll_pace.h"

namespace rocesniff::host {

struct PortLocation {
  std::string sysfs_path;  // The RDMA device's folder (ibdev_path); empty if there is none.
  int port = 1;
  std::string netdev;  // Empty if there is none. A bond stands for the sum of its members.

  friend bool operator==(const PortLocation&, const PortLocation&) = default;
};

struct CounterValue {
  const CounterInfo* info = nullptr;
  int priority = -1;        // 0 to 7 if info->by_priority().
  std::uint64_t total = 0;  // Starts at the kernel's value, and never falls, unless it is a gauge.
  bool fresh = false;       // Otherwise this is the last value known: the counter was not due, is slow, or has gone.
  Nanos time = 0;           // When it was read, on the steady clock.

  std::string kernel_name() const;
  double exported_value() const { return static_cast<double>(total) * info->unit; }
};

struct CounterReading {
  Nanos time = 0;                    // The steady clock.
  std::vector<CounterValue> values;  // In the table's order. A counter that was never read is left out.
  std::optional<bool> link_up;
  bool complete = false;  // The costly counters were read too.

  // By CounterInfo::name(); null if it was never read.
  const CounterValue* last_known(std::string_view name, int priority = -1) const;
  // By CounterInfo::name(). The count, not scaled by `unit`; absent unless fresh.
  std::optional<std::uint64_t> find(std::string_view name, int priority = -1) const;
  // The RDMA packets that the port counted, which is what coverage is measured against.
  std::optional<std::uint64_t> rdma_packets_received() const;
  std::optional<std::uint64_t> rdma_packets_sent() const;
};

// The counters of one port. Keep it across reopens and pauses: it needs no open device. Owned by one thread; the files
// are read on threads of its own, so one that hangs delays neither the others nor the destructor.
class PortCounters {
 public:
  explicit PortCounters(const PortLocation& location);
  PortCounters(const PortCounters&) = delete;
  PortCounters& operator=(const PortCounters&) = delete;
  ~PortCounters();

  // For a device that came back, perhaps under another path or netdev. The totals carry on, and counters that could
  // not be read are tried again.
  void move_to(const PortLocation& location);
  // Each waits a fraction of a second at most, and not at all for a file that is known to be slow.
  CounterReading read_cheap();
  // Adds to the reading that read_cheap() has just made.
  CounterReading read_costly();
  // Both.
  CounterReading read();

  const PollPace& pace() const;
  // Names the counters that have turned out to be unreadable, each once. Empty if there are none.
  std::string take_warning();

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace rocesniff::host
