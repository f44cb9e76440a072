#include "explain/fleet/suspects.h"

#include <algorithm>

namespace rocesniff::tool {
namespace {

using Cause = Suspect::Cause;
using Findings = std::vector<const FleetFinding*>;

// Between a fault and its signs elsewhere: a scrape interval, the retries, and the clocks' error.
constexpr Nanos kSameEvent = 2 * kMinute;
// The ranks of a cancelled job end within this of each other.
constexpr Nanos kSameMoment = 5 * kSecond;

const FleetFinding* first_of(const Findings& findings, std::initializer_list<std::string_view> kinds) {
  const auto found = std::find_if(findings.begin(), findings.end(), [&](const FleetFinding* finding) {
    return std::find(kinds.begin(), kinds.end(), finding->kind) != kinds.end();
  });
  return found == findings.end() ? nullptr : *found;
}

// It shows that its port suffers, and not from whom.
bool is_symptom(const FleetFinding& finding) {
  return finding.peer.empty() && (finding.kind == "pfc_stall" || finding.kind == "transport_errors");
}

std::size_t accusing_hosts(const Suspect& suspect) {
  std::set<std::string_view> hosts;
  for (const FleetFinding* finding : suspect.accusations) hosts.insert(finding->nic.host);
  return hosts.size();
}

class Investigation {
 public:
  Investigation(const FleetFacts& facts, const Question& question, const std::string& job)
      : facts_(facts), question_(question), job_(job) {}

  Diagnosis run() && {
    collect_suspects();
    Diagnosis diagnosis;
    for (auto& [key, suspect] : suspects_) {
      if (!find_cause(suspect)) continue;
      if (question_.cancelled && suspect.cause == Cause::kSilentProcess) continue;
      if (touches_job(suspect)) {
        diagnosis.suspects.push_back(std::move(suspect));
      } else {
        ++diagnosis.suspects_elsewhere;
      }
    }
    sort_likeliest_first(diagnosis.suspects);
    diagnosis.has_culprit = !diagnosis.suspects.empty() && stands_out(diagnosis.suspects);
    std::set<const FleetFinding*> cited;
    for (const Suspect& suspect : diagnosis.suspects) {
      cited.insert(suspect.accusations.begin(), suspect.accusations.end());
      cited.insert(suspect.own_findings.begin(), suspect.own_findings.end());
    }
    for (const FleetFinding& finding : facts_.findings) {
      if (touches_job(finding) || cited.contains(&finding)) diagnosis.findings.push_back(&finding);
    }
    return diagnosis;
  }

 private:
  Suspect& suspect_at(const Nic& nic) { return suspects_.try_emplace({nic, ""}, Suspect{nic}).first->second; }

  Suspect& suspect_at(const std::string& address) {
    const auto owner = facts_.nic_of_address.find(address);
    Suspect& suspect = owner != facts_.nic_of_address.end() ? suspect_at(owner->second) : suspects_[{{}, address}];
    suspect.address = address;
    return suspect;
  }

  void collect_suspects() {
    // A port whose link is down finds every peer silent.
    std::set<Nic> cut_off = facts_.links_down;
    for (const FleetFinding& finding : facts_.findings) {
      if (finding.kind == "link_flap") cut_off.insert(finding.nic);
    }
    for (const FleetFinding& finding : facts_.findings) {
      if (is_symptom(finding)) {
        symptoms_.push_back(&finding);
        continue;
      }
      const bool own = finding.peer.empty() || cut_off.contains(finding.nic);
      Suspect& suspect = own ? suspect_at(finding.nic) : suspect_at(finding.peer);
      (suspect.nic == finding.nic ? suspect.own_findings : suspect.accusations).push_back(&finding);
    }
    if (question_.clues.failure != nullptr) {
      for (const wire::Address& peer : question_.clues.peers) suspect_at(peer.to_string()).named_in_log = true;
    }
    // Under overload the packets may have named no peer. A host that vanished is then the best lead.
    std::set<std::string_view> suspected;
    for (const auto& [key, suspect] : suspects_) suspected.insert(suspect.nic.host);
    for (const auto& [name, host] : facts_.hosts) {
      if (!host.outages.empty() && !suspected.contains(name)) suspect_at(Nic{name});
    }
  }

  // The symptoms of that kind on other hosts that began near `time`.
  Findings symptoms_near(std::string_view kind, const Suspect& suspect, Nanos time) const {
    Findings near;
    for (const FleetFinding* symptom : symptoms_) {
      if (symptom->kind == kind && symptom->nic.host != suspect.nic.host &&
          std::abs(symptom->start - time) <= kSameEvent) {
        near.push_back(symptom);
      }
    }
    return near;
  }

  bool is_dead_host(Suspect& suspect) const {
    const auto host = facts_.hosts.find(suspect.nic.host);
    if (host == facts_.hosts.end()) return false;
    const FleetFinding* silence =
        first_of(suspect.accusations, {"peer_silent", "never_answered", "connect_unanswered"});
    if (!host->second.first_scrape) return silence != nullptr;
    for (const Period& outage : host->second.outages) {
      const Nanos gone = outage.from.value_or(0);
      if (silence != nullptr) {
        // It must have been out of reach while it was silent, not merely restarted its daemon near that time.
        if (!outage.overlaps(silence->start, silence->start + kSameMoment)) continue;
      } else {
        const Findings timeouts = symptoms_near("transport_errors", suspect, gone);
        if (!suspect.accusations.empty() || gone > facts_.to || (timeouts.empty() && !suspect.named_in_log)) continue;
        suspect.accusations = timeouts;
      }
      suspect.last_scrape = gone;
      return true;
    }
    return false;
  }

