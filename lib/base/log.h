#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

// Messages to standard error. Takes a lock, so never call it on the packet path.
namespace rocesniff::log {

enum class Level { kInfo, kWarning, kError };

void set_program(std::string_view name);
// Control characters other than line breaks are escaped, and later lines are indented, so no text can forge a line.
void write(Level level, std::string_view message);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace rocesniff::log
