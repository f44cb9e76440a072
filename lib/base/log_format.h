#pragma once

#include <nlohmann/json_fwd.hpp>

#include "rocesniff/base/log.h"

// The log as JSON: an object a line, with `time`, `host`, `severity` and `message`.
namespace rocesniff::log {

enum class Format { kText, kJson };

// Call it before starting threads.
void set_format(Format format);
Format current_format();

// `fields` is an object, whose members join the JSON line. A line of text has only the message.
void write(Level level, std::string_view message, const nlohmann::json& fields);

}  // namespace rocesniff::log
