#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "rocesniff/base/latest.h"
#include "rocesniff/base/ring.h"
#include "rocesniff/capture/file/capture_notes.h"

namespace rocesniff::store {

using capture::CaptureNotes;
using capture::Gap;

// Where one port's files lack packets, and how many. The tracker thread knows the places, the main thread the counts,
// and the writer its own losses.
class GapLog {
 public:
  // For the tracker thread alone. Neither waits.
  void add_from_capture(const Gap& gap);
  void set_local(const wire::LocalIdentity& local);

  // The rest is for any other thread.

  // The capture missed that many more, in its latest gap.
  void count_missed(std::uint64_t packets, Nanos now);
  // A gap that is only in the rotating files is left out of recent().
  void add(const Gap& gap);
  // Those that start by `time`, each once.
  std::vector<Gap> take_for_files(Nanos time);
  // Those that touch that time. Counts are left out of those that end before `counted_from`.
  CaptureNotes recent(Nanos from, Nanos to, Nanos counted_from);
  wire::LocalIdentity local();

 private:
  static constexpr std::size_t kMostRecent = 4096;

  void collect();
  void add_locked(const Gap& gap);

  Ring<Gap> from_capture_{1024};
  std::optional<Gap> held_back_;  // The tracker thread's, while that ring is full.
  Latest<wire::LocalIdentity> local_;

  std::mutex mutex_;  // Guards the rest, and the readers' side of those two.
  std::deque<Gap> recent_;
  CaptureNotes for_files_;
};

}  // namespace rocesniff::store
