#include "rocesniff/report/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"

namespace rocesniff::report {
namespace {

using analysis::Connection;
using analysis::Severity;
using analysis::Traffic;
using Result = analysis::Verdict::Result;

// "82 resent packets, 4 NAKs": those that are not zero.
std::string list_counts(std::initializer_list<std::pair<std::uint64_t, std::string_view>> counts) {
  std::vector<std::string> parts;
  for (const auto& [count, noun] : counts) {
    if (count > 0) parts.push_back(count_of(count, noun));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string what_was_read(const Report& report) {
  const analysis::Totals& totals = report.totals;
  const Nanos span = totals.last_time - totals.first_time;
  const std::string other = list_counts({{totals.non_rdma, "other frame"}, {totals.malformed, "malformed frame"}});
  std::string text = fmt::format("{}: {}{} in {} from {}. {}, {} of payload", inputs_title(report),
                                 count_of(totals.packets, "RDMA packet"), other.empty() ? "" : " (and " + other + ")",
                                 format_duration(span), format_time(totals.first_time, 3),
                                 count_of(report.connections.size() + report.connections_left_out, "connection"),
                                 format_size(totals.payload_bytes));
  if (span >= kMillisecond) {
    text +=
        fmt::format("; {} in the busiest millisecond", format_bit_rate(1e3 * static_cast<double>(totals.peak.bytes)));
  }
  return text + ".";
}

std::string what_was_counted(const analysis::Totals& totals) {
  const std::string trouble = list_counts({
      {totals.resent, "resent packet"},
      {totals.seq_naks, "sequence NAK"},
      {totals.rnr_naks, "RNR NAK"},
      {totals.fatal_naks, "fatal NAK"},
      {totals.timeouts, "timeout"},
      {totals.count(wire::Ecn::kCe), "CE mark"},
      {analysis::sum(totals.cnp), "CNP"},
      {*std::max_element(totals.pause_frames.begin(), totals.pause_frames.end()), "pause frame"},
  });
  return fmt::format("{}. ICRC: {} good, {} bad, {} unchecked.",
                     trouble.empty() ? "No resends, NAKs, timeouts, CE marks or CNPs" : trouble,
                     with_commas(totals.count(wire::Icrc::kGood)), with_commas(totals.count(wire::Icrc::kBad)),
                     with_commas(totals.count(wire::Icrc::kUnchecked)));
}

// Among several files, those of the first file that has any, numbered as Wireshark numbers them there.
std::string frames_text(const Report& report, const std::vector<std::uint64_t>& frames) {
  constexpr std::size_t kMostShown = 8;
  const std::optional<FrameIndex::Place> first = report.frame_index.find(frames.front());
  std::vector<std::uint64_t> shown;
  for (const std::uint64_t frame : frames) {
    const std::optional<FrameIndex::Place> place = report.frame_index.find(frame);
    if (shown.size() == kMostShown || (first && (!place || place->file != first->file))) break;
    shown.push_back(first ? place->frame : frame);
  }
  return fmt::format("Frame{} {}{}{}.", shown.size() > 1 ? "s" : "", fmt::join(shown, ", "),
                     first ? fmt::format(" of {}", first->file) : "", shown.size() < frames.size() ? " and more" : "");
}

std::string service_text(const Connection& connection) {
  if (!connection.service) return "";
  if (!connection.service->name.empty()) return std::string(connection.service->name);
  return connection.service->port != 0 ? fmt::format("port {}", connection.service->port) : "";
}

std::string latency_text(const Connection& connection) {
  const analysis::Latency& a = connection.a_to_b.ack_latency;
  const analysis::Latency& b = connection.b_to_a.ack_latency;
  const analysis::Latency both{a.samples + b.samples, a.sum + b.sum};
  return both.samples > 0 ? format_duration(both.mean()) : "";
}

struct ConnectionColumn {
  Column column;
  std::function<std::string(const Connection&)> cell;  // Empty if there is nothing to say.
  bool detail = false;
};

ConnectionColumn counter_column(const char* heading, std::uint64_t Traffic::*field, bool detail = false) {
  return {{.heading = heading, .numeric = true},
          [field](const Connection& c) { return c.total(field) > 0 ? with_commas(c.total(field)) : ""; },
          detail};
}

std::vector<ConnectionColumn> connection_columns(const Report& report) {
  const auto stalled = [](const Connection& c) {
    return c.total(&Traffic::stalled) > 0 ? format_duration(c.total(&Traffic::stalled)) : "";
  };
  const auto broken = [](const Connection& c) {
    const bool is_broken =
        c.state == analysis::ConnectionState::kStalled || c.state == analysis::ConnectionState::kFailed;
    return std::string(is_broken ? name(c.state) : c.not_judged ? "not judged" : "");
  };
  return {
      {{"From"}, [&report](const Connection& c) { return endpoint_text(report, c.a); }},
      {{"To"}, [&report](const Connection& c) { return endpoint_text(report, c.b); }},
      {{"Type"}, [](const Connection& c) { return std::string(c.transport); }},
      {{"Service"}, service_text},
      counter_column("Packets", &Traffic::packets, true),
      {{.heading = "Payload", .numeric = true},
       [](const Connection& c) { return format_size(c.total(&Traffic::payload_bytes)); }},
      counter_column("Resent", &Traffic::resent),
      counter_column("NAKs", &Traffic::seq_naks),
      counter_column("RNR", &Traffic::rnr_naks),
      counter_column("Timeouts", &Traffic::timeouts),
      counter_column("CE", &Traffic::ce),
      counter_column("CNPs", &Traffic::cnp),
      counter_column("Bad ICRC", &Traffic::icrc_errors),
      {{.heading = "Stalled", .numeric = true}, stalled},
      {{"State"}, broken},
      {{.heading = "MTU", .numeric = true},
       [](const Connection& c) { return c.mtu != 0 ? std::to_string(c.mtu) : ""; },
       true},
      {{.heading = "ACK after", .numeric = true}, latency_text, true},
      {{"Paired by"}, [](const Connection& c) { return std::string(name(c.paired_by)); }, true},
  };
}

}  // namespace

std::string summary(const Report& report) {
  const analysis::Verdict verdict = report.verdict();
  if (verdict.result() == Result::kNoRdma) return report.no_rdma;
  if (verdict.result() == Result::kHealthy) return "Healthy: no problem found.";
  if (verdict.result() == Result::kInconclusive) {
    return fmt::format("Inconclusive: no problem was found, but {}.", verdict.not_judged_text());
  }
  const auto problems = static_cast<std::uint64_t>(std::count_if(
      report.findings.begin(), report.findings.end(), [](const auto& f) { return f.severity != Severity::kInfo; }));
  const analysis::Finding& worst = report.findings.front();
  return fmt::format("{}: {} ({}{}){}.", worst.severity == Severity::kError ? "Error" : "Warning",
                     analysis::kKinds[index(worst.kind)].meaning, name(worst.kind),
                     worst.peer ? ", peer " + worst.peer->to_string() : "",
                     problems > 1 ? "; and " + count_of(problems - 1, "more problem") : "");
}

std::string inputs_title(const Report& report) {
  if (report.inputs.empty()) return "";
  const std::string first = report.inputs.front() == "-" ? "standard input" : printable(report.inputs.front());
  return report.inputs.size() == 1 ? first : fmt::format("{} and {} more", first, report.inputs.size() - 1);
}

std::vector<std::string> overview(const Report& report) {
  const analysis::Totals& totals = report.totals;
  if (totals.packets == 0) return {};
  std::vector<std::string> sentences{what_was_read(report), what_was_counted(totals)};
  if (const analysis::Verdict verdict = report.verdict();
      verdict.result() != Result::kInconclusive && !verdict.not_judged().empty()) {
    sentences.push_back(fmt::format("Not judged: {}.", verdict.not_judged_text()));
  }
  if (report.thinned) {
    sentences.emplace_back("The gaps of a thinned capture mean nothing, and its counts are too low.");
  }
  if (totals.evictions + totals.untracked_packets > 0) {
    sentences.push_back(
        fmt::format("The flow table was full ({}): raise --max-flows.",
                    list_counts({{totals.evictions, "eviction"}, {totals.untracked_packets, "untracked packet"}})));
  }
  if (totals.findings_left_out > 0) {
    sentences.push_back(fmt::format("There was no room for {}.", count_of(totals.findings_left_out, "more finding")));
  }
  return sentences;
}

std::string evidence(const Report& report, const analysis::Finding& finding) {
  std::vector<std::string> parts;
  if (!finding.frames.empty()) parts.push_back(frames_text(report, finding.frames));
  if (const std::optional<std::size_t> place = report.connection_of(finding)) {
    parts.push_back(
        fmt::format("Connection #{}{}.", *place + 1,
                    finding.connection_count > 1 ? " and " + with_commas(finding.connection_count - 1) + " more" : ""));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

std::string endpoint_text(const Report& report, const analysis::Endpoint& endpoint) {
  std::string text = report.addresses.describe(endpoint.address);
  if (endpoint.qp) text += " QP " + wire::format_qp(*endpoint.qp);
  return text;
}

std::vector<Column> storage_table(const Report& report, std::size_t most) {
  std::vector<Column> table{{.heading = "#", .numeric = true}, {"Protocol"}};
  for (const char* heading : {"Reads", "Writes", "Flushes", "Other", "Errors", "Unanswered", "Longest", "Mean",
                              "Network", "Transfer", "Target"}) {
    table.push_back({.heading = heading, .numeric = true});
  }
  for (std::size_t i = 0; i < std::min(most, report.connections.size()); ++i) {
    const std::optional<storage::ConnectionSummary>& storage = report.connections[i].storage;
    if (!storage) continue;
    auto column = table.begin();
    const auto add = [&column](std::string cell) { column++->cells.push_back(std::move(cell)); };
    add(std::to_string(i + 1));
    add(std::string(storage->protocol));
    for (const std::uint64_t count : storage->commands) add(with_commas(count));
    for (const std::uint64_t count : {storage->errors, storage->unanswered}) add(with_commas(count));
    const auto mean = [&](Nanos sum) { return Latency{storage->latency.samples, sum}.mean(); };
    for (const Nanos time : {storage->latency.max, storage->latency.mean(), mean(storage->network),
                             mean(storage->transfer), mean(storage->target())}) {
      add(time > 0 ? format_duration(time) : "-");
    }
  }
  if (table.front().cells.empty()) table.clear();
  return table;
}

std::vector<Column> connection_table(const Report& report, std::size_t most, bool detailed) {
  const auto shown = std::span(report.connections).first(std::min(most, report.connections.size()));
  std::vector<Column> table{{.heading = "#", .numeric = true}};
  for (std::size_t i = 0; i < shown.size(); ++i) table.front().cells.push_back(std::to_string(i + 1));
  for (const ConnectionColumn& column : connection_columns(report)) {
    if (column.detail && !detailed) continue;
    if (std::all_of(shown.begin(), shown.end(), [&](const Connection& c) { return column.cell(c).empty(); })) continue;
    std::vector<std::string>& cells = table.emplace_back(column.column).cells;
    for (const Connection& connection : shown) {
      const std::string cell = column.cell(connection);
      cells.push_back(cell.empty() ? "-" : cell);
    }
  }
  return table;
}

}  // namespace rocesniff::report