  // False if nothing speaks against it after all.
  bool find_cause(Suspect& suspect) const {
    const FleetFinding* pauses = first_of(suspect.own_findings, {"host_backpressure"});
    if (is_dead_host(suspect)) {
      suspect.cause = Cause::kDeadHost;
    } else if (suspect.accusations.empty() && suspect.own_findings.empty()) {
      return false;
    } else if (facts_.links_down.contains(suspect.nic) || first_of(suspect.own_findings, {"link_flap"}) != nullptr) {
      suspect.cause = Cause::kDeadLink;
    } else if (pauses != nullptr) {
      suspect.cause = Cause::kPausingHost;
      const Findings paused = symptoms_near("pfc_stall", suspect, pauses->start);
      suspect.accusations.insert(suspect.accusations.end(), paused.begin(), paused.end());
      std::sort(suspect.accusations.begin(), suspect.accusations.end());  // They point into one array, sorted by time.
    } else if (first_of(suspect.accusations, {"bad_path"}) != nullptr) {
      suspect.cause = Cause::kBadPath;
    } else if (first_of(suspect.accusations, {"peer_silent", "never_answered"}) != nullptr) {
      suspect.cause = suspect.nic.host.empty() ? Cause::kSilentAddress : Cause::kSilentProcess;
    } else if (first_of(suspect.accusations, {"slow_peer"}) != nullptr) {
      suspect.cause = Cause::kSlowPeer;
    }
    suspect.since =
        suspect.accusations.empty() ? suspect.last_scrape.value_or(facts_.to) : suspect.accusations[0]->start;
    if (!suspect.own_findings.empty()) suspect.since = std::min(suspect.since, suspect.own_findings[0]->start);
    return true;
  }

  bool touches_job(const FleetFinding& finding) const {
    if (facts_.job_hosts.empty() || is_workload_of(finding.workload, job_)) return true;
    return facts_.job_hosts.contains(finding.nic.host) && (job_.empty() || finding.workload.empty());
  }

  bool touches_job(const Suspect& suspect) const {
    const auto touches = [this](const FleetFinding* finding) { return touches_job(*finding); };
    const bool whole_nic = suspect.cause <= Cause::kPausingHost;
    return suspect.named_in_log || (facts_.job_hosts.contains(suspect.nic.host) && (whole_nic || job_.empty())) ||
           std::any_of(suspect.accusations.begin(), suspect.accusations.end(), touches) ||
           std::any_of(suspect.own_findings.begin(), suspect.own_findings.end(), touches);
  }

  // 0: its own state explains what others suffered. 1: requests failed. 2: they were only slowed.
  static int strength(const Suspect& suspect) {
    const auto is_error = [](const FleetFinding* finding) { return finding->error; };
    const bool own_errors = std::any_of(suspect.own_findings.begin(), suspect.own_findings.end(), is_error);
    const bool others_suffer = !suspect.accusations.empty() || suspect.named_in_log;
    if (suspect.cause <= Cause::kPausingHost && others_suffer) return 0;
    const bool failures = own_errors || std::any_of(suspect.accusations.begin(), suspect.accusations.end(), is_error);
    return failures || suspect.cause == Cause::kBadPath ? 1 : 2;
  }

  // The earliest comes first, but of those that began at the same moment, the one that most hosts accuse. What went
  // on long before the trouble comes last.
  void sort_likeliest_first(std::vector<Suspect>& suspects) const {
    if (suspects.empty()) return;
    const auto group = [this](const Suspect& suspect) {
      return std::tuple(suspect.since < facts_.from, strength(suspect), !suspect.named_in_log,
                        suspect.cause == Cause::kOther);
    };
    std::stable_sort(suspects.begin(), suspects.end(), [&](const Suspect& a, const Suspect& b) {
      return std::pair(group(a), a.since) < std::pair(group(b), b.since);
    });
    const auto later = std::find_if(suspects.begin(), suspects.end(), [&](const Suspect& suspect) {
      return group(suspect) != group(suspects[0]) || suspect.since > suspects[0].since + kSameMoment;
    });
    std::stable_sort(suspects.begin(), later,
                     [](const Suspect& a, const Suspect& b) { return accusing_hosts(a) > accusing_hosts(b); });
  }

  // Processes that all fall silent at once, on hosts that are well, are a job that ended.
  static bool stands_out(const std::vector<Suspect>& suspects) {
    const Suspect& first = suspects.front();
    if (first.cause != Cause::kSilentProcess || first.named_in_log) return true;
    return std::none_of(suspects.begin() + 1, suspects.end(), [&first](const Suspect& other) {
      return other.cause == Cause::kSilentProcess && std::abs(other.since - first.since) <= kSameMoment &&
             2 * accusing_hosts(other) > accusing_hosts(first);
    });
  }

  const FleetFacts& facts_;
  const Question& question_;
  const std::string& job_;
  std::map<std::pair<Nic, std::string>, Suspect> suspects_;  // By NIC, or by address if no NIC has it.
  Findings symptoms_;
};

}  // namespace

Diagnosis diagnose(const FleetFacts& facts, const Question& question, const std::string& job) {
  return Investigation(facts, question, job).run();
}

}  // namespace rocesniff::tool
