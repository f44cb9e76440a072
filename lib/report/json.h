#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/totals.h"
#include "rocesniff/analysis/verdict.h"
#include "rocesniff/base/json.h"
#include "rocesniff/json/finding.h"

// The one JSON form of what analysis finds, for reports, summaries, incidents and the API. Times are RFC 3339 in UTC,
// durations are numbers in keys that end in `_seconds`, and what is not known is null.
namespace rocesniff::report {

using analysis::to_json;
using rocesniff::dump;
using rocesniff::member;
using rocesniff::time_or_null;

nlohmann::json to_json(const analysis::Totals& totals);
// A list of {"reason", "packets"}.
nlohmann::json not_judged_json(const analysis::Verdict& verdict);
// Sets "verdict", "not_judged" and "not_judged_text" in an object.
void put_verdict(const analysis::Verdict& verdict, nlohmann::json& object);
nlohmann::json to_json(const analysis::Connection& connection);
// Only who and what it is, without its times and counts.
nlohmann::json outline_json(const analysis::Connection& connection);

// Null for what is empty, absent or 0.
nlohmann::json or_null(const std::string& text);
nlohmann::json or_null(std::optional<std::uint64_t> count);
nlohmann::json or_null(std::optional<double> figure);

}  // namespace rocesniff::report
