#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "live/layout.h"

// The daemon's answers as text, for `top` and the commands that print.
namespace rocesniff::tool::live {

// A string of the daemon's, fit for a terminal; "-" for null.
std::string text_of(const nlohmann::json& value);

// The connections or groups in an answer to "connections".
const nlohmann::json& rows_of(const nlohmann::json& answer);
// An answer to "connections", with its heading.
Lines connection_table(const nlohmann::json& answer, std::size_t width);
Lines connection_detail(const nlohmann::json& connection, std::size_t width);
Lines finding_lines(const nlohmann::json& finding, std::size_t width);
Tone tone_of_finding(const nlohmann::json& finding);

// From an answer to "status": "12.5 Gb/s, 30 CE/s, ..."; what is wrong with the capture; which ports miss frames.
std::string rates_text(const nlohmann::json& status_or_port);
std::string state_text(const nlohmann::json& port);
std::string coverage_text(const nlohmann::json& port);
// "No problems", "2 active problems", "Inconclusive"; then what was not judged.
Line verdict_line(const nlohmann::json& status);
// It is being captured, and not whole.
bool misses_frames(const nlohmann::json& port);
std::optional<std::string> partial_notice(const nlohmann::json& status);

}  // namespace rocesniff::tool::live
