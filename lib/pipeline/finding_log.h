#pragma once

#include <array>
#include <memory>

#include "rocesniff/base/token_bucket.h"
#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {

// The findings of all ports, each in its latest form. It also tells standard error of those that are new or worse, at
// a rate that is bounded for each severity, so that notes cannot crowd out an error. Owned by one thread.
class FindingLog {
 public:
  // An update keeps the incident and the owner that it lacks.
  void add(LoggedFinding entry, Nanos now);
  // Writes each line once the incident that it names is on disk, so that no line names a file that a crash then loses.
  // Says how many were left out of the log, once there is room again.
  void catch_up(Nanos now, const store::Store& store);
  std::shared_ptr<const FindingList> list();

 private:
  struct LineLimit {
    bool take(Nanos now);

    TokenBucket lines{0.2, 20};
    std::uint64_t unlogged = 0;
  };

  FindingList entries_;
  std::vector<std::pair<LoggedFinding, Nanos>> lines_;  // Not yet written, and since when.
  std::shared_ptr<const FindingList> published_;
  std::uint64_t sequence_ = 0;
  std::array<LineLimit, 3> limits_;  // By severity.
};

}  // namespace rocesniff::pipeline
