#include "explain/fleet/facts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff::tool {
namespace {

using Series = Prometheus::Series;

// How far back to look for a job or an error that comes with no time, and for the address of a host that has gone.
constexpr Nanos kSearchBack = 24 * kHour;
// A finding reaches Prometheus a scrape or two after it starts.
constexpr Nanos kScrapeDelay = 2 * kMinute;
constexpr int kMostSteps = 120;

Nic nic_of(const Series& series) { return {series.label("instance"), series.label("device"), series.label("port")}; }

Nanos from_seconds(double seconds) { return std::llround(std::clamp(seconds, 0.0, 9e9) * 1e6) * kMicrosecond; }

// "gpu7" for "GPU7.example.com:9791".
std::string short_name(std::string_view host) {
  if (const std::size_t colon = host.rfind(':'); colon != host.npos && to_unsigned(host.substr(colon + 1))) {
    host = host.substr(0, colon);
  }
  return lowercase(wire::Address::parse(host) ? host : host.substr(0, host.find('.')));
}

template <typename Texts>
std::string any_of_regex(const Texts& texts) {
  std::vector<std::string> parts;
  parts.reserve(texts.size());
  for (const std::string& text : texts) parts.push_back(regex_escaped(text));
  return fmt::format("{}", fmt::join(parts, "|"));
}

std::string workload_regex(const std::string& job) {
  return fmt::format(R"(job {0}|pod (.*/)?{0}(-.*)?|{0}\[.*)", regex_escaped(job));
}

// A series for each host that held QPs of the job within `span`.
std::string job_hosts_query(const std::string& job, Nanos span) {
  const auto part = [span](std::string_view matcher) {
    return fmt::format("count by (instance) (last_over_time(rocesniff_qp_owner_info{{{}}}[{}]))", matcher,
                       promql_duration(span));
  };
  return fmt::format("{} or {} or {}", part("slurm_job=" + promql_string(job)), part("command=" + promql_string(job)),
                     part("pod_name=~" + promql_string(regex_escaped(job) + "(-.*)?")));
}

class Gatherer {
 public:
  Gatherer(Prometheus& prometheus, const Question& question, const std::string& job, Nanos now)
      : prometheus_(prometheus), question_(question), job_(job), now_(now) {}

  FleetFacts gather() && {
    choose_period();
    read_scrapes();
    read_findings();
    read_addresses();
    read_ports();
    find_job_hosts();
    read_last_sent();
    return std::move(facts_);
  }

 private:
  // `expression` has {0} for the length of the period.
  std::vector<Series> over_period(std::string_view expression) {
    return prometheus_.query(fmt::format(fmt::runtime(expression), promql_duration(end_ - facts_.from)), end_);
  }

  // A minute after the start of the latest finding before `end`.
  std::optional<Nanos> latest_finding(const std::string& matchers, Nanos end) {
    const std::string expression = fmt::format("max(max_over_time(rocesniff_finding_start_time_seconds{{{}}}[{}]))",
                                               matchers, promql_duration(kSearchBack));
    const std::vector<Series> latest = prometheus_.query(expression, end);
    return latest.empty() ? std::nullopt : std::optional(from_seconds(latest.front().value()) + kMinute);
  }

  // First roughly, then to half a minute.
  std::optional<Nanos> job_end() {
    Nanos end = now_;
    Nanos span = kSearchBack;
    for (const Nanos step : {10 * kMinute, 30 * kSecond}) {
      const std::vector<Series> seen =
          prometheus_.query_range(fmt::format("count({})", job_hosts_query(job_, step)), end - span, end, step);
      if (seen.empty()) return std::nullopt;
      end = seen.front().samples.back().time;
      span = step;
    }
    return end;
  }

  Nanos time_of_job() {
    const std::string workload = "workload=~" + promql_string(workload_regex(job_));
    if (const std::optional<Nanos> time = latest_finding(workload + R"(,severity="error")", now_)) return *time;
    if (const std::optional<Nanos> time = job_end()) return *time;
    return latest_finding(workload, now_).value_or(now_);
  }

