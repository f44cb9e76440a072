#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "rocesniff/store/extract/catalogue.h"
#include "rocesniff/store/extract/choose.h"

namespace rocesniff::store {

struct ExtractRequest {
  using Analyse = std::function<std::vector<analysis::Finding>(const std::vector<std::string>& paths)>;

  std::vector<CatalogueEntry> files;
  std::uint16_t udp_port = wire::kRoceV2Port;
  Choice choice;
  std::string finding;          // Narrows the choice. An ID, a kind or an incident's file.
  Nanos around = 10 * kSecond;  // Before and after a finding.
  std::string output;           // "-" is standard output.
  Analyse analyse;              // For a finding that no incident holds.
};

struct ExtractResult {
  std::uint64_t packets = 0;
  Nanos first_time = 0;
  Nanos last_time = 0;
  std::size_t files_read = 0;
  std::size_t files_skipped = 0;  // Their names show that they lie outside the time range.
  bool incomplete = false;        // The files that they came from are thinned, or have gaps in that time.
  bool damaged = false;           // A file could not be read to its end.
};

// Writes the chosen packets as one pcap, in order of time, with notes of their gaps. Warnings are logged. Throws Error.
ExtractResult extract(ExtractRequest request);

}  // namespace rocesniff::store
