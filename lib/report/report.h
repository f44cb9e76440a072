#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/settings.h"
#include "rocesniff/analysis/totals.h"
#include "rocesniff/analysis/verdict.h"
#include "rocesniff/report/frame_index.h"
#include "rocesniff/report/psn_plot.h"
#include "rocesniff/report/timeline.h"
#include "rocesniff/wire/address_book.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::report {

struct Options {
  analysis::Settings settings;
  wire::DecodeOptions decode;
  std::size_t max_flows = analysis::kDefaultMaxFlows;
  bool listed = false;  // As in capture::MergeOptions.
  bool plots = false;   // For to_html(). Files with a troubled connection are then read a second time.
};

// One that the daemon saved in a folder being read.
struct SavedIncident {
  std::string path;
  std::string kind;
  analysis::Severity severity = analysis::Severity::kInfo;
  Nanos time = 0;
};

// All that is known about some captures.
struct Report {
  std::vector<std::string> inputs;  // As they were named.
  analysis::Totals totals;
  std::vector<analysis::Finding> findings;        // The worst first.
  std::vector<analysis::Connection> connections;  // The worst first.
  std::uint64_t connections_left_out = 0;
  wire::AddressBook addresses;
  std::string no_rdma;                   // If there is no RDMA packet: what there is instead, and why.
  std::vector<std::string> warnings;     // About the files. They were logged too.
  std::uint64_t missed = 0;              // Packets that the files are known to lack, apart from what their PSNs show.
  bool thinned = false;                  // Some file kept only notable packets.
  bool damaged = false;                  // Some file could not be read to its end.
  FrameIndex frame_index;                // Empty if there was only one file.
  std::vector<SavedIncident> incidents;  // Oldest first. For the caller of analyse() to fill in.
  Timeline timeline;
  std::vector<PsnPlot> psn_plots;

  // The place in `connections` of the first one that the finding touched.
  std::optional<std::size_t> connection_of(const analysis::Finding& finding) const;
  analysis::Verdict verdict() const;
};

// Runs files, folders and pipes, merged by time, through the same decoder and tracker as the daemon's. Throws Error.
Report analyse(const std::vector<std::string>& paths, const Options& options = {});

struct TextOptions {
  bool everything = false;  // Otherwise it keeps to one screen.
  bool colour = false;
  std::size_t width = 100;
};

std::string to_text(const Report& report, const TextOptions& options = {});
// The whole JSON document, with a line for each connection and finding.
std::string to_json_text(const Report& report);
// One page that needs nothing else.
std::string to_html(const Report& report);

}  // namespace rocesniff::report
