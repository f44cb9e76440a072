#include "rocesniff/host/port_counters.h"

#include <fmt/format.h>

#include <cerrno>
#include <mutex>
#include <set>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"
#include "rocesniff/host/ethtool.h"
#include "rocesniff/host/read_pool.h"
#include "rocesniff/host/rising_total.h"

namespace rocesniff::host {
namespace {

constexpr std::uint64_t kPortActive = 4;
// Each failed firmware command writes a line to the kernel's log. One or two may be a reset, which passes.
constexpr int kFailuresToGiveUp = 3;
constexpr Nanos kRetryUnreadableAfter = kHour;
constexpr Nanos kHungAfter = 5 * kSecond;

// The number that a sysfs file starts with, as in "17" or "4: ACTIVE".
ReadPool::Read sysfs_read(std::string path) {
  return [path = std::move(path)]() -> ReadPool::Answer {
    const Nanos start = steady_now();
    const std::optional<std::string> content = read_file(path, 4096);
    const int error = errno;
    const auto value = content ? to_unsigned(trim(content->substr(0, content->find(':')))) : std::nullopt;
    return {.values = {value}, .error = value ? 0 : content ? ENODATA : error, .cost = steady_now() - start};
  };
}

ReadPool::Read ethtool_read(std::string netdev, std::vector<std::string> names) {
  return [netdev = std::move(netdev), names = std::move(names)] {
    // The kernel takes them one at a time anyway, and waiting for another of our ports is no part of the cost.
    static std::mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    const Nanos start = steady_now();
    ReadPool::Answer answer;
    try {
      const Statistics statistics = ethtool_statistics(netdev);
      for (const std::string& name : names) {
        const auto found = statistics.find(name);
        answer.values.push_back(found != statistics.end() ? std::optional(found->second) : std::nullopt);
      }
    } catch (const Error&) {
      answer.values.clear();  // No memory for the answer just now.
    }
    answer.cost = steady_now() - start;
    return answer;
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
    for (Source& source : sources_) source.failures = 0;
    if (pool_ && location == location_) return;
    location_ = location;
    sources_.clear();
    std::vector<ReadPool::Read> reads;
    const auto add_file = [&](std::string_view folder, Source source) {
      if (location.sysfs_path.empty()) return;
      reads.push_back(
          sysfs_read(fmt::format("{}/ports/{}/{}{}", location.sysfs_path, location.port, folder, source.name)));
      sources_.push_back(std::move(source));
    };
    Source ethtool{.name = "ethtool statistics", .costly = true};
    std::vector<std::string> statistics;
    for (Counter& counter : counters_) {
      const CounterInfo& info = *counter.value.info;
      if (info.source == CounterSource::kEthtool) {
        ethtool.counters.push_back(&counter);
        statistics.push_back(counter.value.kernel_name());
      } else {
        add_file(info.source == CounterSource::kCounters ? "counters/" : "hw_counters/",
                 {.name = counter.value.kernel_name(), .costly = info.is_costly(), .counters = {&counter}});
      }
    }
    add_file("", {.name = "state"});
    if (!location.netdev.empty()) {
      reads.push_back(ethtool_read(location.netdev, std::move(statistics)));
      sources_.push_back(std::move(ethtool));
    }
    pool_.emplace(std::move(reads));
  }

  CounterReading read(bool costly) {
    const Nanos now = steady_now();
    if (!costly) {
      time_ = now;
      link_up_.reset();
      for (Counter& counter : counters_) counter.value.fresh = false;
    }
    std::vector<bool> wanted;
    for (const Source& source : sources_) {
      wanted.push_back(source.costly == costly && (source.failures < kFailuresToGiveUp || now >= source.retry_at));
    }
    const std::vector<ReadPool::Result> results = pool_->run_round(wanted);
    Nanos cost = 0;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].running_for >= kHungAfter) note_unreadable(sources_[i], "the read does not return");
      if (!results[i].answer) continue;
      take(sources_[i], *results[i].answer);
      cost += results[i].answer->cost;
    }
    (costly ? pace.costly : pace.cheap).add(cost);

