#include "rocesniff/analysis/connection.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/apply_permutation.hpp>
#include <tuple>

#include "rocesniff/analysis/settings.h"

namespace rocesniff::analysis {
namespace {

using Rank = std::tuple<double, std::uint64_t, std::uint64_t>;

Rank rank_of(const Connection& connection) {
  return {-connection.trouble(), ~connection.total(&Traffic::bytes), connection.id};
}

}  // namespace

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

bool worse(const Connection& a, const Connection& b) { return rank_of(a) < rank_of(b); }

// A connection is large, so each is ranked once and moved once.
void sort_worst_first(std::vector<Connection>& connections) {
  std::vector<std::pair<Rank, std::size_t>> ranked;
  ranked.reserve(connections.size());
  for (const Connection& connection : connections) ranked.emplace_back(rank_of(connection), ranked.size());
  std::ranges::sort(ranked);
  std::vector<std::size_t> places(ranked.size());
  std::ranges::transform(ranked, places.begin(), [](const auto& each) { return each.second; });
  boost::algorithm::apply_permutation(connections, places);
}

}  // namespace rocesniff::analysis
