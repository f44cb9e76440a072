#pragma once

#include <string_view>

namespace rocesniff::embedded {

// chart.min.js, as the system's package has it.
extern const std::string_view kChartJs;

}  // namespace rocesniff::embedded
