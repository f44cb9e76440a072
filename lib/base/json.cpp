#include "rocesniff/base/json.h"

#include <nlohmann/json.hpp>

#include "rocesniff/base/error.h"

namespace rocesniff {

nlohmann::json time_or_null(Nanos time) { return time != 0 ? nlohmann::json(format_time(time)) : nlohmann::json(); }

std::string dump(const nlohmann::json& value, int indent) {
  return value.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

const nlohmann::json& member(const nlohmann::json& object, const char* key) {
  static const nlohmann::json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string text_in(const nlohmann::json& value) {
  if (value.is_number_unsigned()) return std::to_string(value.get<std::uint64_t>());
  return value.is_string() ? value.get<std::string>() : std::string();
}

std::optional<std::uint64_t> number_in(const nlohmann::json& value) {
  return value.is_number_unsigned() ? std::optional(value.get<std::uint64_t>()) : std::nullopt;
}

Nanos time_in(const nlohmann::json& value, Nanos otherwise) {
  try {
    return value.is_string() ? parse_time(text_in(value), 0) : otherwise;
  } catch (const UsageError&) {
    return otherwise;
  }
}

}  // namespace rocesniff
