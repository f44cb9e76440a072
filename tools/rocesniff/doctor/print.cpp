#include "doctor/print.h"

#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "rocesniff/base/text.h"
#include "rocesniff/base/version.h"
#include "rocesniff/report/json.h"

namespace rocesniff::tool::doctor {
namespace {

using Document = nlohmann::ordered_json;
using report::or_null;

const char* name_of(Check::Result result) {
  constexpr const char* kNames[] = {"ok", "problem", "unavailable", "unknown"};
  return kNames[static_cast<int>(result)];
}

const char* name_of(analysis::Impact::Verdict verdict) {
  constexpr const char* kNames[] = {"harmless", "harmful", "unknown"};
  return kNames[static_cast<int>(verdict)];
}

// Names and versions come from the host, so they may hold anything.
void print_line(const std::string& line) {
  fmt::print("{}\n", printable(line));
  std::fflush(stdout);
}

void print_advice(const char* heading, const capture::Advice& advice) {
  print_line(fmt::format("  {:<8} {}", heading, advice.cause));
  print_line(fmt::format("  {:<8} {}", "fix:", advice.fix));
}

Document document_of(const capture::Advice& advice) {
  return {{"id", advice.id}, {"cause", advice.cause}, {"fix", advice.fix}};
}

Document document_of(const Check& check) {
  return {{"id", check.id}, {"result", name_of(check.result)}, {"detail", check.detail}};
}

Document document_of(const analysis::Impact::Row& row) {
  return {{"measure", analysis::measure_name(row.measure)},
          {"attached", or_null(row.attached)},
          {"detached", or_null(row.detached)},
          {"worse", row.worse}};
}

Document document_of(const Examination& examination);
Document document_of(const PortImpact& result);

template <typename T>
Document list_of(const std::vector<T>& items) {
  Document list = Document::array();
  for (const T& item : items) list.push_back(document_of(item));
  return list;
}

Document document_of(const Examination& examination) {
  const capture::RdmaPort& port = examination.port;
  return {{"device", port.name.device},
          {"port", port.name.port},
          {"netdev", or_null(port.netdev)},
          {"part", port.part},
          {"firmware", or_null(port.firmware)},
          {"link_layer", port.infiniband ? "infiniband" : "ethernet"},
          {"link_up", port.link_up},
          {"sniffable", !examination.obstacle},
          {"obstacle", examination.obstacle ? document_of(*examination.obstacle) : Document()},
          {"caveats", list_of(examination.caveats)},
          {"capture", or_null(examination.capture)},
          {"notes", examination.notes},
          {"checks", list_of(examination.checks)}};
}

Document document_of(const PortImpact& result) {
  return {{"device", result.port.device},
          {"port", result.port.port},
          {"capture", result.capture},
          {"frames", result.frames},
          {"verdict", name_of(result.impact.verdict)},
          {"summary", result.impact.summary},
          {"measures", list_of(result.impact.rows)}};
}

void print_document(const HostFacts& host, const Document& ports) {
  const Document document = {{"version", version()},
                             {"kernel", host.kernel},
                             {"cap_net_raw", host.cap_net_raw},
                             {"locked_memory_limit_bytes", or_null(host.locked_memory_limit)},
                             {"problems", list_of(host.problems)},
                             {"ports", ports}};
  fmt::print("{}\n", document.dump(2, ' ', false, Document::error_handler_t::replace));
}

}  // namespace

void print_text(const HostFacts& host) {
  print_line(fmt::format("rocesniff {} on {}; {} raw-socket privilege; may pin {}", version(), host.kernel,
                         host.cap_net_raw ? "has the" : "lacks the",
                         host.locked_memory_limit ? format_size(*host.locked_memory_limit) : "any amount"));
  for (const capture::Advice& problem : host.problems) print_advice("problem:", problem);
}

void print_text(const Examination& examination) {
  const capture::RdmaPort& port = examination.port;
  print_line("");
  const char* result = examination.obstacle ? "cannot be sniffed" : "can be sniffed";
  if (examination.saw_nothing) result = "the sniffer attaches, but sees none of the RDMA traffic that the port counts";
  print_line(fmt::format("{}: {}", port.name.to_string(), result));
  print_line(fmt::format("  card:    {}, firmware {}, {}{}", port.part,
                         port.firmware.empty() ? "unknown" : port.firmware, port.infiniband ? "InfiniBand" : "Ethernet",
                         port.netdev.empty() ? "" : ", " + port.netdev));
  if (examination.obstacle) print_advice("cause:", *examination.obstacle);
  if (!examination.capture.empty()) print_line("  capture: " + examination.capture);
  for (const capture::Advice& caveat : examination.caveats) print_advice("warning:", caveat);
  for (const std::string& note : examination.notes) print_line("  warning: " + note);
  if (!examination.checks.empty()) print_line("  What a short capture showed:");
  for (const Check& check : examination.checks) {
    print_line(fmt::format("    {:<19} {:<12} {}", check.id, name_of(check.result), check.detail));
  }
}

void print_text(const PortImpact& result) {
  print_line("");
  print_line(fmt::format("{}: {}. {}", result.port.to_string(), name_of(result.impact.verdict), result.impact.summary));
  print_line(fmt::format("  capture: {}; {} taken", result.capture, count_of(result.frames, "frame")));
  print_line(fmt::format("    {:<20} {:<24} {}", "", "attached", "detached"));
  for (const analysis::Impact::Row& row : result.impact.rows) {
    const auto figure = [&row](std::optional<double> value) {
      return value ? analysis::format_measure(row.measure, *value) : "no counter";
    };
    print_line(fmt::format("    {:<20} {:<24} {}{}", analysis::measure_name(row.measure), figure(row.attached),
                           figure(row.detached), row.worse ? "   worse while attached" : ""));
  }
}

void print_json(const HostFacts& host, const std::vector<Examination>& examinations) {
  print_document(host, list_of(examinations));
}

void print_json(const HostFacts& host, const std::vector<PortImpact>& results) {
  print_document(host, list_of(results));
}

}  // namespace rocesniff::tool::doctor
