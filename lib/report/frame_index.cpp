#include "rocesniff/report/frame_index.h"

#include <algorithm>

namespace rocesniff::report {

void FrameIndex::add(const capture::FileBatch& batch) {
  if (runs_.size() == kMostRuns) return;
  if (runs_.empty() || runs_.back().file != batch.file) {
    runs_.push_back({batch.file, batch.first_in_file, batch.first_number});
    names_.try_emplace(batch.file, batch.file->name);
  }
  runs_.back().end = batch.first_number + batch.frames.size();
}

std::optional<FrameIndex::Place> FrameIndex::find(std::uint64_t number) const {
  const auto run = std::partition_point(runs_.begin(), runs_.end(), [number](const Run& r) { return r.end <= number; });
  if (run == runs_.end()) return std::nullopt;
  return Place{names_.at(run->file), run->first_in_file + (number - run->first)};
}

}  // namespace rocesniff::report
