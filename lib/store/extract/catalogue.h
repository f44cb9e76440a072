#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/store/file_name.h"
#include "rocesniff/store/incident.h"
#include "rocesniff/wire/select.h"

namespace rocesniff::store {

// A capture, and what can be known of it without opening it.
struct CatalogueEntry {
  std::string path;
  std::optional<FileName> name;  // If the daemon named it.
  std::optional<Incident> incident;
  std::optional<Nanos> start;                      // About when its first packet was.
  Nanos from = std::numeric_limits<Nanos>::min();  // None of its packets lies outside these.
  Nanos to = std::numeric_limits<Nanos>::max();

  bool overlaps(const wire::PacketSelector& range) const { return to >= range.from && from <= range.to; }
};

// The captures that these paths name. A folder of the daemon's gives its rotated files, the open ones and its
// incidents; any other gives all its files. A `device`, such as "mlx5_0" or "mlx5_0:1", leaves out the daemon's files
// of other ports. Throws Error if there are none.
std::vector<CatalogueEntry> catalogue(const std::vector<std::string>& paths, const std::string& device);

}  // namespace rocesniff::store