    CounterReading reading{.time = time_, .link_up = link_up_, .complete = costly};
    for (const Counter& counter : counters_) {
      if (counter.value.time != 0) reading.values.push_back(counter.value);
    }
    return reading;
  }

  std::string take_warning() {
    if (unreadable_.empty()) return "";
    const std::vector<std::string> names = std::exchange(unreadable_, {});
    return fmt::format("cannot read the card's {} ({}); dmesg may say why. Going on without", fmt::join(names, ", "),
                       why_unreadable_);
  }

  PollPace pace;

 private:
  struct Counter {
    CounterValue value;
    RisingTotal rising;
  };

  // A file, or ethtool.
  struct Source {
    std::string name;
    bool costly = false;
    std::vector<Counter*> counters;  // One for each value of its answer. The link's state has none.
    int failures = 0;                // In a row.
    Nanos retry_at = 0;
  };

  void take(Source& source, const ReadPool::Answer& answer) {
    // A counter that the card lacks, or a card that has gone, costs nothing to ask for.
    if (answer.error == ENOENT || answer.error == ENODEV) return;
    source.failures = answer.error == 0 ? 0 : source.failures + 1;
    if (source.failures >= kFailuresToGiveUp) {
      source.retry_at = answer.time + kRetryUnreadableAfter;
      note_unreadable(source, answer.error == ENODATA ? "no number is given" : errno_text(answer.error));
    }
    for (std::size_t i = 0; i < answer.values.size(); ++i) {
      const std::optional<std::uint64_t> raw = answer.values[i];
      if (!raw) continue;
      if (source.counters.empty()) {
        link_up_ = *raw == kPortActive;
        continue;
      }
      Counter& counter = *source.counters[i];
      counter.rising.update(*raw);
      counter.value.total = counter.value.info->is_gauge() ? *raw : counter.rising.value();
      counter.value.fresh = true;
      counter.value.time = answer.time;
    }
  }

  void note_unreadable(const Source& source, std::string why) {
    if (!warned_of_.insert(source.name).second) return;
    unreadable_.push_back(source.name);
    why_unreadable_ = std::move(why);
  }

  PortLocation location_;
  std::vector<Counter> counters_;
  std::vector<Source> sources_;  // In the order of the pool's reads.
  std::optional<ReadPool> pool_;
  Nanos time_ = 0;
  std::optional<bool> link_up_;
  std::set<std::string> warned_of_;
  std::vector<std::string> unreadable_;
  std::string why_unreadable_;
};

PortCounters::PortCounters(const PortLocation& location) : reader_(std::make_unique<Reader>()) { move_to(location); }
PortCounters::~PortCounters() = default;

void PortCounters::move_to(const PortLocation& location) { reader_->move_to(location); }
CounterReading PortCounters::read_cheap() { return reader_->read(false); }
CounterReading PortCounters::read_costly() { return reader_->read(true); }
const PollPace& PortCounters::pace() const { return reader_->pace; }
std::string PortCounters::take_warning() { return reader_->take_warning(); }

CounterReading PortCounters::read() {
  read_cheap();
  return read_costly();
}

std::string CounterValue::kernel_name() const { return fmt::format(fmt::runtime(info->kernel_name), priority); }

const CounterValue* CounterReading::last_known(std::string_view name, int priority) const {
  for (const CounterValue& value : values) {
    if (value.priority == priority && value.info->name() == name) return &value;
  }
  return nullptr;
}

std::optional<std::uint64_t> CounterReading::find(std::string_view name, int priority) const {
  const CounterValue* value = last_known(name, priority);
  return value != nullptr && value->fresh ? std::optional(value->total) : std::nullopt;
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
