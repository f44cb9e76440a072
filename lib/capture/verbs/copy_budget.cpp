#include <limits>

#include "rocesniff/base/error.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/capture/verbs/verbs_source.h"

namespace rocesniff::capture {

std::uint64_t parse_copy_budget(std::string_view text) {
  const std::uint64_t rate = parse_byte_rate(text);
  if (rate == 0) throw UsageError("it must be more than 0");
  // People say "25G" of a link and mean bits.
  if (lowercase(trim(text)).ends_with('g')) {
    log::warn("a budget of {0} is in bytes a second, which is {1}. Write {0}b/s for bits, or {0}iB/s", trim(text),
              format_bit_rate(static_cast<double>(rate)));
  }
  return rate;
}

std::optional<double> parse_pcie_budget(std::string_view text) {
  const std::string word = lowercase(trim(text));
  if (word == "auto") return std::nullopt;
  return word == "none" ? std::numeric_limits<double>::infinity() : static_cast<double>(parse_copy_budget(text));
}

}  // namespace rocesniff::capture
