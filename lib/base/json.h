#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "rocesniff/base/time.h"

namespace rocesniff {

// RFC 3339 in UTC; null for 0.
nlohmann::json time_or_null(Nanos time);
// Never throws: invalid UTF-8 becomes U+FFFD. One line unless `indent` is given.
std::string dump(const nlohmann::json& value, int indent = -1);

// For documents that anyone may have edited, where a missing key or a value of the wrong type is simply not known.
const nlohmann::json& member(const nlohmann::json& object, const char* key);
std::string text_in(const nlohmann::json& value);
std::optional<std::uint64_t> number_in(const nlohmann::json& value);
Nanos time_in(const nlohmann::json& value, Nanos otherwise = 0);

}  // namespace rocesniff
