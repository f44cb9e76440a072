#include "explain/print.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "explain/json_fields.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::tool {
namespace {

using nlohmann::json;
using report::member;

std::string field(const json& object, const char* key) { return plain_value(member(object, key)); }

std::string clock_field(const json& object, const char* key, int digits = 0) {
  return format_time(time_at(object, key).value_or(0), digits);
}

void print_row(std::string_view label, std::string_view text) { fmt::print("  {:<12}{}\n", label, text); }

// The first few, one a line, under one label.
void print_rows(std::string_view label, const std::vector<std::string>& rows, std::size_t most) {
  for (std::size_t i = 0; i < std::min(most, rows.size()); ++i) print_row(i == 0 ? label : "", rows[i]);
  if (rows.size() > most) print_row("", fmt::format("and {} more; --json lists them", rows.size() - most));
}

std::string both_ends(const json& connection) {
  const auto end = [](const json& side) {
    const json& qp = member(side, "qp");
    return field(side, "address") + (qp.is_number_unsigned() ? " qp " + wire::format_qp(qp) : "");
  };
  return end(member(connection, "a")) + " <-> " + end(member(connection, "b"));
}

void print_clues(const json& clues) {
  static constexpr std::pair<const char*, const char*> kLabels[] = {
      {"peers", "peer"}, {"locals", "local address"}, {"tcp_peers", "TCP peer"},
      {"qps", "QP"},     {"devices", "device"},       {"pids", "process"}};
  if (clues["line_number"] > 1 || !clues["file"].is_null()) {
    constexpr std::size_t kLongestQuote = 300;
    fmt::print("The earliest error is in line {}{}:\n  {}\n", field(clues, "line_number"),
               clues["file"].is_null() ? "" : " of " + field(clues, "file"),
               printable(string_at(clues, "line").substr(0, kLongestQuote)));
  }
  std::vector<std::string> named;
  for (const auto& [key, label] : kLabels) {
    for (const json& clue : clues[key]) {
      named.push_back(
          fmt::format("{} {}", label, key == std::string_view("qps") ? wire::format_qp(clue) : plain_value(clue)));
    }
  }
  if (!clues["time"].is_null() && !clues["line"].is_null()) named.push_back("the time " + clock_field(clues, "time"));
  if (!named.empty()) fmt::print("The line names {}.\n", fmt::join(named, ", "));
  if (!clues["meaning"].is_null()) fmt::print("It means: {}.\n", field(clues, "meaning"));
}

void print_match(const json& finding) {
  const char* doubt = finding["match"] == "guess"          ? " (a guess: the line names nothing that ties it to this)"
                      : finding["match"] == "port"         ? " (the port itself, so every connection on it)"
                      : finding["explains_error"] == false ? " (on that connection, but it does not cause this error)"
                                                           : "";
  fmt::print("\n{} on {}:{}{}\n", field(finding, "kind"), field(finding, "device"), field(finding, "port"), doubt);
  if (finding["connection"].is_object()) print_row("Connection", both_ends(finding["connection"]));
  if (const json& process = member(finding, "process"); process.is_object()) {
    std::vector<std::string> parts;
    for (const char* key : {"command", "module", "pid", "job", "pod"}) {
      if (!member(process, key).is_null()) parts.push_back(fmt::format("{} {}", key, field(process, key)));
    }
    print_row("Process", fmt::format("{}", fmt::join(parts, ", ")));
  }
  const auto days = static_cast<std::uint64_t>(
      std::max<Nanos>(system_now() - time_at(finding, "last_time").value_or(system_now()), 0) / (24 * kHour));
  print_row("Since", field(finding, "first_time") + (days > 0 ? " (" + count_of(days, "day") + " ago)" : ""));
  print_row("Cause", field(finding, "summary"));
  print_row("Next", field(finding, "advice"));
  print_row("Packets", member(finding, "incident").is_string() ? field(finding, "incident") : "no incident was saved");
}

std::string nic_text(const json& object) {
  if (object["host"].is_null()) return field(object, "address");
  if (object["device"].is_null()) return field(object, "host");
  return fmt::format("{} {}:{}", field(object, "host"), field(object, "device"), field(object, "port"));
}

void print_culprit(const json& culprit) {
  constexpr std::size_t kMostNamed = 16;
  print_row("Cause", fmt::format("{}, since {}", field(culprit, "cause"), clock_field(culprit, "since", 3)));
  if (!culprit["last_scrape"].is_null()) print_row("Last seen", clock_field(culprit, "last_scrape"));
  std::set<std::string> hosts;
  for (const json& accuser : culprit["accusers"]) hosts.insert(field(accuser, "host"));
  std::vector<std::string> named(hosts.begin(), hosts.end());
  named.resize(std::min(named.size(), kMostNamed));
  print_row("Accused by", hosts.empty()
                              ? "no other host"
                              : fmt::format("{}: {}{}", count_of(hosts.size(), "host"), fmt::join(named, ", "),
                                            hosts.size() > kMostNamed ? ", ..." : ""));
  print_row("Next", field(culprit, "advice"));
}

void print_fleet_findings(const json& answer) {
  constexpr std::size_t kMostShown = 5;
  std::vector<std::string> events, files, others;
  for (const json& finding : answer["findings"]) {
    events.push_back(fmt::format("{} {} {}{}{}", clock_field(finding, "first_time", 3), nic_text(finding),
                                 field(finding, "kind"), finding["peer"].is_null() ? "" : " " + field(finding, "peer"),
                                 finding["workload"].is_null() ? "" : " (" + field(finding, "workload") + ")"));
  }
  const auto add_files = [&files](const json& findings) {
    for (const json& finding : findings) {
      for (const json& file : finding["incidents"]) files.push_back(field(finding, "host") + ":" + plain_value(file));
    }
  };
  if (answer["culprit"].is_null()) {
    add_files(answer["findings"]);
  } else {
    add_files(answer["culprit"]["own_findings"]);
    add_files(answer["culprit"]["accusers"]);
  }
  for (const json& suspect : answer["suspects"]) {
    if (suspect != answer["culprit"]) others.push_back(nic_text(suspect) + " " + field(suspect, "cause"));
  }
  print_rows("In order", events, kMostShown);
  print_rows("Packets", files, kMostShown);
  print_rows("Suspects", others, kMostShown);
  if (answer["suspects_elsewhere"] > 0) {
    print_row("Elsewhere", count_of(answer["suspects_elsewhere"], "problem") + " on hosts or QPs outside this job");
  }
}

void print_fleet_hosts(const json& answer) {
  constexpr std::size_t kMostShown = 16;
  std::vector<std::string> uncovered, sent;
  Nanos since = time_at(answer, "from").value_or(0);
  for (const json& host : answer["hosts"]) {
    if (host["covered"] == true) {
      since = std::max(since, time_at(host, "first_scrape").value_or(0));
    } else {
      uncovered.push_back(field(host, "host") + ": " + field(host, "reason"));
    }
    const std::string when = host["still_sending"] == true ? "still sending"
                             : host["last_sent"].is_null() ? "not seen sending"
                                                           : clock_field(host, "last_sent");
    sent.push_back(field(host, "host") + ": " + when);
  }
  const std::size_t all = answer["hosts"].size();
  print_row("Covered", fmt::format("{} of {}, from {} to {}", all - uncovered.size(), count_of(all, "host"),
                                   format_time(since, 0), clock_field(answer, "to")));
  print_rows("Not covered", uncovered, kMostShown);
  if (answer["culprit"].is_null()) print_rows("Last sent", sent, kMostShown);
}

}  // namespace

