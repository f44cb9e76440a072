#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "explain/fleet/prometheus.h"
#include "explain/job_log.h"

namespace rocesniff::tool {

struct Nic {
  std::string host;  // Prometheus's `instance`.
  std::string device;
  std::string port;

  friend auto operator<=>(const Nic&, const Nic&) = default;
};

struct FleetFinding {
  Nic nic;
  std::string kind;
  bool error = false;  // Otherwise a warning.
  std::string peer;    // Empty if it is about the port.
  std::string workload;
  Nanos start = 0;
  std::set<std::string> incidents;
};

struct FleetHost {
  std::optional<Nanos> first_scrape;   // Within the period. Absent if it was never reached.
  std::vector<Period> outages;         // From its last scrape to its next; no end if it did not come back.
  std::optional<double> inconclusive;  // The share of the time, on its worst port.
  std::optional<Nanos> last_sent;
  bool still_sending = false;
};

// What Prometheus holds about the time of the trouble.
struct FleetFacts {
  Nanos from = 0;
  Nanos to = 0;
  std::map<std::string, FleetHost> hosts;
  std::vector<FleetFinding> findings;  // The earliest first.
  std::map<std::string, Nic> nic_of_address;
  std::set<Nic> links_down;           // At some time in the period.
  std::set<std::string> job_hosts;    // Empty if the question names no job and no host.
  std::set<std::string> unmonitored;  // Hosts of the log that Prometheus does not have.
};

// `job` may be empty. Throws Error if Prometheus fails, has no series of rocesniffd, or does not know the job.
FleetFacts gather_facts(Prometheus& prometheus, const Question& question, const std::string& job, Nanos now);

// Whether a finding's `workload` label names that job, pod or command.
bool is_workload_of(const std::string& workload, const std::string& job);

}  // namespace rocesniff::tool
