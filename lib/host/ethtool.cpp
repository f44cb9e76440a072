#include "rocesniff/host/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <vector>

#include "rocesniff/base/fd.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/mapping.h"
#include "rocesniff/base/text.h"

namespace rocesniff::host {
namespace {

// Older kernels write as many entries as the driver has just then, whatever room the caller has, and the number grows
// with the channels. So there is room for far more than any driver has; untouched pages cost nothing.
constexpr std::size_t kRoomForStatistics = 1 << 18;

class Ethtool {
 public:
  explicit Ethtool(std::string_view netdev) { netdev.copy(request_.ifr_name, IFNAMSIZ - 1); }

  void add_statistics_to(Statistics& sums) {
    const std::uint32_t count = statistic_count();
    if (count == 0 || count > kRoomForStatistics / 2) return;

    const Mapping name_room(kRoomForStatistics * ETH_GSTRING_LEN, Mapping::Pages::kOrdinary);
    auto* names = reinterpret_cast<ethtool_gstrings*>(name_room.data());
    names->cmd = ETHTOOL_GSTRINGS;
    names->string_set = ETH_SS_STATS;
    names->len = count;
    const Mapping value_room(kRoomForStatistics * sizeof(std::uint64_t), Mapping::Pages::kOrdinary);
    auto* values = reinterpret_cast<ethtool_stats*>(value_room.data());
    values->cmd = ETHTOOL_GSTATS;
    values->n_stats = count;
    if (!ask(names) || !ask(values) || names->len != count || values->n_stats != count) return;

    for (std::size_t i = 0; i < count; ++i) {
      const auto* name = reinterpret_cast<const char*>(names->data + i * ETH_GSTRING_LEN);
      sums[std::string(name, strnlen(name, ETH_GSTRING_LEN))] += values->data[i];
    }
  }

 private:
  std::uint32_t statistic_count() {
    std::vector<std::uint64_t> room(sizeof(ethtool_sset_info) / sizeof(std::uint64_t) + 1);
    auto* info = reinterpret_cast<ethtool_sset_info*>(room.data());
    info->cmd = ETHTOOL_GSSET_INFO;
    info->sset_mask = 1U << ETH_SS_STATS;
    return ask(info) && info->sset_mask != 0 ? info->data[0] : 0;
  }

  bool ask(void* command) {
    request_.ifr_data = static_cast<char*>(command);
    return ioctl(socket_.get(), SIOCETHTOOL, &request_) == 0;
  }

  Fd socket_{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ifreq request_{};
};

}  // namespace

Statistics ethtool_statistics(const std::string& netdev) {
  const std::string members = read_file("/sys/class/net/" + netdev + "/bonding/slaves").value_or(netdev);
  Statistics sums;
  for (const std::string_view member : split(trim(members), ' ')) Ethtool(member).add_statistics_to(sums);
  return sums;
}

}  // namespace rocesniff::host
