#pragma once

#include <string>

#include "rocesniff/pipeline/status.h"

namespace rocesniff::service {

// Tells whoever started the daemon how it is doing: a live count on a terminal; readiness, a status line and the
// watchdog's pings to systemd.
class Progress {
 public:
  Progress();

  void ready();
  void update(const pipeline::Status& status);
  void stopping();

 private:
  bool terminal_;
  Nanos shown_at_ = steady_now();
  std::uint64_t shown_bytes_ = 0;
};

// "1,000 packets seen, 990 written, 10 dropped".
std::string describe_counts(const pipeline::Status& status);
// {"totals": ...}, and the same for each port.
std::string summary_json(const pipeline::Status& status);

}  // namespace rocesniff::service
