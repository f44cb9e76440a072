#include "launcher/ctl.h"

#include <fmt/format.h>

#include <filesystem>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/time.h"
#include "setup/control_address.h"
#include "setup/fault.h"

namespace rocesniff::simnic {
namespace {

// Empty while the launcher has not got that far.
std::string scratch_of(const std::string& target) {
  std::error_code missing;
  if (!to_unsigned(target)) return std::filesystem::canonical(target, missing);
  const auto environment = read_file("/proc/" + target + "/environ");
  if (!environment) throw Error(fmt::format("cannot reach process {}: {}", target, errno_text(errno)));
  const std::string prefix = std::string(kScratchVariable) + "=";
  for (const std::string_view entry : split(*environment, '\0')) {
    if (entry.starts_with(prefix)) return std::string(entry.substr(prefix.size()));
  }
  return "";
}

// A card starts when its program first lists the devices, which may be a moment away.
Fd connect_patiently(const std::string& target) {
  const Nanos deadline = steady_now() + 10 * kSecond;
  do {
    const std::string scratch = scratch_of(target);
    if (Fd socket = scratch.empty() ? Fd() : ControlAddress(scratch).connect()) return socket;
    ::usleep(20'000);
  } while (steady_now() < deadline);
  throw Error(fmt::format("no simulated card runs in {}: name the process ID or --dir of a verbs program under simnic",
                          target));
}

}  // namespace

std::string send_faults(const std::string& target, const std::vector<std::string>& faults) {
  for (const std::string& fault : faults) parse_fault(fault);
  const Fd socket = connect_patiently(target);
  const std::string request = fmt::format("{}\n", fmt::join(faults, " "));
  ::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  constexpr std::size_t kLongestReply = 1 << 20;
  std::string reply = read_all(socket.get(), kLongestReply).value_or("");
  if (reply.empty()) throw Error("the program ended before its card replied");
  if (reply.starts_with(kRefusal)) throw UsageError(std::string(trim(reply.substr(kRefusal.size()))));
  return reply;
}

}  // namespace rocesniff::simnic
