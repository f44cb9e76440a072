#include "rocesniff/capture/sysfs.h"

#include <dirent.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>

#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"

namespace rocesniff::capture::sysfs {

std::string root() {
  const char* chosen = secure_getenv("SYSFS_PATH");
  return chosen != nullptr ? chosen : "/sys";
}

std::string text(const std::string& path) { return std::string(trim(read_file(path, 4096).value_or(""))); }

std::optional<std::uint64_t> number(const std::string& path) { return to_unsigned(text(path)); }

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<std::string> entries(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

int numa_node(const std::string& device) {
  const auto node = number(device + "/device/numa_node");
  return node ? static_cast<int>(*node) : -1;
}

bool is_software_device(const std::string& device) {
  const std::string_view name = std::string_view(device).substr(device.rfind('/') + 1);
  return name.starts_with("rxe") || name.starts_with("siw") || exists(device + "/parent");
}

std::string netdev_of(const std::string& device, int port) {
  // The first GID names the bond where there is one, and the interface under a software device.
  std::string netdev = text(fmt::format("{}/ports/{}/gid_attrs/ndevs/0", device, port));
  if (netdev.empty()) netdev = text(device + "/parent");
  if (!netdev.empty()) return netdev;
  for (const std::string& name : entries(device + "/device/net")) {
    const std::string folder = fmt::format("{}/device/net/{}", device, name);
    // In switchdev mode the uplink is "p0", and a representor "pf0vf3" or "c1pf0sf8".
    if (text(folder + "/phys_port_name").find("pf") != std::string::npos) continue;
    if (static_cast<int>(number(folder + "/dev_port").value_or(0)) == port - 1) return name;
  }
  return "";
}

std::string netdev_folder(const std::string& device, const std::string& netdev) {
  std::string own = fmt::format("{}/device/net/{}", device, netdev);
  const std::size_t class_at = device.rfind("/infiniband/");
  if (exists(own) || class_at == std::string::npos) return own;
  return fmt::format("{}/net/{}", device.substr(0, class_at), netdev);
}

std::optional<wire::Mac> mac_of(const std::string& netdev_folder) {
  const std::string address = text(netdev_folder + "/address");
  const auto octets = split(address, ':');
  wire::Mac mac{};
  if (octets.size() != mac.size()) return std::nullopt;
  for (std::size_t i = 0; i < mac.size(); ++i) {
    const std::string_view octet = octets[i];
    if (std::from_chars(octet.data(), octet.data() + octet.size(), mac[i], 16).ec != std::errc{}) return std::nullopt;
  }
  return mac;
}

}  // namespace rocesniff::capture::sysfs
