#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/time.h"
#include "rocesniff/report/json.h"

// Readers for JSON that anyone may have edited.
namespace rocesniff::tool {

inline std::string string_at(const nlohmann::json& object, const char* key) {
  const nlohmann::json& value = report::member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

inline std::optional<Nanos> time_at(const nlohmann::json& object, const char* key) {
  try {
    return parse_time(string_at(object, key), 0);
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

// Any value, safe for a terminal.
inline std::string plain_value(const nlohmann::json& value) {
  return printable(value.is_string() ? value.get<std::string>() : report::dump(value));
}

inline nlohmann::json time_json(std::optional<Nanos> time) { return report::time_or_null(time.value_or(0)); }

}  // namespace rocesniff::tool