void print_host_answer(const json& answer) {
  constexpr std::size_t kMostMatches = 3;
  print_clues(answer["clues"]);
  const json& findings = answer["findings"];
  if (findings.empty()) fmt::print("\nNo finding fits it.\n");
  if (findings.empty() || !answer["clues"]["qps"].empty()) {
    for (const json& connection : answer["connections"]) {
      fmt::print("  {}: {}, {} resent, {}; {}\n", both_ends(connection), count_of(connection["packets"], "packet"),
                 field(connection, "resent"), count_of(connection["naks"], "NAK"),
                 member(connection, "last_ack_time").is_null() ? "no ACK was seen"
                                                               : "last ACK at " + field(connection, "last_ack_time"));
    }
  }
  for (std::size_t i = 0; i < std::min(kMostMatches, findings.size()); ++i) print_match(findings[i]);
  if (findings.size() > kMostMatches) fmt::print("\n--json lists all {} findings that fit.\n", findings.size());
  for (const char* key : {"ruled_out", "notes"}) {
    for (const json& sentence : answer[key]) fmt::print("{}\n", plain_value(sentence));
  }
}

void print_fleet_answer(const json& answer) {
  print_clues(answer["clues"]);
  fmt::print("{}{}\n", answer["clues"]["line"].is_null() ? "" : "\n", field(answer, "summary"));
  if (!answer["culprit"].is_null()) print_culprit(answer["culprit"]);
  print_fleet_findings(answer);
  print_fleet_hosts(answer);
  for (const json& warning : answer["warnings"]) {
    fmt::print("This answer may be incomplete. Prometheus warns: {}\n", plain_value(warning));
  }
}

}  // namespace rocesniff::tool
