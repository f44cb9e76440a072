#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rocesniff/analysis/settings.h"
#include "rocesniff/capture/verbs/verbs_source.h"
#include "rocesniff/store/options.h"

namespace rocesniff::pipeline {

// Where frames come from. With nothing named, it is the only device that can be sniffed.
struct Sources {
  capture::PortSelection devices;
  std::vector<std::string> interfaces;
  std::string file;
  capture::VerbsOptions verbs;  // What all verbs ports share.
  std::optional<bool> wait;     // Whether a port that cannot be opened at the start is tried again, or is an error.
  Nanos reopen_delay = 250 * kMillisecond;
  std::optional<bool> check_tx_icrc;  // Unset: a card's copies are trusted once one has passed.
};

// What can change while the pipeline runs, besides store::WriteSettings.
struct LiveSettings {
  analysis::Settings analysis;
  std::vector<wire::Network> local_networks;
  bool guard = true;
};

// Cores. Throws UsageError.
inline double parse_cpu_budget(std::string_view text) { return parse_real(text, 0.05, 256); }

struct Options {
  Sources sources;
  LiveSettings settings;
  store::StoreOptions store;
  double cpu_budget = 2;
  std::optional<std::size_t> workers;
  std::size_t max_flows = analysis::kDefaultMaxFlows;
  std::size_t max_series = analysis::kDefaultMaxSeries;
  std::uint64_t packet_limit = 0;
  bool count_mads = false;
  std::string pause_file;  // Where pauses outlast a restart; empty if they do not.
};

}  // namespace rocesniff::pipeline
