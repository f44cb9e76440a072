#pragma once

#include <span>
#include <string_view>

namespace rocesniff::host {

enum class CounterSource {
  kHwCounters,  // ports/N/hw_counters in the RDMA device's sysfs folder
  kCounters,    // ports/N/counters
  kEthtool,     // the netdev's statistics
};

inline constexpr int kPriorities = 8;

// One of the card's own counters.
struct CounterInfo {
  std::string_view kernel_name;  // With "{}" in place of the priority, if there is one for each.
  CounterSource source;
  int bits;  // 0 for a gauge, which is passed on as it is.
  std::string_view help;
  std::string_view exported_name = {};  // Only where it differs from the kernel's.
  double unit = 1;                      // Turns the count into the seconds or bytes that the exported name promises.

  constexpr std::string_view name() const { return exported_name.empty() ? kernel_name : exported_name; }
  // Those that cost a firmware command each, or the RTNL lock, and from which no rate of traffic is made.
  constexpr bool is_costly() const {
    return source == CounterSource::kEthtool || kernel_name == "symbol_error" || kernel_name == "port_rcv_errors";
  }
  constexpr bool is_gauge() const { return bits == 0; }
  constexpr bool by_priority() const { return kernel_name.find('{') != std::string_view::npos; }
};

// Every counter that is read, where the card has it.
std::span<const CounterInfo> counter_table();

}  // namespace rocesniff::host
