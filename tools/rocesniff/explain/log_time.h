#pragma once

#include <optional>
#include <string_view>

#include "rocesniff/base/time.h"

namespace rocesniff::tool {

// The first date and time in a line of a log: ISO 8601, glog and PyTorch, syslog, `dmesg -T`, or UCX's seconds since
// 1970. With no zone it is this machine's local time. With no year it is the latest such date up to a day after `now`.
std::optional<Nanos> find_log_time(std::string_view line, Nanos now);

}  // namespace rocesniff::tool
