#include "rocesniff/host/port_counters.h"

#include <fmt/core.h>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"
#include "rocesniff/host/ethtool.h"
#include "rocesniff/host/read_pool.h"
#include "rocesniff/host/rising_total.h"

namespace rocesniff::host {
namespace {

constexpr std::uint64_t kPortActive = 4;

// The number that a sysfs file starts with, as in "17" or "4: ACTIVE".
ReadPool::Read sysfs_read(std::string path) {
  return [path = std::move(path)]() -> ReadPool::Values {
    const std::string content = read_file(path, 4096).value_or("");
    return {to_unsigned(trim(std::string_view(content).substr(0, content.find(':'))))};
  };
}

ReadPool::Read ethtool_read(std::string netdev, std::vector<std::string> names) {
  return [netdev = std::move(netdev), names = std::move(names)] {
    ReadPool::Values values(names.size());
    try {
      const Statistics statistics = ethtool_statistics(netdev);
      for (std::size_t i = 0; i < names.size(); ++i) {
        if (const auto found = statistics.find(names[i]); found != statistics.end()) values[i] = found->second;
      }
    } catch (const Error&) {
      values.clear();  // No memory for the answer just now.
    }
    return values;
  };
}

}  // namespace

class PortCounters::Reader {
 public:
  Reader() {
    for (const CounterInfo& info : counter_table()) {
      if (!info.by_priority()) counters_.push_back({{&info}, RisingTotal(info.bits)});
      for (int priority = 0; info.by_priority() && priority < kPriorities; ++priority) {
        counters_.push_back({{&info, priority}, RisingTotal(info.bits)});
      }
    }
  }

  void move_to(const PortLocation& location) {
    if (pool_ && location == location_) return;
    location_ = location;
    const std::string folder = fmt::format("{}/ports/{}/", location.sysfs_path, location.port);
    std::vector<ReadPool::Read> reads;
    std::vector<std::string> statistics;
    link_state_.reset();
    for (Counter& counter : counters_) {
      const CounterInfo& info = *counter.value.info;
      const std::string name = counter.value.kernel_name();
      counter.place.reset();
      if (info.source == CounterSource::kEthtool) {
        if (location.netdev.empty()) continue;
        counter.place = Place{kEthtoolRead, statistics.size()};
        statistics.push_back(name);
      } else if (!location.sysfs_path.empty()) {
        counter.place = Place{reads.size(), 0};
        reads.push_back(sysfs_read(
            fmt::format("{}{}counters/{}", folder, info.source == CounterSource::kCounters ? "" : "hw_", name)));
      }
    }
    if (!location.sysfs_path.empty()) {
      link_state_ = Place{reads.size(), 0};
      reads.push_back(sysfs_read(folder + "state"));
    }
    if (!statistics.empty()) reads.push_back(ethtool_read(location.netdev, std::move(statistics)));
    pool_.emplace(std::move(reads));
  }

  CounterReading read() {
    CounterReading reading{.time = steady_now()};
    const std::vector<ReadPool::Values> results = pool_->run_round();
    for (Counter& counter : counters_) {
      const auto raw = result_at(results, counter.place);
      counter.value.fresh = raw.has_value();
      if (raw) {
        counter.known = true;
        counter.rising.update(*raw);
        counter.value.total = counter.value.info->is_gauge() ? *raw : counter.rising.value();
      }
      if (counter.known) reading.values.push_back(counter.value);
    }
    if (const auto state = result_at(results, link_state_)) reading.link_up = *state == kPortActive;
    return reading;
  }

 private:
  static constexpr std::size_t kEthtoolRead = SIZE_MAX;  // Stands for the last of the reads.

  // Where a value is among the results of a round.
  struct Place {
    std::size_t read;
    std::size_t index;
  };

  struct Counter {
    CounterValue value;
    RisingTotal rising;
    std::optional<Place> place;
    bool known = false;
  };

  static std::optional<std::uint64_t> result_at(const std::vector<ReadPool::Values>& results,
                                                const std::optional<Place>& place) {
    if (!place) return std::nullopt;
    const ReadPool::Values& values = place->read == kEthtoolRead ? results.back() : results[place->read];
    return values.empty() ? std::nullopt : values[place->index];
  }

  PortLocation location_;
  std::vector<Counter> counters_;
  std::optional<Place> link_state_;
  std::optional<ReadPool> pool_;
};

PortCounters::PortCounters(const PortLocation& location) : reader_(std::make_unique<Reader>()) { move_to(location); }
PortCounters::~PortCounters() = default;

void PortCounters::move_to(const PortLocation& location) { reader_->move_to(location); }
CounterReading PortCounters::read() { return reader_->read(); }

std::string CounterValue::kernel_name() const { return fmt::format(fmt::runtime(info->kernel_name), priority); }

std::optional<std::uint64_t> CounterReading::find(std::string_view name, int priority) const {
  for (const CounterValue& value : values) {
    if (value.fresh && value.priority == priority && value.info->name() == name) return value.total;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> CounterReading::rdma_packets_received() const {
  const auto soft_roce = find("rcvd_pkts");
  return soft_roce ? soft_roce : find("port_rcv_packets");
}

std::optional<std::uint64_t> CounterReading::rdma_packets_sent() const {
  const auto soft_roce = find("sent_pkts");
  return soft_roce ? soft_roce : find("port_xmit_packets");
}

}  // namespace rocesniff::host
