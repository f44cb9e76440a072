#pragma once

#include <string>
#include <string_view>

#include "rocesniff/serve/api/api.h"
#include "rocesniff/serve/net/servers.h"

// A request is one line, {"command": NAME, ARGUMENT: VALUE, ...}. So is its answer: {"result": ...}, or
// {"error": WHY, "usage": BOOLEAN}.
namespace rocesniff::serve {

void handle_control_line(Api& api, std::string_view line, const LineReply& reply);
std::string control_line_of(const Answer& answer);

}  // namespace rocesniff::serve
