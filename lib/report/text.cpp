// The report for a terminal.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "rocesniff/base/text.h"
#include "rocesniff/report/report.h"
#include "rocesniff/report/wording.h"

namespace rocesniff::report {
namespace {

constexpr std::size_t kScreenLines = 36;
// Findings stop being given in full, and then stop altogether, where they would crowd out the connections.
constexpr std::size_t kLastLineForFullFindings = 20;
constexpr std::size_t kLastLineForFindings = 28;
constexpr std::size_t kMostConnectionsOnScreen = 10;

constexpr std::string_view kBold = "1";

std::string_view style_of(analysis::Severity severity) {
  constexpr std::array<std::string_view, 3> kStyles{kBold, "1;33", "1;31"};
  return kStyles.at(static_cast<std::size_t>(severity));
}

class Screen {
 public:
  explicit Screen(const TextOptions& options) : options_(options) {}

  void line(std::string_view text = "", std::string_view style = "") {
    text_ += options_.colour && !style.empty() ? fmt::format("\x1b[{}m{}\x1b[0m", style, text) : std::string(text);
    text_ += '\n';
    ++lines_;
  }

  void paragraph(std::string_view text, std::size_t indent = 0, std::string_view style = "") {
    const std::string safe = printable(text);
    std::string current;
    const auto flush = [&] { line(std::string(indent, ' ') + std::exchange(current, {}), style); };
    for (const std::string_view word : split(safe, ' ')) {
      if (!current.empty() && indent + length_of(current) + 1 + length_of(word) > options_.width) flush();
      if (!current.empty()) current += ' ';
      current += word;
    }
    if (!current.empty()) flush();
  }

  bool everything() const { return options_.everything; }
  bool has_room_before(std::size_t last_line) const { return everything() || lines_ < last_line; }
  std::size_t lines_left() const { return kScreenLines - std::min(lines_, kScreenLines); }
  std::string take() { return std::move(text_); }

 private:
  TextOptions options_;
  std::string text_;
  std::size_t lines_ = 0;
};

void print_findings(const Report& report, Screen& screen) {
  screen.line();
  screen.line("Findings", kBold);
  std::size_t shown = 0;
  for (const analysis::Finding& finding : report.findings) {
    if (shown > 0 && !screen.has_room_before(kLastLineForFindings)) break;
    const std::string heading = fmt::format("  {} {}", name(finding.severity), name(finding.kind));
    if (shown++ > 0 && !screen.has_room_before(kLastLineForFullFindings)) {
      screen.line(finding.peer ? heading + ", peer " + finding.peer->to_string() : heading, style_of(finding.severity));
      continue;
    }
    screen.line(heading, style_of(finding.severity));
    screen.paragraph(finding.summary, 4);
    screen.paragraph(evidence(report, finding), 4);
    screen.paragraph("Next: " + finding.advice, 4);
  }
  if (shown < report.findings.size()) {
    screen.line(fmt::format("  and {} more; --all shows everything", with_commas(report.findings.size() - shown)));
  }
}

void print_incidents(const Report& report, Screen& screen) {
  const std::size_t all = report.incidents.size();
  const std::size_t shown = screen.everything() ? all : std::min<std::size_t>(all, 3);
  screen.line();
  screen.line(shown < all ? fmt::format("Incidents: the last {} of {}; --all shows everything", shown, with_commas(all))
                          : "Incidents",
              kBold);
  for (const SavedIncident& incident : std::span(report.incidents).last(shown))
    screen.line(fmt::format("  {:7} {}", name(incident.severity), printable(incident.path)),
                style_of(incident.severity));
}

void print_connections(const Report& report, Screen& screen) {
  constexpr std::size_t kFrameLines = 3;
  const std::size_t room = std::clamp(screen.lines_left(), kFrameLines + 3, kFrameLines + kMostConnectionsOnScreen);
  std::vector<Column> table =
      connection_table(report, screen.everything() ? SIZE_MAX : room - kFrameLines, screen.everything());
  const std::size_t rows = table.front().cells.size();
  const std::uint64_t all = report.connections.size() + report.connections_left_out;
  std::string heading = "Connections";
  if (rows < all) {
    heading += fmt::format(": the {} most troubled or busiest of {}", with_commas(rows), with_commas(all));
  }
  if (rows < report.connections.size()) heading += "; --all shows everything";
  screen.line();
  screen.line(heading, kBold);
  for (const std::string& row : lay_out(std::move(table), SIZE_MAX)) screen.line("  " + row);

  std::vector<Column> storage = storage_table(report, rows);
  if (storage.empty()) return;
  screen.line();
  screen.line("Storage commands, and the three parts of their mean time", kBold);
  for (const std::string& row : lay_out(std::move(storage), SIZE_MAX)) screen.line("  " + row);
}

}  // namespace

std::string to_text(const Report& report, const TextOptions& options) {
  Screen screen(options);
  screen.paragraph(summary(report), 0, report.findings.empty() ? kBold : style_of(report.findings.front().severity));
  if (report.totals.packets > 0) screen.line();
  for (const std::string& sentence : overview(report)) screen.paragraph(sentence);
  if (!report.findings.empty()) print_findings(report, screen);
  if (!report.incidents.empty()) print_incidents(report, screen);
  if (!report.connections.empty()) print_connections(report, screen);
  return screen.take();
}

}  // namespace rocesniff::report
