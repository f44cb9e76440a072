#pragma once

#include "rocesniff/report/compare/alignment.h"
#include "rocesniff/report/compare/comparison.h"

namespace rocesniff::report::compare {

// Finds each packet that `sender` sent in the other capture, and fills in that direction of `comparison`.
void match_direction(const Options& options, const Alignment& alignment, Side sender, Comparison& comparison);

}  // namespace rocesniff::report::compare