  Nanos time_of_undated_error() {
    std::vector<std::string> peers;
    peers.reserve(question_.clues.peers.size());
    for (const wire::Address& peer : question_.clues.peers) peers.push_back(peer.to_string());
    const std::string matcher = peers.empty() ? R"(severity="error")" : "peer=~" + promql_string(any_of_regex(peers));
    const Nanos end = std::min(question_.written.to.value_or(now_), now_);
    const Nanos time = latest_finding(matcher, end).value_or(end);
    return question_.cause_period().overlaps(time, time) ? time : end;
  }

  Nanos time_of_trouble() {
    const bool has_error = question_.clues.failure != nullptr || !question_.clues.peers.empty();
    if (question_.last_time && !has_error) return *question_.last_time;
    if (!job_.empty() && !question_.last_time) return time_of_job();
    return has_error ? time_of_undated_error() : now_;
  }

  void choose_period() {
    Question dated = question_;
    const Nanos time = question_.time ? *question_.time : time_of_trouble();
    if (!question_.time) dated.written = {time, time};
    const Period period = dated.cause_period();
    facts_.from = period.from.value_or(now_);
    if (facts_.from > now_) throw Error(format_time(time, 0) + " is still to come. Check the time zone");
    facts_.to = std::min(period.to.value_or(now_), now_);
    end_ = std::min(facts_.to + kScrapeDelay, now_);
  }

  // Every scrape has this series, so its samples say exactly when each host was reached.
  void read_scrapes() {
    std::map<std::string, std::set<Nanos>> scrapes;
    for (const Series& series : over_period("rocesniff_build_info[{0}]")) {
      for (const Prometheus::Sample& sample : series.samples) scrapes[series.label("instance")].insert(sample.time);
    }
    if (scrapes.empty()) {
      throw Error(
          fmt::format("Prometheus has no series of rocesniffd between {} and {}, so nothing is known. Check the "
                      "time, and that it scrapes the daemons",
                      format_time(facts_.from, 0), format_time(end_, 0)));
    }
    std::vector<Nanos> intervals;
    for (const auto& [host, times] : scrapes) {
      for (auto at = std::next(times.begin()); at != times.end(); ++at) intervals.push_back(*at - *std::prev(at));
    }
    std::sort(intervals.begin(), intervals.end());
    if (!intervals.empty()) scrape_interval_ = std::max(intervals[intervals.size() / 2], kSecond);
    const Nanos longest_wait = 2 * scrape_interval_ + 3 * kSecond;  // One failed scrape is no outage.
    for (const auto& [name, times] : scrapes) {
      FleetHost& host = facts_.hosts[name];
      host.first_scrape = *times.begin();
      for (auto at = times.begin(); at != times.end(); ++at) {
        const std::optional<Nanos> next = std::next(at) == times.end() ? std::nullopt : std::optional(*std::next(at));
        if (next.value_or(end_) - *at > longest_wait) host.outages.push_back({*at, next});
      }
    }
    // Targets of the same scrape jobs that never answered.
    for (const Series& series : over_period("max by (instance) (max_over_time(up[{0}]) == 0 and on (job) "
                                            "last_over_time(rocesniff_build_info[{0}]))")) {
      facts_.hosts.try_emplace(series.label("instance"));
    }
  }

  void read_findings() {
    // A finding's labels change as it gains an owner, an incident or a worse severity.
    std::map<std::tuple<Nic, std::string, std::string>, FleetFinding> merged;
    for (const Series& series : over_period("min_over_time(rocesniff_finding_start_time_seconds[{0}])")) {
      const Nanos start = from_seconds(series.value());
      if (start > facts_.to) continue;
      const FleetFinding fresh{nic_of(series), series.label("kind"), false, series.label("peer"), "", start};
      FleetFinding& finding = merged.try_emplace({fresh.nic, fresh.kind, fresh.peer}, fresh).first->second;
      finding.start = std::min(finding.start, start);
      finding.error |= series.label("severity") == "error";
      const std::string workload = series.label("workload");
      if (finding.workload.empty() || is_workload_of(workload, job_)) finding.workload = workload;
      if (const std::string file = series.label("incident"); !file.empty()) finding.incidents.insert(file);
    }
    for (auto& [key, finding] : merged) facts_.findings.push_back(std::move(finding));
    std::stable_sort(facts_.findings.begin(), facts_.findings.end(),
                     [](const FleetFinding& a, const FleetFinding& b) { return a.start < b.start; });
  }

