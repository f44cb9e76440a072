#pragma once

#include <string>
#include <vector>

#include "setup/counters.h"
#include "setup/settings.h"

namespace rocesniff::simnic {

struct Gid {
  enum class Type { kInfiniBand, kRoceV1, kRoceV2 };
  wire::Address address;
  Type type;
};

// As the kernel lays it out: the link-local address first, and each address once for each RoCE version.
std::vector<Gid> gid_table(const PortSettings& port);

// The part of a scratch sysfs tree that shows one card. Files are replaced whole, so no reader sees half a value.
// Failures are ignored: the tree is removed under a program's children when the program ends.
class DeviceFolder {
 public:
  DeviceFolder(const std::string& scratch, const DeviceSettings& device);

  static std::string sysfs_root(const std::string& scratch) { return scratch + "/sys"; }
  const std::string& path() const { return path_; }
  const std::string& node_name() const { return node_name_; }
  std::string node_path() const;

  void create(const DeviceSettings& device) const;
  void remove(const DeviceSettings& device) const;
  void write_port(const PortSettings& port, bool up) const;
  void write_counter(int port, const Counter& counter) const;

 private:
  void put(const std::string& path, const std::string& text) const;
  std::string netdev_path(const PortSettings& port) const;
  void create_pci_device(const DeviceSettings& device) const;

  std::string root_;
  std::string path_;
  std::string node_name_;
};

}  // namespace rocesniff::simnic
