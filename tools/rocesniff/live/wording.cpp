#include "live/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/report/columns.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::tool::live {
namespace {

using nlohmann::json;
using report::Column;
using Format = std::string (*)(const json&);

// "9999", "12.3k".
std::string short_count(double count) {
  if (count < 9999.5) return fmt::format("{:.0f}", count);
  constexpr std::string_view kPrefixes = "kMGTPE";
  std::size_t prefix = 0;
  for (count /= 1000; count >= 999.5 && prefix + 1 < kPrefixes.size(); count /= 1000) ++prefix;
  return fmt::format("{:.3g}{}", count, kPrefixes[prefix]);
}

// Each takes a value that is not null.
std::string as_count(const json& value) { return with_commas(value.get<std::uint64_t>()); }
std::string as_short_count(const json& value) { return short_count(value.get<double>()); }
std::string as_size(const json& value) { return format_size(value.get<std::uint64_t>()); }
std::string as_rate(const json& value) { return format_bit_rate(value.get<double>()); }
std::string as_duration(const json& value) { return format_duration(std::llround(value.get<double>() * kSecond)); }
std::string as_qp(const json& value) { return wire::format_qp(value.get<std::uint32_t>()); }
std::string as_percent(const json& value) { return fmt::format("{:.3g}%", 100 * value.get<double>()); }
std::string as_time(const json& value) { return text_of(value).substr(0, sizeof "2026-01-02T03:04:05" - 1) + 'Z'; }
std::string as_latency(const json& value) {
  return as_duration(value.at("mean_seconds")) + ", max " + as_duration(value.at("max_seconds"));
}

std::string if_known(const json& value, Format format) { return value.is_null() ? "-" : format(value); }

const json& near_end(const json& connection) { return connection.at(connection.at("local") == "b" ? "b" : "a"); }
const json& far_end(const json& connection) { return connection.at(connection.at("local") == "b" ? "a" : "b"); }
std::string end_text(const json& end) { return text_of(end.at("address")) + " qp " + if_known(end.at("qp"), as_qp); }

std::string user_of(const json& connection) {
  if (!connection.at("process").is_null()) return text_of(connection["process"].at("name"));
  return connection.at("service").is_null() ? "-" : text_of(connection["service"].at("name"));
}

Tone tone_of_row(const json& row) {
  const json& health = row.at("health");
  if (health == "stalled" || health == "failed" || health == "link down") return Tone::kError;
  if (health == "closed" || health == "not seen") return Tone::kQuiet;
  return health == "errors" ? Tone::kWarning : Tone::kPlain;
}

std::string rate_of_row(const json& row) {
  if (row.at("health") == "not seen") return "-";
  return (row.at("partial") == true ? "~" : "") + as_rate(row.at("bytes_per_second"));
}

std::string processes_text(const json& finding) {
  constexpr std::size_t kMostNamed = 4;
  const json& names = finding.at("processes");
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), kMostNamed); ++i) text += ", " + text_of(names[i]);
  return names.size() > kMostNamed ? text + " and others" : text;
}

class TableBuilder {
 public:
  explicit TableBuilder(const json& rows) : rows_(rows) {}

  void add(Column column, const std::function<std::string(const json&)>& cell) {
    for (const json& row : rows_) column.cells.push_back(cell(row));
    columns.push_back(std::move(column));
  }
  void add_number(const char* heading, const char* key, Format format, int spare = 0) {
    add({.heading = heading, .numeric = true, .spare = spare},
        [key, format](const json& row) { return if_known(row.at(key), format); });
  }

  std::vector<Column> columns;

 private:
  const json& rows_;
};

void add_identity_columns(TableBuilder& table, const json& rows) {
  const auto any = [&rows](bool (*test)(const json&)) { return std::any_of(rows.begin(), rows.end(), test); };
  const bool has_users = any([](const json& row) { return user_of(row) != "-"; });
  const bool mirrored = any([](const json& row) { return row.at("local").is_null(); });
  table.add({.heading = "PROCESS", .spare = has_users ? 0 : 6, .least = 14}, user_of);
  table.add({.heading = "PORT", .spare = 4},
            [](const json& row) { return fmt::format("{}:{}", text_of(row.at("device")), row.at("port").dump()); });
  table.add({.heading = mirrored ? "HOST" : "LOCAL", .spare = mirrored ? 1 : 5, .least = 15},
            [](const json& row) { return text_of(near_end(row).at("address")); });
  table.add({.heading = "QP"}, [](const json& row) { return if_known(near_end(row).at("qp"), as_qp); });
  table.add({.heading = "PEER", .least = 15}, [](const json& row) { return text_of(far_end(row).at("address")); });
  table.add({.heading = "PEER QP", .spare = 2}, [](const json& row) { return if_known(far_end(row).at("qp"), as_qp); });
  table.add({.heading = "PATH", .spare = 8}, [](const json& row) { return text_of(row.at("path")); });
}

struct DirectionRow {
  const char* title;
  const char* key;
  Format format;
};