  void read_addresses() {
    std::set<std::string> wanted;
    for (const FleetFinding& finding : facts_.findings) wanted.insert(finding.peer);
    for (const wire::Address& peer : question_.clues.peers) wanted.insert(peer.to_string());
    wanted.erase("");
    // An address can move, so its owner in the period comes before an earlier one.
    for (const Nanos span : {end_ - facts_.from, kSearchBack}) {
      if (wanted.empty()) break;
      const std::string expression = fmt::format("last_over_time(rocesniff_address_info{{address=~{}}}[{}])",
                                                 promql_string(any_of_regex(wanted)), promql_duration(span));
      for (const Series& series : prometheus_.query(expression, end_)) {
        facts_.nic_of_address.emplace(series.label("address"), nic_of(series));
        facts_.hosts.try_emplace(series.label("instance"));
        wanted.erase(series.label("address"));
      }
    }
  }

  void read_ports() {
    for (const Series& series : over_period("min_over_time(rocesniff_link_up[{0}]) == 0")) {
      facts_.links_down.insert(nic_of(series));
    }
    for (const Series& series : over_period("max by (instance) (avg_over_time(rocesniff_inconclusive[{0}]))")) {
      facts_.hosts[series.label("instance")].inconclusive = series.value();
    }
  }

  void find_job_hosts() {
    if (!job_.empty()) {
      for (const Series& series : prometheus_.query(job_hosts_query(job_, end_ - facts_.from), end_)) {
        facts_.job_hosts.insert(series.label("instance"));
      }
      for (const FleetFinding& finding : facts_.findings) {
        if (is_workload_of(finding.workload, job_)) facts_.job_hosts.insert(finding.nic.host);
      }
      if (facts_.job_hosts.empty()) {
        throw Error(
            fmt::format("no host held QPs of a Slurm job, pod or command called '{}' at that time. Give its "
                        "log, or only --at",
                        printable(job_)));
      }
    }
    std::multimap<std::string, std::string> by_short_name;
    for (const auto& [name, host] : facts_.hosts) by_short_name.emplace(short_name(name), name);
    for (const std::string& name : question_.hosts) {
      const auto [first, last] = by_short_name.equal_range(short_name(name));
      if (first == last) facts_.unmonitored.insert(name);
      for (auto at = first; at != last; ++at) facts_.job_hosts.insert(at->second);
    }
  }

  void read_last_sent() {
    const Nanos step = std::max(scrape_interval_, (end_ - facts_.from) / kMostSteps) / kSecond * kSecond;
    const char* const sent = R"(sum by (instance) (rocesniff_port_packets_total{direction="tx"}))";
    for (const Series& series : prometheus_.query_range(sent, facts_.from, end_, step)) {
      FleetHost& host = facts_.hosts[series.label("instance")];
      for (std::size_t i = 1; i < series.samples.size(); ++i) {
        if (series.samples[i].value > series.samples[i - 1].value) host.last_sent = series.samples[i].time;
      }
      host.still_sending = host.last_sent >= end_ - step - scrape_interval_;
    }
  }

  Prometheus& prometheus_;
  const Question& question_;
  const std::string& job_;
  const Nanos now_;
  Nanos end_ = 0;  // Of what is read; a little after the period.
  Nanos scrape_interval_ = kMinute;
  FleetFacts facts_;
};

}  // namespace

FleetFacts gather_facts(Prometheus& prometheus, const Question& question, const std::string& job, Nanos now) {
  return Gatherer(prometheus, question, job, now).gather();
}

bool is_workload_of(const std::string& workload, const std::string& job) {
  if (job.empty()) return false;
  if (!workload.starts_with("pod ")) return workload == "job " + job || workload.starts_with(job + "[");
  const std::string pod = workload.substr(workload.find_last_of(" /") + 1);
  return pod == job || pod.starts_with(job + "-") || workload == "pod " + job;
}

}  // namespace rocesniff::tool
