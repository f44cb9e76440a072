#include "rocesniff/capture/privileges.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "rocesniff/base/text.h"

namespace rocesniff::capture {
namespace {

bool has_capability(int capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

std::string own_program() {
  std::array<char, PATH_MAX> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "rocesniffd";
}

}  // namespace

bool has_cap_net_raw() { return has_capability(CAP_NET_RAW); }

std::optional<std::uint64_t> locked_memory_limit() {
  rlimit limit{};
  if (has_capability(CAP_IPC_LOCK) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

Advice explain_no_cap_net_raw() {
  const char* cause = has_cap_net_raw() ? "sniffing needs CAP_NET_RAW in the host's own user namespace"
                                        : "sniffing needs CAP_NET_RAW, which this process lacks";
  return {"no_cap_net_raw", cause,
          fmt::format("Run it as root on the host, or grant that: sudo setcap cap_net_raw+ep {} (in a unit, "
                      "AmbientCapabilities=CAP_NET_RAW)",
                      shell_quoted(own_program()))};
}

}  // namespace rocesniff::capture