constexpr DirectionRow kDirectionRows[] = {
    {"Rate", "bytes_per_second", as_rate},
    {"Resent", "resent", as_count},
    {"Sequence NAKs", "seq_naks", as_count},
    {"RNR NAKs", "rnr_naks", as_count},
    {"Fatal NAKs", "fatal_naks", as_count},
    {"Timeouts", "timeouts", as_count},
    {"Stalled", "stalled_seconds", as_duration},
    {"Request to ACK", "ack_latency", as_latency},
    {"CE marks", "ce", as_count},
    {"CNPs", "cnp", as_count},
    {"CE mark to CNP", "ce_to_cnp", as_latency},
    {"Rate before congestion", "bytes_per_second_before_congestion", as_rate},
    {"Rate in congestion", "bytes_per_second_in_congestion", as_rate},
    {"Packets", "packets", as_count},
    {"Goodput", "payload_bytes", as_size},
    {"Messages", "messages", as_count},
    {"Largest message", "largest_message_bytes", as_size},
    {"Bad ICRCs", "icrc_bad", as_count},
    {"Missed by the capture", "uncaptured", as_count},
    {"DSCP", "dscp", text_of},
    {"VLAN", "vlan", text_of},
    {"UDP source port", "udp_source_port", text_of},
};

std::vector<std::string> direction_table(const json& connection, std::size_t width) {
  const json& local = connection.at("local");
  const json& out = connection.at(local == "b" ? "b_to_a" : "a_to_b");
  const json& in = connection.at(local == "b" ? "a_to_b" : "b_to_a");
  std::vector<Column> columns{{},
                              {.heading = local.is_null() ? "TO PEER" : "SENT", .numeric = true},
                              {.heading = local.is_null() ? "FROM PEER" : "RECEIVED", .numeric = true}};
  for (const DirectionRow& row : kDirectionRows) {
    if (out.at(row.key).is_null() && in.at(row.key).is_null()) continue;
    columns[0].cells.emplace_back(row.title);
    const char* mark = &row == kDirectionRows && connection.at("partial") == true ? "~" : "";
    columns[1].cells.push_back(mark + if_known(out[row.key], row.format));
    columns[2].cells.push_back(mark + if_known(in[row.key], row.format));
  }
  return report::lay_out(columns, width);
}

}  // namespace

std::string text_of(const json& value) {
  if (value.is_null()) return "-";
  return value.is_string() ? printable(value.get<std::string>()) : value.dump();
}

const json& rows_of(const json& answer) { return answer.at(answer.contains("groups") ? "groups" : "connections"); }

Lines connection_table(const json& answer, std::size_t width) {
  const json& rows = rows_of(answer);
  TableBuilder table(rows);
  if (answer.contains("groups")) {
    table.add({.heading = "GROUP", .least = 15}, [](const json& row) { return text_of(row.at("name")); });
    table.add_number("CONNS", "connections", as_short_count);
  } else {
    add_identity_columns(table, rows);
  }
  table.add({.heading = "HEALTH", .spare = 7}, [](const json& row) { return text_of(row.at("health")); });
  table.add({.heading = "RATE", .numeric = true}, rate_of_row);
  table.add_number("CE", "ce", as_short_count);
  table.add_number("CNP", "cnp", as_short_count);
  table.add_number("RESENT", "resent", as_short_count);
  table.add_number("NAKS", "naks", as_short_count, 3);
  table.add_number("LATENCY", "latency_seconds", as_duration);

  Lines lines;
  for (std::string& text : report::lay_out(std::move(table.columns), width)) {
    lines.push_back({std::move(text), lines.empty() ? Tone::kHeading : tone_of_row(rows[lines.size() - 1])});
  }
  return lines;
}

Lines connection_detail(const json& connection, std::size_t width) {
  Lines lines;
  const auto fact = [&lines, width](std::string_view title, const std::string& text) {
    add_wrapped(lines, {fmt::format("{:<9}{}", title, text)}, width, "         ");
  };
  fact(connection.at("local").is_null() ? "Host" : "Local",
       fmt::format("{} on {}:{}", end_text(near_end(connection)), text_of(connection.at("device")),
                   text_of(connection.at("port"))));
  fact("Peer", end_text(far_end(connection)));
  if (const json& process = connection.at("process"); !process.is_null()) {
    fact("Process",
         text_of(process.at("name")) + (process.at("holds_qp") == true ? "" : ", which no longer holds the QP"));
    if (!process.at("pod").is_null()) fact("Pod UID", text_of(process["pod"]));
    if (!process.at("cgroup").is_null()) fact("Cgroup", text_of(process["cgroup"]));
  }
  if (const json& service = connection.at("service"); !service.is_null()) {
    fact("Service", fmt::format("{}, port {}", text_of(service.at("name")), text_of(service.at("port"))));
  }
  if (const json& storage = connection.at("storage"); !storage.is_null()) {
    const json& commands = storage.at("commands");
    fact("Commands",
         fmt::format("{} read, {} write, {} flush, {} other; {} failed, {} unanswered", as_count(commands.at("read")),
                     as_count(commands.at("write")), as_count(commands.at("flush")), as_count(commands.at("other")),
                     as_count(storage.at("errors")), as_count(storage.at("unanswered"))));
    if (const json& parts = storage.at("mean_seconds"); !parts.is_null()) {
      fact("Take", fmt::format("{}; on average network {}, transfer {}, target {}", as_latency(storage.at("latency")),
                               as_duration(parts.at("network")), as_duration(parts.at("transfer")),
                               as_duration(parts.at("target"))));
    }
  }
  fact("Health", fmt::format("{}; {}, MTU {}, paired by {}", text_of(connection.at("health")),
                             text_of(connection.at("transport")), text_of(connection.at("mtu")),
                             text_of(connection.at("paired_by"))));
  fact("Seen", if_known(connection.at("first_time"), as_time) + " to " + if_known(connection.at("last_time"), as_time));
  lines.emplace_back();
  const std::size_t heading = lines.size();
  for (std::string& text : direction_table(connection, width)) lines.push_back({std::move(text)});
  lines[heading].tone = Tone::kHeading;
  return lines;
}

