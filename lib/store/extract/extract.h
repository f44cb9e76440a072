#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rocesniff/store/extract/catalogue.h"
#include "rocesniff/store/extract/choose.h"

namespace rocesniff::store {

struct ExtractRequest {
  std::vector<CatalogueEntry> files;
  std::uint16_t udp_port = wire::kRoceV2Port;
  Choice choice;
  std::string finding;          // Narrows the choice. An ID, a kind or an incident's file.
  Nanos around = 10 * kSecond;  // Before and after a finding.
  std::string output;           // "-" is standard output.
};

struct ExtractResult {
  std::uint64_t packets = 0;
  Nanos first_time = 0;
  Nanos last_time = 0;
  std::size_t files_read = 0;
  std::size_t files_skipped = 0;  // Their names show that they lie outside the time range.
  bool thinned = false;           // Some packets came from a thinned file.
  bool damaged = false;           // A file could not be read to its end.
};

// Writes the chosen packets as one pcap, in order of time. Warnings are logged. Throws Error.
ExtractResult extract(ExtractRequest request);

}  // namespace rocesniff::store
