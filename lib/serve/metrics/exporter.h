#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rocesniff/serve/metrics/family.h"

namespace rocesniff::serve {

// Turns a Status into Prometheus's text format. Owned by one thread.
class Exporter {
 public:
  std::shared_ptr<const std::string> render(const pipeline::Status& status);

 private:
  std::vector<Family> families_ = metric_families();
  std::uint64_t generation_ = 0;
  std::shared_ptr<const std::string> text_;  // Of that generation.
};

}  // namespace rocesniff::serve
