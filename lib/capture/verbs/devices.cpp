#include "rocesniff/capture/verbs/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "rocesniff/capture/sysfs.h"
#include "rocesniff/capture/verbs/advice.h"
#include "rocesniff/capture/verbs/card.h"

namespace rocesniff::capture {
namespace {

void list_ports_of(ibv_device& device, std::vector<RdmaPort>& ports) {
  int number = 1;
  try {
    const verbs::Card card(device);
    for (; number <= card.limits().phys_port_cnt; ++number) {
      RdmaPort port = card.describe(number);
      if (port.representor) break;  // So are all that follow.
      port.obstacle = verbs::refusal_of(port);
      if (!port.obstacle && port.driver == Driver::kMlx4 && !card.has_flow_steering()) {
        port.obstacle = verbs::explain_no_steering(port);
      }
      port.caveats = verbs::caveats_of(port);
      ports.push_back(std::move(port));
    }
  } catch (const verbs::FailedCall& failure) {
    RdmaPort port = verbs::port_from_sysfs(device, number);
    port.obstacle = verbs::explain_failure(failure, port);
    ports.push_back(std::move(port));
  }
}

// mlx5_2 comes before mlx5_10.
bool natural_less(const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; }

}  // namespace

std::vector<RdmaPort> list_rdma_ports() {
  const verbs::DeviceList list;
  std::vector<ibv_device*> devices = list.devices();
  std::sort(devices.begin(), devices.end(), [](auto* a, auto* b) { return natural_less(a->name, b->name); });
  std::vector<RdmaPort> ports;
  for (ibv_device* device : devices) list_ports_of(*device, ports);
  return ports;
}

std::vector<std::string> rdma_device_names() {
  const verbs::DeviceList list;
  std::vector<std::string> names;
  for (const ibv_device* device : list.devices()) names.emplace_back(device->name);
  std::sort(names.begin(), names.end(), natural_less);
  return names;
}

Advice explain_no_devices() { return verbs::explain_empty_list(verbs::DeviceList().error()); }

std::vector<Advice> explain_unlisted_devices() {
  const std::vector<std::string> listed = rdma_device_names();
  std::vector<Advice> advice;
  for (const std::string& name : sysfs::entries(sysfs::root() + "/class/infiniband")) {
    if (std::find(listed.begin(), listed.end(), name) == listed.end())
      advice.push_back(verbs::explain_absence(name, 0, listed).advice());
  }
  return advice;
}

std::string describe_ports(const std::vector<RdmaPort>& ports) {
  std::string text;
  for (const RdmaPort& port : ports) {
    if (!text.empty()) text += '\n';
    text += fmt::format("{:<12} {:<12} {}, {}, {}", port.name.to_string(), port.netdev.empty() ? "-" : port.netdev,
                        port.part, port.infiniband ? "InfiniBand" : "Ethernet", port.link_up ? "up" : "down");
    if (port.obstacle) text += "; cannot be sniffed: " + port.obstacle->advice().text();
  }
  return text;
}

}  // namespace rocesniff::capture
