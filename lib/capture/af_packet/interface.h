#pragma once

#include <optional>
#include <string>

#include "rocesniff/wire/decode.h"

namespace rocesniff::capture::af_packet {

// A network interface of this namespace. It is asked through the kernel, since sysfs may belong to another.
struct Interface {
  std::string name;
  int index = 0;
  int hardware_type = 0;  // ARPHRD_*.
  bool running = false;
  wire::LocalIdentity local;
};

std::optional<Interface> find_interface(const std::string& name);
// "lo, eth0", for messages.
std::string interface_names();

// The RDMA device that sits on an interface.
struct RdmaDeviceOnInterface {
  std::string name;
  std::string sysfs_path;
  bool software = false;
};

// A software device, if there is one.
std::optional<RdmaDeviceOnInterface> rdma_device_on(const std::string& interface);

}  // namespace rocesniff::capture::af_packet
