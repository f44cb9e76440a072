#pragma once

#include <cstdint>
#include <string_view>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/settings.h"

namespace rocesniff::analysis {

// One reason for a kind of finding, with its words. Each is a constant beside the rule that reports it, and is known by
// its address.
struct Cause {
  // What a finding is while its count is below the threshold.
  enum class Below : std::uint8_t { kHidden, kInfo };

  Kind kind;
  Severity severity;
  std::string_view noun;  // What the count counts.
  // Templates: wording.cpp lists the fields.
  std::string_view summary;
  std::string_view advice;
  double Thresholds::*threshold = nullptr;
  Below below = Below::kHidden;
};

}  // namespace rocesniff::analysis
