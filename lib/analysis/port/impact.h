#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rocesniff/analysis/port/port_load.h"

namespace rocesniff::analysis {

struct Impact {
  enum class Verdict { kHarmless, kHarmful, kUnknown };

  struct Row {
    Measure measure;
    std::optional<double> attached;  // Absent if the card has no such counter.
    std::optional<double> detached;
    bool worse = false;  // While attached, in round after round.
  };

  Verdict verdict = Verdict::kUnknown;
  std::string summary;    // The verdict and its reason, as a sentence.
  std::vector<Row> rows;  // One for each measure.
};

// Compares a port with the sniffer attached and detached. Alternate the two, three times or more, so that a change in
// the workload is not taken for the sniffer's doing.
class ImpactTrial {
 public:
  // Give two samples or more in each phase. The time between two phases counts for neither.
  void add(const PortSample& sample, bool attached);
  Impact result() const;

 private:
  struct Phase {
    bool attached;
    PortLoad load;
  };

  bool worse_at_most_changes(Measure measure) const;

  std::vector<Phase> phases_;
  PortSample last_;
};

}  // namespace rocesniff::analysis
