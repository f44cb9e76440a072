#include "rocesniff/analysis/judge/wording.h"

#include <fmt/format.h>

#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

std::string endpoint_words(const Endpoint& end) {
  return end.qp ? fmt::format("{} QP {}", end.address.to_string(), wire::format_qp(*end.qp)) : end.address.to_string();
}

// Pairing may have told the QP since the case was opened.
Endpoint best_known(const Endpoint& end, const Finding& finding) {
  if (end.qp || finding.connections.empty()) return end;
  const ConnectionRef& connection = finding.connections.front();
  return connection.a.address == end.address ? connection.a : connection.b;
}

std::string flow_words(const Case& record) {
  const Finding& finding = record.finding;
  if (finding.connection_count <= 1) {
    return fmt::format("from {} to {}", endpoint_words(best_known(record.from, finding)),
                       endpoint_words(best_known(record.to, finding)));
  }
  const std::string connections = count_of(finding.connection_count, "connection");
  if (record.several_sources && record.several_destinations) return "on " + connections;
  return fmt::format("on {} from {} to {}", connections,
                     record.several_sources ? "several hosts" : record.from.address.to_string(),
                     record.several_destinations ? "several hosts" : record.to.address.to_string());
}

std::string count_words(std::uint64_t count, std::string_view noun) {
  return noun == "time" && count == 1 ? "once" : count_of(count, noun);
}

std::string where_words(const Case& record) {
  switch (record.finding.where.value_or(Where::kUnknown)) {
    case Where::kBeforeCapture: return ", before the capture point";
    case Where::kAfterCapture: return ", after the capture point";
    case Where::kUnknown: break;
  }
  return record.places[static_cast<std::size_t>(Where::kBeforeCapture)] > 0 ? ", on both sides of the capture point"
                                                                            : "";
}

std::string look_words(const Case& record, const std::string& from, const std::string& to) {
  switch (record.finding.where.value_or(Where::kUnknown)) {
    case Where::kBeforeCapture: return fmt::format("Look between {} and the capture point.", from);
    case Where::kAfterCapture: return fmt::format("Look between the capture point and {}.", to);
    case Where::kUnknown: break;
  }
  return fmt::format("Look at the whole path between {} and {}.", from, to);
}

std::string service_words(const Facts& facts) {
  const Service& service = facts.service;
  const std::string number =
      service.port != 0 ? fmt::format("port {}", service.port) : fmt::format("service {:#018x}", facts.service_id);
  return service.name.empty() ? number : fmt::format("{} ({})", number, service.name);
}

std::string rate_words(const Facts& facts) {
  if (facts.rate_after == 0) return "";
  return fmt::format("; a flow fell from {} to {}", format_bit_rate(facts.rate_before),
                     format_bit_rate(facts.rate_after));
}

std::string fill_in(std::string_view words, const Case& record) {
  const Facts& facts = record.facts;
  const std::string from = record.several_sources ? "the senders" : record.from.address.to_string();
  const std::string to = record.several_destinations ? "the receivers" : record.to.address.to_string();
  return fmt::format(
      fmt::runtime(words), fmt::arg("from", from), fmt::arg("to", to), fmt::arg("flow", flow_words(record)),
      fmt::arg("count", count_words(record.finding.count, record.cause->noun)), fmt::arg("where", where_words(record)),
      fmt::arg("look", look_words(record, from, to)), fmt::arg("psn", facts.psn), fmt::arg("first", facts.first),
      fmt::arg("second", facts.second), fmt::arg("duration", format_duration(facts.duration)),
      fmt::arg("rates", rate_words(facts)), fmt::arg("note", facts.note),
      fmt::arg("remark", facts.remark.empty() ? "" : fmt::format(", with NVMe-oF status \"{}\"", facts.remark)),
      fmt::arg("service", service_words(facts)));
}

std::string time_words(const Finding& finding) {
  const Nanos span = elapsed(finding.first_time, finding.last_time);
  std::string words = fmt::format(span == 0 ? fmt::runtime(" At {}") : fmt::runtime(" From {}, over {}"),
                                  format_time(finding.first_time, 3), format_duration(span));
  if (finding.time_cost > 0) words += fmt::format("; it cost {} of waiting", format_duration(finding.time_cost));
  return words + ".";
}

void blame_own_port(Finding& finding, const PortOutage& outage) {
  if (outage.cause == PortOutage::Cause::kDown) {
    finding.summary += " This host's own port was down at the time, so the peer may be blameless.";
    finding.advice = "Start with this port's link: its cable, transceiver and switch port. " + finding.advice;
  } else {
    finding.summary += " This host's own port was paused by PFC at the time, so the peer may be blameless.";
    finding.advice = "Start with the switch that pauses this port, and what pauses that switch. " + finding.advice;
  }
}

}  // namespace

bool explains(const PortOutage& outage, const Case& record, Nanos to_system) {
  // Port counters are read about once a second.
  constexpr Nanos kSlack = kSecond;
  const Finding& finding = record.finding;
  const bool silence = finding.kind == Kind::kPeerSilent || finding.kind == Kind::kNeverAnswered ||
                       finding.kind == Kind::kConnectUnanswered;
  return silence && outage.from <= finding.last_time + to_system + kSlack &&
         outage.to >= finding.first_time + to_system - kSlack;
}

Finding put_in_words(const Case& record, const std::deque<PortOutage>& outages, Nanos to_system) {
  Finding finding = record.finding;
  finding.first_time += to_system;
  finding.last_time += to_system;
  finding.summary = fill_in(record.cause->summary, record);
  if (finding.summary.starts_with("the ")) finding.summary[0] = 'T';
  finding.advice = fill_in(record.cause->advice, record);
  if (record.recovered()) {
    finding.summary += " It answered in the end.";
    finding.active = false;
  }
  const PortOutage* own = nullptr;
  for (const PortOutage& outage : outages) {
    if (explains(outage, record, to_system) && (own == nullptr || outage.cause == PortOutage::Cause::kDown))
      own = &outage;
  }
  if (own != nullptr) blame_own_port(finding, *own);
  finding.summary += time_words(finding);
  return finding;
}

}  // namespace rocesniff::analysis
