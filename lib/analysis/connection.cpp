#include "rocesniff/analysis/connection.h"

#include <array>
#include <tuple>

#include "rocesniff/analysis/settings.h"

namespace rocesniff::analysis {

std::string_view name(NotJudged reason) {
  constexpr std::string_view kNames[kNotJudgedCount] = {"unknown_transport", "one_direction", "same_addresses"};
  return kNames[static_cast<std::size_t>(reason)];
}

std::string_view name(PairedBy paired_by) {
  constexpr std::array<std::string_view, 6> kNames{"none", "acks", "udp_port", "host", "header", "cm"};
  return kNames[static_cast<std::size_t>(paired_by)];
}

std::string_view name(ConnectionState state) {
  constexpr std::array<std::string_view, 5> kNames{"open", "stalled", "failed", "closed", "evicted"};
  return kNames[static_cast<std::size_t>(state)];
}

// Roughly the milliseconds that it lost.
double Connection::trouble() const {
  const auto both = [this](std::uint64_t Traffic::*field) { return static_cast<double>(total(field)); };
  const bool broken = state == ConnectionState::kStalled || state == ConnectionState::kFailed;
  const Nanos longest = storage ? storage->latency.max : 0;
  const double commands =
      (storage ? 1e6 * static_cast<double>(storage->unanswered) + static_cast<double>(storage->errors) : 0) +
      (static_cast<double>(longest) >= Thresholds{}.storage_slow ? 1e3 * to_seconds(longest) : 0);
  return commands + (broken ? 1e6 : 0) + 1e6 * both(&Traffic::fatal_naks) + 1e3 * to_seconds(total(&Traffic::stalled)) +
         10 * both(&Traffic::timeouts) + both(&Traffic::seq_naks) + both(&Traffic::rnr_naks) +
         0.1 * both(&Traffic::icrc_errors) + 0.01 * (both(&Traffic::resent) + both(&Traffic::cnp)) +
         0.001 * both(&Traffic::ce);
}

bool worse(const Connection& a, const Connection& b) {
  return std::tuple(b.trouble(), b.total(&Traffic::bytes), a.id) <
         std::tuple(a.trouble(), a.total(&Traffic::bytes), b.id);
}

}  // namespace rocesniff::analysis
