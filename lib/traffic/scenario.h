#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "rocesniff/traffic/recording.h"
#include "rocesniff/traffic/site.h"

// Captures whose truth is known, because a model of the hosts and the network made them. The same seed gives the same
// bytes. The tap is on Site::kLocalHost, and times start near 0.
namespace rocesniff::traffic {

// Of the packets that the tap saw, as `rocesniff report` defines them.
struct TrueCounts {
  std::uint64_t packets = 0;
  std::uint64_t icrc_bad = 0;
  std::uint64_t cnp = 0;
  std::uint64_t ce = 0;
  std::uint64_t payload_bytes = 0;
  std::uint64_t resent = 0;
  std::uint64_t seq_naks = 0;
  std::uint64_t rnr_naks = 0;
  // The rest only the model knows.
  std::uint64_t timeouts = 0;
  std::uint64_t lost_by_network = 0;
  std::uint64_t missed_by_capture = 0;
};

struct TrueConnection {
  wire::Address local;
  wire::Address remote;
  std::uint32_t local_qp = 0;
  std::uint32_t remote_qp = 0;
  TrueCounts counts;
};

struct Scenario {
  Recording recording;
  TrueCounts totals;
  std::vector<TrueConnection> connections;  // Those that were asked for, set up or not. The troubled ones come first.
};

struct ScenarioInfo {
  std::string_view name;
  std::string_view finding;  // The kind of its top finding; empty if nothing is wrong.
  std::string_view description;
};

std::vector<ScenarioInfo> scenario_list();
// Both throw UsageError for an unknown name.
ScenarioInfo scenario_info(std::string_view name);
Scenario make_scenario(std::string_view name, std::uint64_t seed = 1, const Site& site = {});

// The shares of all packets that meet each mishap.
struct Mishaps {
  double loss = 0;
  double reordering = 0;  // Of requests, on a network whose receivers take them in any order.
  double capture_drops = 0;
  bool selective_repeat = false;  // Otherwise go-back-N.
};
// WRITEs, SENDs and READs both ways on a few connections, for property tests.
Scenario make_random_scenario(const Mishaps& mishaps, std::uint64_t seed, const Site& site = {});

}  // namespace rocesniff::traffic
