#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rocesniff/capture/verbs/verbs_source.h"

namespace rocesniff::tool::doctor {

// One point of the card's behaviour that only a real card can settle.
struct Check {
  enum class Result { kOk, kProblem, kUnavailable, kUnknown };

  std::string id;
  Result result = Result::kUnknown;
  std::string detail;
};

struct Examination {
  capture::RdmaPort port;
  std::optional<capture::Advice> obstacle;  // Why it cannot be sniffed.
  std::vector<capture::Advice> caveats;
  std::string capture;  // How the sniffer was set up.
  std::vector<std::string> notes;
  std::vector<Check> checks;
  bool saw_nothing = false;  // While the port counted RDMA packets.

  bool captures_now() const { return !obstacle && port.link_up; }
};

// Attaches to the port a few times, for about twice `duration` in all. With a duration of 0 it only tries to attach.
// `ports` is how many a daemon would watch on this host.
Examination examine(const capture::RdmaPort& port, const capture::VerbsOptions& options, Nanos duration,
                    std::size_t ports);

}  // namespace rocesniff::tool::doctor
