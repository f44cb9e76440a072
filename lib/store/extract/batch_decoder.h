#pragma once

#include <cstddef>
#include <future>
#include <vector>

#include "rocesniff/store/extract/choose.h"

namespace rocesniff::store {

// Reads and decodes the next group of batches on another thread while the caller works on this one. A pipe is read by
// the caller, a batch at a time, so that nothing waits for a group to fill.
class BatchDecoder {
 public:
  BatchDecoder(capture::Merge& merge, wire::DecodeOptions options);

  // Takes a spent batch, whose storage it reuses, in exchange for the next. False at the end.
  bool exchange(ChosenBatch& batch);

 private:
  struct Group {
    std::vector<ChosenBatch> batches;
    std::size_t filled = 0;
  };

  void start_filling(Group group);
  Group fill(Group group);

  capture::Merge& merge_;
  wire::DecodeOptions options_;
  Group current_;
  std::size_t taken_ = 0;
  std::future<Group> next_;  // Last, since destroying it waits for fill().
};

}  // namespace rocesniff::store
