// The report as one page. All its words are in the markup, so it reads without scripts; page.js adds only the charts.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "rocesniff/base/text.h"
#include "rocesniff/base/version.h"
#include "rocesniff/report/chart_js.h"
#include "rocesniff/report/json.h"
#include "rocesniff/report/report.h"
#include "rocesniff/report/wording.h"

namespace rocesniff::embedded {
extern const std::string_view kReportCss;
extern const std::string_view kReportJs;
}  // namespace rocesniff::embedded

namespace rocesniff::report {
namespace {

constexpr std::size_t kMostRowsInPage = 200;
constexpr std::size_t kMostFindingsInPage = 100;

std::string html_escaped(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      out += c;
    } else {
      out += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return out;
}

std::string element(std::string_view tag, std::string_view text, std::string_view css_class = "") {
  const std::string attribute = css_class.empty() ? "" : fmt::format(" class=\"{}\"", css_class);
  return fmt::format("<{0}{1}>{2}</{0}>", tag, attribute, html_escaped(text));
}

// page.js finds the canvas by its id.
std::string figure(std::string_view id, std::string_view caption) {
  return fmt::format(R"(<figure>{}<div><canvas id="{}" role="img" aria-label="{}"></canvas></div></figure>)",
                     element("figcaption", caption), id, html_escaped(caption));
}

std::string findings_section(const Report& report) {
  if (report.findings.empty()) return "";
  std::string html = "<h2>Findings</h2>\n";
  const std::size_t shown = std::min(report.findings.size(), kMostFindingsInPage);
  for (const analysis::Finding& finding : std::span(report.findings).first(shown)) {
    html += fmt::format("<article class=\"{}\"><h3>{} {}</h3>{}{}<p><b>Next:</b> {}</p></article>\n",
                        name(finding.severity), element("span", name(finding.severity), "badge"), name(finding.kind),
                        element("p", finding.summary), element("p", evidence(report, finding), "faint"),
                        html_escaped(finding.advice));
  }
  if (shown < report.findings.size()) {
    html += element("p", count_of(report.findings.size() - shown, "more finding") + ": see --json.", "faint");
  }
  return html;
}

std::string table_html(const std::vector<Column>& table) {
  const std::size_t rows = table.front().cells.size();
  const auto alignment = [](const Column& column) { return column.numeric ? "number" : ""; };
  std::string html = "<div class=\"table\"><table><thead><tr>";
  for (const Column& column : table) html += element("th", column.heading, alignment(column));
  html += "</tr></thead><tbody>\n";
  for (std::size_t row = 0; row < rows; ++row) {
    html += "<tr>";
    for (const Column& column : table) html += element("td", column.cells[row], alignment(column));
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string storage_section(const Report& report) {
  const std::vector<Column> table = storage_table(report, kMostRowsInPage);
  if (table.empty()) return "";
  return "<h2>Storage commands</h2>\n" + table_html(table) +
         element("p", "The last three columns are the parts of the mean time.", "faint");
}

std::string connections_section(const Report& report) {
  if (report.connections.empty()) return "";
  const std::vector<Column> table = connection_table(report, kMostRowsInPage, true);
  const std::size_t rows = table.front().cells.size();
  std::string html = "<h2>Connections</h2>\n" + table_html(table);
  const std::uint64_t all = report.connections.size() + report.connections_left_out;
  if (rows < all) {
    html += element("p", fmt::format("The {} most troubled or busiest of {}.", rows, with_commas(all)), "faint");
  }
  return html;
}

std::string timeline_section(const Report& report) {
  if (report.timeline.intervals().empty()) return "";
  const bool congestion = report.totals.count(wire::Ecn::kCe) + analysis::sum(report.totals.cnp) > 0;
  return "<h2>Over time</h2>\n" + figure("throughput", "Throughput of all RDMA packets") +
         (congestion ? figure("congestion", "CE marks and CNPs") : "");
}

std::string psn_section(const Report& report) {
  if (report.psn_plots.empty()) return "";
  std::string html = "<h2>Troubled connections</h2>\n";
  html += element(
      "p",
      fmt::format("PSN against time, for the {} worst at most. A healthy connection climbs steadily; a step down is a "
                  "resend and a flat stretch is a stall. Drag across a chart to zoom in, and click to zoom out.",
                  PsnPlotter::kMostConnections),
      "faint");
  for (std::size_t i = 0; i < report.psn_plots.size(); ++i) {
    const PsnPlot& plot = report.psn_plots[i];
    const analysis::Connection& connection = report.connections[plot.connection];
    html += element("h3", fmt::format("#{}: requests from {} to {}", plot.connection + 1,
                                      endpoint_text(report, plot.from_a ? connection.a : connection.b),
                                      endpoint_text(report, plot.from_a ? connection.b : connection.a)));
    const std::string sampled =
        plot.whole.size() < plot.packets ? "A sample of " + with_commas(plot.whole.size()) + " from " : "";
    html += figure(fmt::format("psn{}", i), sampled + count_of(plot.packets, "packet"));
    if (!plot.close_up.empty())
      html += figure(fmt::format("close{}", i), "Every packet around the first NAK or resend");
  }
  return html;
}

nlohmann::json points_json(const std::vector<PsnPoint>& points, Nanos start) {
  nlohmann::json rows = nlohmann::json::array();
  for (const PsnPoint& point : points) rows.push_back({point.time - start, point.psn, point.kind, point.frame});
  return rows;
}

// Numbers alone, so nothing in it can end its script element. Times are nanoseconds from the timeline's start.
std::string chart_data(const Report& report) {
  nlohmann::json data = {
      {"step", report.timeline.step()}, {"intervals", nlohmann::json::array()}, {"plots", nlohmann::json::object()}};
  for (const Timeline::Interval& interval : report.timeline.intervals()) {
    data["intervals"].push_back({interval.bytes, interval.ce, interval.cnp});
  }
  for (std::size_t i = 0; i < report.psn_plots.size(); ++i) {
    const PsnPlot& plot = report.psn_plots[i];
    data["plots"][fmt::format("psn{}", i)] = points_json(plot.whole, report.timeline.start());
    if (!plot.close_up.empty())
      data["plots"][fmt::format("close{}", i)] = points_json(plot.close_up, report.timeline.start());
  }
  return dump(data);
}

constexpr std::string_view kPageTemplate = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>RDMA report: {title}</title>
<style>{css}</style>
</head>
<body>
<header class="{verdict_word}"><p class="faint">RDMA report</p><h1>{verdict}</h1>{overview}</header>
<main>
{sections}
</main>
<footer class="faint">Made by rocesniff {version}. It holds addresses and counts, and no payload.</footer>
<script id="data" type="application/json">{data}</script>
<script>{chart_js}</script>
<script>{js}</script>
</body>
</html>
)";

}  // namespace

std::string to_html(const Report& report) {
  std::string notes;
  for (const std::string& sentence : overview(report)) notes += element("p", sentence);
  for (const std::string& warning : report.warnings) notes += element("p", warning, "faint");
  const std::string sections = findings_section(report) + psn_section(report) + timeline_section(report) +
                               connections_section(report) + storage_section(report);
  return fmt::format(kPageTemplate, fmt::arg("title", html_escaped(inputs_title(report))),
                     fmt::arg("css", embedded::kReportCss), fmt::arg("verdict_word", name(report.verdict().result())),
                     fmt::arg("verdict", html_escaped(summary(report))), fmt::arg("overview", notes),
                     fmt::arg("sections", sections), fmt::arg("version", version()),
                     fmt::arg("data", chart_data(report)), fmt::arg("chart_js", embedded::kChartJs),
                     fmt::arg("js", embedded::kReportJs));
}

}  // namespace rocesniff::report
