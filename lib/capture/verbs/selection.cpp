#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "rocesniff/base/text.h"
#include "rocesniff/capture/verbs/advice.h"
#include "rocesniff/capture/verbs/card.h"
#include "rocesniff/capture/verbs/devices.h"

namespace rocesniff::capture {
namespace {

// One word of --dev or --exclude.
class PortPattern {
 public:
  explicit PortPattern(const std::string& word) {
    const std::size_t colon = word.rfind(':');
    name_ = word.substr(0, colon);
    if (name_ == "all") name_ = "*";
    if (colon != std::string::npos) port_ = word.substr(colon + 1);
    const auto number = to_unsigned(port_);
    const bool port_ok =
        colon == std::string::npos || has_wildcard(port_) || (number && *number >= 1 && *number <= 255);
    if (name_.empty() || name_.find('/') != std::string::npos || !port_ok) {
      throw UsageError(fmt::format("'{}' is not DEV[:PORT]. Ports count from 1; try mlx5_0, mlx5_0:1, 'mlx5_*' or all",
                                   printable(word)));
    }
    if (number) port_ = std::to_string(*number);
  }

  bool is_glob() const { return has_wildcard(name_) || has_wildcard(port_); }
  PortName literal() const { return {name_, static_cast<int>(to_unsigned(port_).value_or(1))}; }

  bool matches(const PortName& port, const std::string& netdev) const {
    return (fits(name_, port.device) || (!netdev.empty() && fits(name_, netdev))) &&
           (port_.empty() || fits(port_, std::to_string(port.port)));
  }

 private:
  static bool has_wildcard(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }
  static bool fits(const std::string& glob, const std::string& text) {
    return fnmatch(glob.c_str(), text.c_str(), 0) == 0;
  }

  std::string name_;
  std::string port_;
};

using PortList = std::vector<const RdmaPort*>;

// An obstacle that may pass, such as a missing permission, is better reported by trying.
bool worth_trying(const RdmaPort* port) {
  return !port->obstacle || port->obstacle->kind() != OpenError::Kind::kUnsupported;
}

template <typename Predicate>
PortList keep_if(PortList ports, Predicate wanted) {
  std::erase_if(ports, [&wanted](const RdmaPort* port) { return !wanted(port); });
  return ports;
}

template <typename Predicate>
PortList prefer(const PortList& ports, Predicate wanted) {
  const PortList kept = keep_if(ports, wanted);
  return kept.empty() ? ports : kept;
}

PortName only_port(const PortList& allowed, const std::vector<RdmaPort>& all) {
  if (all.empty()) throw UsageError(explain_no_devices().text());
  const PortList usable =
      prefer(keep_if(allowed, worth_trying), [](const RdmaPort* port) { return !port->virtual_function; });
  if (usable.size() == 1) return usable.front()->name;
  const char* problem = usable.empty() ? "no device can be sniffed"
                                       : "several ports can be sniffed. Choose with --dev DEV[:PORT], or --dev all";
  throw UsageError(fmt::format("{}:\n{}", problem, describe_ports(all)));
}

}  // namespace

bool PortSelection::open_ended() const {
  return std::any_of(include.begin(), include.end(), [](const auto& word) { return PortPattern(word).is_glob(); });
}

bool word_names_port(const std::string& word, const RdmaPort& port) {
  return PortPattern(word).matches(port.name, port.netdev);
}

Advice explain_unmatched(const std::string& word) {
  const PortName name = PortPattern(word).literal();
  const std::vector<std::string> present = rdma_device_names();
  const bool device_present = std::find(present.begin(), present.end(), name.device) != present.end();
  Advice advice = device_present ? verbs::explain_no_such_port(name).advice()
                                 : verbs::explain_absence(name.device, verbs::DeviceList().error(), present).advice();
  advice.cause = word + ": " + advice.cause;
  return advice;
}

std::vector<PortName> select_ports(const PortSelection& selection, const std::vector<RdmaPort>& ports) {
  const std::vector<PortPattern> exclusions(selection.exclude.begin(), selection.exclude.end());
  const auto excluded = [&exclusions](const PortName& name, const std::string& netdev) {
    return std::any_of(exclusions.begin(), exclusions.end(),
                       [&](const PortPattern& pattern) { return pattern.matches(name, netdev); });
  };
  const auto allowed = [&excluded](const RdmaPort* port) { return !excluded(port->name, port->netdev); };
  PortList all;
  for (const RdmaPort& port : ports) all.push_back(&port);
  if (selection.include.empty()) return {only_port(keep_if(all, allowed), ports)};

  std::vector<PortName> chosen;
  const auto choose = [&chosen](const PortName& name) {
    if (std::find(chosen.begin(), chosen.end(), name) == chosen.end()) chosen.push_back(name);
  };
  for (const std::string& word : selection.include) {
    const PortPattern pattern(word);
    const PortList named =
        keep_if(all, [&](const RdmaPort* port) { return pattern.matches(port->name, port->netdev); });
    const PortList left = keep_if(named, allowed);
    if (pattern.is_glob()) {
      for (const RdmaPort* port : keep_if(left, worth_trying)) choose(port->name);
    } else if (!left.empty()) {
      choose(prefer(left, worth_trying).front()->name);
    } else if (named.empty() && !excluded(pattern.literal(), "")) {
      choose(pattern.literal());
    }
  }
  return chosen;
}

}  // namespace rocesniff::capture