Tone tone_of_finding(const json& finding) {
  if (finding.at("active") == false) return Tone::kQuiet;
  if (finding.at("severity") == "error") return Tone::kError;
  return finding.at("severity") == "warning" ? Tone::kWarning : Tone::kPlain;
}

Lines finding_lines(const json& finding, std::size_t width) {
  Lines lines;
  add_wrapped(
      lines,
      {fmt::format("{} {} {} on {}:{}{}{}", if_known(finding.at("first_time"), as_time),
                   text_of(finding.at("severity")), text_of(finding.at("kind")), text_of(finding.at("device")),
                   text_of(finding.at("port")), processes_text(finding), finding.at("active") == true ? "" : " (over)"),
       tone_of_finding(finding)},
      width);
  add_wrapped(lines, {"  " + text_of(finding.at("summary"))}, width);
  add_wrapped(lines, {"  " + text_of(finding.at("advice"))}, width);
  if (!finding.at("incident").is_null()) add_wrapped(lines, {"  Packets: " + text_of(finding["incident"])}, width);
  return lines;
}

std::string rates_text(const json& status_or_port) {
  const json& estimated = status_or_port.at("estimated");
  const auto rate = [&](const char* key, Format format) {
    const bool is_estimate = std::find(estimated.begin(), estimated.end(), key) != estimated.end();
    return (is_estimate ? "~" : "") + format(status_or_port.at("per_second").at(key));
  };
  return fmt::format("{}, {} packets/s, {} CE/s, {} CNP/s, {} resent/s", rate("bytes", as_rate),
                     rate("packets", as_short_count), rate("ce", as_short_count), rate("cnp", as_short_count),
                     rate("resent", as_short_count));
}

Line verdict_line(const json& status) {
  const json& active = status.at("active_findings");
  const auto problems = active.at("error").get<std::uint64_t>() + active.at("warning").get<std::uint64_t>();
  const json& ports = status.at("ports");
  const auto down =
      std::count_if(ports.begin(), ports.end(), [](const json& port) { return port.at("state") == "link_down"; });
  Line line{"Inconclusive", Tone::kWarning};
  if (problems > 0) {
    line = {count_of(problems, "active problem"), active["error"] > 0 ? Tone::kError : Tone::kWarning};
  } else if (down > 0) {
    line.text = count_of(down, "port") + " down";
  } else if (status.at("verdict") == "healthy") {
    line = {"No problems"};
  } else if (status["verdict"] == "no_rdma") {
    line = {"No RDMA traffic"};
  }
  if (!status.at("not_judged_text").is_null()) line.text += ". Not judged: " + text_of(status["not_judged_text"]);
  return line;
}

bool misses_frames(const json& port) { return port.at("partial") == true && port.at("state") == "capturing"; }

std::string state_text(const json& port) {
  std::string text = text_of(port.at("state"));
  std::replace(text.begin(), text.end(), '_', ' ');
  if (!port.at("paused_until").is_null()) text += " until " + text_of(port["paused_until"]);
  if (!port.at("reason").is_null()) text += ": " + text_of(port["reason"]);
  return text_of(port.at("name")) + ' ' + text;
}

std::string coverage_text(const json& port) {
  const json& coverage = port.at("coverage");
  if (port.at("state") == "link_down") return "none needed: the link is down";
  if (coverage.at("rx").is_null() && coverage.at("tx").is_null()) return "not known";
  return fmt::format("{} in, {} out", if_known(coverage["rx"], as_percent), if_known(coverage["tx"], as_percent));
}

std::optional<std::string> partial_notice(const json& status) {
  std::vector<std::string> ports;
  for (const json& port : status.at("ports")) {
    if (misses_frames(port)) ports.push_back(fmt::format("{} ({})", text_of(port.at("name")), coverage_text(port)));
  }
  if (ports.empty()) return std::nullopt;
  if (ports.size() > 1) return fmt::format("the capture of {} ports is partial, so ~ marks an estimate", ports.size());
  return fmt::format("the capture is partial, so ~ marks an estimate. Coverage of {}", ports.front());
}

}  // namespace rocesniff::tool::live
