#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "rocesniff/analysis/tracker.h"

namespace rocesniff::tool {

// Finds the storage commands and completions of a capture, a batch at a time. Connections are tracked only from the
// first command on, so other captures cost next to nothing.
class StorageMessages {
 public:
  void follow(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets);
  // By its place in the last batch; null if that packet has none.
  const storage::Decoded* at(std::size_t place) const;

 private:
  std::optional<analysis::Tracker> tracker_;
  std::uint64_t first_frame_ = 1;  // Of the batch, as the tracker numbers them.
  std::vector<std::pair<std::size_t, storage::Decoded>> found_;
};

}  // namespace rocesniff::tool
