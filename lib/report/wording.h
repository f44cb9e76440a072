#pragma once

#include <string>
#include <vector>

#include "rocesniff/report/columns.h"
#include "rocesniff/report/report.h"

// What the text and the HTML report both say. All of it is plain text.
namespace rocesniff::report {

// The verdict in a sentence.
std::string summary(const Report& report);
std::string inputs_title(const Report& report);
// A few sentences on what was read and counted.
std::vector<std::string> overview(const Report& report);
// "Frames 41, 44. Connection 1."
std::string evidence(const Report& report, const analysis::Finding& finding);
// "192.0.2.1 QP 0x000011", or "lid:14 (192.0.2.1) QP 0x000011".
std::string endpoint_text(const Report& report, const analysis::Endpoint& endpoint);
// Those of the first `most` connections that carry storage commands, numbered as below. No columns if there is none.
std::vector<Column> storage_table(const Report& report, std::size_t most);
// The first `most` connections, numbered from 1. Columns that would be empty are left out.
std::vector<Column> connection_table(const Report& report, std::size_t most, bool detailed);

}  // namespace rocesniff::report
