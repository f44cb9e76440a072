#include <fmt/core.h>

#include <algorithm>

#include "rocesniff/capture/sysfs.h"
#include "rocesniff/capture/verbs/advice.h"
#include "rocesniff/capture/verbs/card.h"
#include "rocesniff/capture/verbs/devices.h"
#include "rocesniff/capture/verbs/port_pattern.h"

namespace rocesniff::capture {
namespace {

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
  // Of the ports that the kernel has, only representors are left out of the list.
  const bool port_present =
      sysfs::exists(fmt::format("{}/class/infiniband/{}/ports/{}", sysfs::root(), name.device, name.port));
  Advice advice = (!device_present ? verbs::explain_absence(name.device, verbs::DeviceList().error(), present)
                   : port_present  ? verbs::explain_representor(name)
                                   : verbs::explain_no_such_port(name))
                      .advice();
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
