#include "rocesniff/capture/af_packet/interface.h"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <memory>
#include <system_error>
#include <vector>

#include "rocesniff/capture/sysfs.h"

namespace rocesniff::capture::af_packet {
namespace {

template <typename Visit>
void for_each_address(Visit visit) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw std::system_error(errno, std::generic_category(), "getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) visit(*entry);
}

// An interface with no hardware address is listed with no address at all.
int family_of(const ifaddrs& entry) { return entry.ifa_addr != nullptr ? entry.ifa_addr->sa_family : AF_PACKET; }

void add_link(const ifaddrs& entry, Interface& interface) {
  interface.running = (entry.ifa_flags & IFF_RUNNING) != 0;
  if (entry.ifa_addr == nullptr) return;
  const auto& link = *reinterpret_cast<const sockaddr_ll*>(entry.ifa_addr);
  interface.hardware_type = link.sll_hatype;
  wire::Mac mac{};
  if (link.sll_halen == mac.size()) std::copy_n(link.sll_addr, mac.size(), mac.begin());
  if (mac != wire::Mac{}) interface.local.macs.push_back(mac);
}

}  // namespace

std::optional<Interface> find_interface(const std::string& name) {
  // It may have been given by an alternative name, and addresses are listed under the main one.
  const unsigned index = if_nametoindex(name.c_str());
  std::array<char, IF_NAMESIZE> main_name{};
  if (index == 0 || if_indextoname(index, main_name.data()) == nullptr) return std::nullopt;
  Interface found{.name = main_name.data(), .index = static_cast<int>(index)};
  for_each_address([&found](const ifaddrs& entry) {
    const std::string_view label = entry.ifa_name;
    if (label.substr(0, label.find(':')) != found.name) return;
    std::vector<wire::Address>& addresses = found.local.addresses;
    if (family_of(entry) == AF_PACKET) {
      add_link(entry, found);
    } else if (family_of(entry) == AF_INET) {
      const in_addr& address = reinterpret_cast<const sockaddr_in*>(entry.ifa_addr)->sin_addr;
      addresses.push_back(wire::Address::from_ipv4(reinterpret_cast<const std::uint8_t*>(&address)));
    } else if (family_of(entry) == AF_INET6) {
      addresses.push_back(
          wire::Address::from_gid(reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr)->sin6_addr.s6_addr));
    }
  });
  return found;
}

std::string interface_names() {
  constexpr std::size_t kMostNames = 16;
  std::vector<std::string> names;
  for_each_address([&names](const ifaddrs& entry) {
    if (family_of(entry) == AF_PACKET) names.emplace_back(entry.ifa_name);
  });
  if (names.size() > kMostNames) {
    names.resize(kMostNames);
    names.emplace_back("and more");
  }
  return fmt::to_string(fmt::join(names, ", "));
}

std::optional<RdmaDeviceOnInterface> rdma_device_on(const std::string& interface) {
  std::optional<RdmaDeviceOnInterface> found;
  const std::string folder = sysfs::root() + "/class/infiniband/";
  for (const std::string& name : sysfs::entries(folder)) {
    const std::string path = folder + name;
    if (sysfs::netdev_of(path, 1) != interface) continue;
    found = {name, path, sysfs::is_software_device(path)};
    if (found->software) break;
  }
  return found;
}

}  // namespace rocesniff::capture::af_packet
