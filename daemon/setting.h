#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rocesniff::service {

struct Settings;

// One thing that a flag or a line of the configuration file can set.
struct Setting {
  static constexpr unsigned kRepeats = 1 << 0;
  static constexpr unsigned kList = 1 << 1 | kRepeats;  // A value may also hold several.
  static constexpr unsigned kReloads = 1 << 2;          // SIGHUP applies it.
  // A flag of one of these kinds overrides all the file's lines of that kind.
  static constexpr unsigned kSource = 1 << 3;
  static constexpr unsigned kOutput = 1 << 4;

  std::string_view group;
  std::string_view name;
  char letter;                  // 0 if it has none.
  std::string_view value_name;  // Empty for a flag that takes no value; in the file it takes on or off.
  std::string_view shown_default;
  unsigned traits;
  std::string_view help;
  void (*apply)(Settings& settings, const std::string& value);  // Throws UsageError.

  bool has(unsigned trait) const { return (traits & trait) == trait; }
};

std::span<const Setting> setting_table();

inline const Setting* find_setting(std::string_view name) {
  for (const Setting& setting : setting_table()) {
    if (setting.name == name) return &setting;
  }
  return nullptr;
}

struct Assignment {
  const Setting* setting = nullptr;
  std::string value;
  std::string origin;  // "--dir", or "rocesniffd.conf:12: dir".
};
using Assignments = std::vector<Assignment>;

}  // namespace rocesniff::service
