#include "rocesniff/analysis/findings/wording.h"

#include <fmt/format.h>

#include <cmath>

#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

std::string endpoint_words(Endpoint end, const Finding& finding) {
  // Pairing may have told the QP since the finding was opened.
  if (!end.qp && !finding.connections.empty()) {
    const ConnectionRef& connection = finding.connections.front();
    end = connection.a.address == end.address ? connection.a : connection.b;
  }
  return end.qp ? fmt::format("{} QP {}", end.address.to_string(), wire::format_qp(*end.qp)) : end.address.to_string();
}

std::string flow_words(const OpenFinding& open) {
  const Finding& finding = open.finding;
  if (finding.connection_count <= 1)
    return fmt::format("from {} to {}", endpoint_words(open.from, finding), endpoint_words(open.to, finding));
  const std::string connections = count_of(finding.connection_count, "connection");
  if (open.several_sources && open.several_destinations) return "on " + connections;
  return fmt::format("on {} from {} to {}", connections,
                     open.several_sources ? "several hosts" : open.from.address.to_string(),
                     open.several_destinations ? "several hosts" : open.to.address.to_string());
}

std::string count_words(std::uint64_t count, std::string_view noun) {
  return noun == "time" && count == 1 ? "once" : count_of(count, noun);
}

std::string where_words(const OpenFinding& open) {
  switch (open.finding.where.value_or(Where::kUnknown)) {
    case Where::kBeforeCapture: return ", before the capture point";
    case Where::kAfterCapture: return ", after the capture point";
    case Where::kUnknown: break;
  }
  return open.places[static_cast<std::size_t>(Where::kBeforeCapture)] > 0 ? ", on both sides of the capture point" : "";
}

std::string look_words(const OpenFinding& open, const std::string& from, const std::string& to) {
  switch (open.finding.where.value_or(Where::kUnknown)) {
    case Where::kBeforeCapture: return fmt::format("Look between {} and the capture point.", from);
    case Where::kAfterCapture: return fmt::format("Look between the capture point and {}.", to);
    case Where::kUnknown: break;
  }
  return fmt::format("Look at the whole path between {} and {}.", from, to);
}

std::string rate_words(const OpenFinding& open) {
  if (open.affected == 0 || open.packets < 2 * open.affected) return "";
  return fmt::format(" That is 1 in {} packets.", with_commas(std::llround(1 / open.share())));
}

std::string share_words(const OpenFinding& open) {
  if (open.packets == 0 || open.affected > open.packets) return "";
  const double percent = 100 * open.share();
  return fmt::format(", on {:.{}f}% of its packets", percent, percent < 0.1 ? 3 : percent < 10 ? 1 : 0);
}

std::string fill_in(std::string_view words, const OpenFinding& open) {
  const Facts& facts = open.facts;
  const std::string from = open.several_sources ? "the senders" : open.from.address.to_string();
  const std::string to = open.several_destinations ? "the receivers" : open.to.address.to_string();
  return fmt::format(fmt::runtime(words), fmt::arg("from", from), fmt::arg("to", to),
                     fmt::arg("flow", flow_words(open)),
                     fmt::arg("count", count_words(open.finding.count, open.cause->noun)),
                     fmt::arg("where", where_words(open)), fmt::arg("look", look_words(open, from, to)),
                     fmt::arg("rate", rate_words(open)), fmt::arg("share", share_words(open)),
                     fmt::arg("psn", facts.psn), fmt::arg("first", facts.first), fmt::arg("second", facts.second),
                     fmt::arg("duration", format_duration(facts.duration)), fmt::arg("note", facts.note.text()));
}

std::string time_words(const Finding& finding) {
  const Nanos span = elapsed(finding.first_time, finding.last_time);
  std::string words = fmt::format(span == 0 ? fmt::runtime(" At {}") : fmt::runtime(" From {}, over {}"),
                                  format_time(finding.first_time, 3), format_duration(span));
  if (finding.time_cost > 0) words += fmt::format("; it cost {} of waiting", format_duration(finding.time_cost));
  if (finding.time_cost > 0 && finding.connection_count > 1)
    words += fmt::format(", summed over {}", count_of(finding.connection_count, "QP"));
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

bool explains(const PortOutage& outage, const OpenFinding& open, Nanos to_system) {
  // Port counters are read about once a second.
  constexpr Nanos kSlack = kSecond;
  const Finding& finding = open.finding;
  const bool silence = finding.kind == Kind::kPeerSilent || finding.kind == Kind::kNeverAnswered ||
                       finding.kind == Kind::kConnectUnanswered;
  return silence && outage.from <= finding.last_time + to_system + kSlack &&
         outage.to >= finding.first_time + to_system - kSlack;
}

Finding put_in_words(const OpenFinding& open, const std::deque<PortOutage>& outages, Nanos to_system) {
  Finding finding = open.finding;
  finding.command = open.facts.command;
  finding.first_time += to_system;
  finding.last_time += to_system;
  // No connection has waited for longer than the finding lasted.
  if (finding.connection_count <= 1)
    finding.time_cost = std::min(finding.time_cost, elapsed(finding.first_time, finding.last_time));
  finding.summary = fill_in(open.cause->summary, open);
  if (finding.summary.starts_with("the ")) finding.summary[0] = 'T';
  finding.advice = fill_in(open.cause->advice, open);
  if (open.recovered()) {
    finding.summary += " It answered in the end.";
    finding.active = false;
  }

  const PortOutage* own = nullptr;
  for (const PortOutage& outage : outages) {
    if (explains(outage, open, to_system) && (own == nullptr || outage.cause == PortOutage::Cause::kDown))
      own = &outage;
  }
  if (own != nullptr) blame_own_port(finding, *own);
  finding.summary += time_words(finding);
  return finding;
}

}  // namespace rocesniff::analysis
