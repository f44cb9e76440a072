#pragma once

#include <optional>
#include <string>
#include <vector>

#include "explain/fleet/facts.h"

namespace rocesniff::tool {

// A NIC that findings point at, with the cause that explains them.
struct Suspect {
  // The first that fits is the cause, since each can bring about the signs of those after it.
  enum class Cause { kDeadHost, kDeadLink, kPausingHost, kBadPath, kSilentProcess, kSilentAddress, kSlowPeer, kOther };

  Nic nic;  // Empty if no monitored host has the address.
  std::string address;
  Cause cause = Cause::kOther;
  Nanos since = 0;
  std::optional<Nanos> last_scrape;               // kDeadHost.
  std::vector<const FleetFinding*> accusations;   // By other NICs; the earliest first.
  std::vector<const FleetFinding*> own_findings;  // Of its own port.
  bool named_in_log = false;
};

struct Diagnosis {
  std::vector<Suspect> suspects;  // Those that touch the job; the likeliest first.
  bool has_culprit = false;       // It is the first of them.
  std::size_t suspects_elsewhere = 0;
  std::vector<const FleetFinding*> findings;  // Those that touch the job; the earliest first.
};

// The result points into `facts`.
Diagnosis diagnose(const FleetFacts& facts, const Question& question, const std::string& job);

}  // namespace rocesniff::tool
