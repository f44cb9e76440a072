// The simulated netdevs, as far as ioctl() shows them. Every other request goes to the kernel.
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

template <std::size_t N>
void put_text(char (&field)[N], std::string_view text) {
  text.copy(field, N - 1);
}

// Returns the errno. `cost` is how long the firmware takes over it.
int answer_ethtool(Port& port, char* command, Nanos& cost) {
  port.update_counters();
  std::vector<Counter> shown;
  std::ranges::copy_if(port.counters.all(), std::back_inserter(shown), [](const Counter& counter) {
    return counter.place == Counter::Place::kEthtool && counter.state == Counter::State::kPresent;
  });
  const auto count = static_cast<std::uint32_t>(shown.size());
  switch (*reinterpret_cast<const std::uint32_t*>(command)) {
    case ETHTOOL_GDRVINFO: {
      auto& info = *reinterpret_cast<ethtool_drvinfo*>(command) = {.cmd = ETHTOOL_GDRVINFO, .n_stats = count};
      put_text(info.driver, port.settings.profile->driver == Driver::kMlx4 ? "mlx4_en" : "mlx5_core");
      put_text(info.version, "simnic");
      put_text(info.fw_version, port.settings.profile->firmware);
      return 0;
    }
    case ETHTOOL_GSSET_INFO: {
      auto* sets = reinterpret_cast<ethtool_sset_info*>(command);
      if ((sets->sset_mask &= 1U << ETH_SS_STATS) != 0) sets->data[0] = count;
      return 0;
    }
    // As in Linux 6.1, these two write all the entries, whatever room the caller says it has.
    case ETHTOOL_GSTRINGS: {
      auto* names = reinterpret_cast<ethtool_gstrings*>(command);
      if (names->string_set != ETH_SS_STATS) return EOPNOTSUPP;
      names->len = count;
      char* out = command + sizeof *names;
      std::fill_n(out, count * ETH_GSTRING_LEN, 0);
      for (std::size_t i = 0; i < count; ++i) shown[i].name.copy(out + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
      return 0;
    }
    case ETHTOOL_GSTATS: {
      auto* values = reinterpret_cast<ethtool_stats*>(command);
      values->n_stats = count;
      cost = port.charge_read(Counter::Place::kEthtool);
      for (std::size_t i = 0; i < count; ++i) values->data[i] = shown[i].value;
      return 0;
    }
    default: return EOPNOTSUPP;
  }
}

}  // namespace

std::optional<int> answer_netdev(unsigned long code, void* argument) {
  if ((code != SIOCETHTOOL && code != SIOCGIFMTU && code != SIOCGIFHWADDR) || argument == nullptr) return std::nullopt;
  auto& request = *static_cast<ifreq*>(argument);
  const std::string_view name(request.ifr_name, ::strnlen(request.ifr_name, IFNAMSIZ));
  if (!name.starts_with("sim")) return std::nullopt;
  static std::mutex rtnl;  // The kernel answers one such request at a time, for the whole host.
  const std::lock_guard one_at_a_time(rtnl);
  for (Device& device : Host::get().devices()) {
    Lock lock = device.lock();
    for (Port& port : device.ports) {
      if (port.settings.netdev() != name) continue;
      if (!device.plugged()) return ENODEV;
      if (code == SIOCETHTOOL) {
        Nanos cost = 0;
        device.catch_up();
        const int error = answer_ethtool(port, request.ifr_data, cost);
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::nanoseconds(cost));
        return error;
      }
      if (code == SIOCGIFMTU) {
        request.ifr_mtu = static_cast<int>(port.settings.mtu);
      } else {
        request.ifr_hwaddr = {ARPHRD_ETHER, {}};
        std::memcpy(request.ifr_hwaddr.sa_data, port.settings.mac->data(), port.settings.mac->size());
      }
      return 0;
    }
  }
  return std::nullopt;
}

}  // namespace rocesniff::simnic
