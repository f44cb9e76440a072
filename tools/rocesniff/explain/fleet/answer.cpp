#include "explain/fleet/answer.h"

#include <fmt/format.h>

#include <algorithm>

#include "explain/evidence.h"
#include "explain/fleet/suspects.h"
#include "explain/json_fields.h"
#include "rocesniff/analysis/verdict.h"

namespace rocesniff::tool {
namespace {

using nlohmann::json;
using report::or_null;

struct CauseInfo {
  std::string_view name;
  std::string_view meaning;
  std::string_view advice;
};

// In the order of Suspect::Cause, without kOther.
constexpr CauseInfo kCauseTable[] = {
    {"dead_host", "the host is down: it stopped answering both its peers and Prometheus",
     "Check its power and console. If Prometheus reaches it through this NIC, check that link too."},
    {"dead_link", "its link went down, while the host stayed up", "Check the cable, the optics and the switch port."},
    {"pausing_host", "it sends pause frames, which the switches pass on to everyone",
     "Check why it does not take its packets: PCIe speed and errors, memory bandwidth, the IOMMU, or a stuck NIC."},
    {"bad_path", "some paths to it lose packets or are dead, while others work",
     "`rocesniff events` on an accuser lists the UDP source ports that fail. Trace them through the switches' hash."},
    {"silent_process", "it stopped answering, while its host and link stayed up",
     "Check whether its process ended or hung (its log, and dmesg for the OOM killer), then its switch port."},
    {"silent_address", "it stopped answering. No monitored host has this address, so the reason is not known",
     "Find the host, and check its power, its link and its process."},
    {"slow_peer", "it answers much later than comparable peers",
     "Check its PCIe speed and load, and the queues of the switch port in front of it."},
};
static_assert(std::size(kCauseTable) == static_cast<std::size_t>(Suspect::Cause::kOther));

CauseInfo cause_info(const Suspect& suspect) {
  if (suspect.cause != Suspect::Cause::kOther) return kCauseTable[static_cast<std::size_t>(suspect.cause)];
  const std::string& kind = (suspect.own_findings.empty() ? suspect.accusations : suspect.own_findings).front()->kind;
  const std::optional<analysis::Kind> known = analysis::parse_kind(kind);
  return {kind, known ? analysis::kKinds[index(*known)].meaning : kind,
          "`rocesniff events` on the hosts that saw it gives the details."};
}

json nic_json(const Nic& nic) {
  return {{"host", or_null(nic.host)}, {"device", or_null(nic.device)}, {"port", or_null(to_unsigned(nic.port))}};
}

json findings_json(const std::vector<const FleetFinding*>& findings) {
  json list = json::array();
  for (const FleetFinding* finding : findings) {
    list.emplace_back(nic_json(finding->nic))
        .update({{"kind", finding->kind},
                 {"severity", finding->error ? "error" : "warning"},
                 {"peer", or_null(finding->peer)},
                 {"workload", or_null(finding->workload)},
                 {"first_time", time_json(finding->start)},
                 {"incidents", finding->incidents}});
  }
  return list;
}

json suspect_json(const Suspect& suspect) {
  const CauseInfo cause = cause_info(suspect);
  json out = nic_json(suspect.nic);
  out.update({{"address", or_null(suspect.address)},
              {"cause", cause.name},
              {"meaning", cause.meaning},
              {"advice", cause.advice},
              {"since", time_json(suspect.since)},
              {"last_scrape", time_json(suspect.last_scrape)},
              {"accusers", findings_json(suspect.accusations)},
              {"own_findings", findings_json(suspect.own_findings)}});
  return out;
}

// Empty if it was covered.
std::string why_not_covered(const FleetHost& host, const FleetFacts& facts) {
  if (!host.first_scrape || *host.first_scrape > facts.to) return "Prometheus did not reach it";
  for (const Period& outage : host.outages) {
    if (outage.from < facts.to) return "Prometheus lost it after " + format_time(outage.from.value_or(0), 0);
  }
  if (!host.inconclusive) return "its daemon watches no port, or is too old to say what it judged";
  if (*host.inconclusive == 0) return "";
  return fmt::format("a port was not fully judged for {:.0f}% of the time", std::max(1.0, 100 * *host.inconclusive));
}

// Those that stopped sending first come first.
json hosts_json(const FleetFacts& facts) {
  std::vector<std::pair<std::pair<bool, Nanos>, json>> rows;
  const auto add = [&](const std::string& name, const FleetHost& host, const std::string& reason) {
    rows.emplace_back(std::pair(!host.last_sent || host.still_sending, host.last_sent.value_or(0)),
                      json{{"host", name},
                           {"covered", reason.empty()},
                           {"reason", or_null(reason)},
                           {"first_scrape", time_json(host.first_scrape)},
                           {"last_sent", time_json(host.last_sent)},
                           {"still_sending", host.still_sending}});
  };
  for (const auto& [name, host] : facts.hosts) {
    if (facts.job_hosts.empty() || facts.job_hosts.contains(name)) add(name, host, why_not_covered(host, facts));
  }
  for (const std::string& name : facts.unmonitored) add(name, {}, "Prometheus has no instance of that name");
  std::stable_sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  json list = json::array();
  for (auto& [order, row] : rows) list.push_back(std::move(row));
  return list;
}

bool is_undated(const Question& question) { return question.clues.failure != nullptr && !question.time; }

std::string summary_of(const Diagnosis& diagnosis, const Question& question, bool all_covered) {
  if (diagnosis.has_culprit) {
    const Suspect& culprit = diagnosis.suspects.front();
    const Nic& nic = culprit.nic;
    std::string who = nic.device.empty() ? nic.host : fmt::format("{} {}:{}", nic.host, nic.device, nic.port);
    if (!culprit.address.empty()) who = who.empty() ? culprit.address : fmt::format("{} ({})", who, culprit.address);
    return fmt::format("Culprit: {}: {}.", who, cause_info(culprit).meaning);
  }
  if (question.cancelled) return "No culprit: the job was cancelled before any RDMA error.";
  if (!diagnosis.suspects.empty()) {
    return "No culprit stands out: several hosts fell silent at once with their links up, as when a job is cancelled "
           "or a switch between them fails.";
  }
  if (!diagnosis.findings.empty()) return "No culprit: some ports had trouble, but nothing says where it came from.";
  if (is_undated(question)) return "No culprit was found, but the error has no time. Give it with --at.";
  return all_covered ? "No culprit: no host had a finding."
                     : "No culprit was found, but not every host was covered, so nothing is ruled out.";
}

}  // namespace

json explain_on_fleet(const Prometheus::Options& server, const Question& question, const std::string& job) {
  Prometheus prometheus(server);
  const FleetFacts facts = gather_facts(prometheus, question, job, system_now());
  const Diagnosis diagnosis = diagnose(facts, question, job);
  const json hosts = hosts_json(facts);
  const bool all_covered =
      prometheus.warnings().empty() &&
      std::all_of(hosts.begin(), hosts.end(), [](const json& host) { return host["covered"] == true; });
  using Result = analysis::Verdict::Result;
  Result result = all_covered && !is_undated(question) ? Result::kHealthy : Result::kInconclusive;
  for (const FleetFinding* finding : diagnosis.findings) {
    result = std::max(result, finding->error ? Result::kError : Result::kWarning);
  }
  if (diagnosis.has_culprit && diagnosis.suspects.front().cause == Suspect::Cause::kDeadHost) result = Result::kError;
  json suspects = json::array();
  for (const Suspect& suspect : diagnosis.suspects) suspects.push_back(suspect_json(suspect));
  return {{"verdict", name(result)},
          {"summary", summary_of(diagnosis, question, all_covered)},
          {"clues", clues_json(question)},
          {"from", time_json(facts.from)},
          {"to", time_json(facts.to)},
          {"culprit", diagnosis.has_culprit ? suspects.front() : json()},
          {"suspects", suspects},
          {"suspects_elsewhere", diagnosis.suspects_elsewhere},
          {"findings", findings_json(diagnosis.findings)},
          {"hosts", hosts},
          {"warnings", prometheus.warnings()}};
}

}  // namespace rocesniff::tool
