#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rocesniff/serve/metrics/family.h"

namespace rocesniff::serve {

// Turns a Status into Prometheus's text format. Owned by one thread.
class Exporter {
 public:
  std::shared_ptr<const std::string> render(const pipeline::Status& status, bool name_processes = true);

 private:
  std::vector<Family> families_ = metric_families();
  std::uint64_t generation_ = 0;
  bool named_processes_ = false;
  std::shared_ptr<const std::string> text_;  // Made with those two.
};

}  // namespace rocesniff::serve
