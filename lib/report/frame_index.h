#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "rocesniff/capture/file/reader.h"

namespace rocesniff::report {

// Findings number frames through all the merged files. This says which file each came from.
class FrameIndex {
 public:
  // Only files that overlap in time need more than one run each. Frames beyond the last run are not found.
  static constexpr std::size_t kMostRuns = 1 << 18;

  struct Place {
    std::string_view file;
    std::uint64_t frame = 0;
  };

  void add(const capture::FileBatch& batch);
  std::optional<Place> find(std::uint64_t number) const;

 private:
  struct Run {
    const capture::FileInfo* file = nullptr;  // Only a key: it does not outlive the merge.
    std::uint64_t first_in_file = 0;
    std::uint64_t first = 0;
    std::uint64_t end = 0;
  };

  std::vector<Run> runs_;
  std::unordered_map<const capture::FileInfo*, std::string> names_;
};

}  // namespace rocesniff::report
