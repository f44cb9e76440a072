#include "rocesniff/capture/verbs/port_pattern.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include "rocesniff/base/text.h"

namespace rocesniff::capture {
namespace {

bool has_wildcard(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }

bool fits_glob(const std::string& glob, const std::string& text) { return fnmatch(glob.c_str(), text.c_str(), 0) == 0; }

}  // namespace

PortPattern::PortPattern(const std::string& word) {
  const std::size_t colon = word.rfind(':');
  name_ = word.substr(0, colon);
  if (name_ == "all") name_ = "*";
  if (colon != std::string::npos) port_ = word.substr(colon + 1);
  const auto number = to_unsigned(port_);
  const bool port_ok = colon == std::string::npos || has_wildcard(port_) || (number && *number >= 1 && *number <= 255);
  if (name_.empty() || name_.find('/') != std::string::npos || !port_ok) {
    throw UsageError(fmt::format("'{}' is not DEV[:PORT]. Ports count from 1; try mlx5_0, mlx5_0:1, 'mlx5_*' or all",
                                 printable(word)));
  }
  if (number) port_ = std::to_string(*number);
}

bool PortPattern::is_glob() const { return has_wildcard(name_) || has_wildcard(port_); }

PortName PortPattern::literal() const { return {name_, static_cast<int>(to_unsigned(port_).value_or(1))}; }

bool PortPattern::matches(const PortName& port, const std::string& netdev) const {
  return (fits_glob(name_, port.device) || (!netdev.empty() && fits_glob(name_, netdev))) &&
         (port_.empty() || fits_glob(port_, std::to_string(port.port)));
}

}  // namespace rocesniff::capture
