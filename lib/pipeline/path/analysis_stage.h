#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <vector>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/base/latest.h"
#include "rocesniff/base/wakeup.h"
#include "rocesniff/pipeline/path/batch.h"
#include "rocesniff/pipeline/path/packet_limit.h"
#include "rocesniff/pipeline/path/tx_icrc.h"
#include "rocesniff/store/port_journal.h"
#include "rocesniff/wire/address_book.h"

namespace rocesniff::pipeline {

// What a port has seen and written, taken at one moment.
struct PortView {
  analysis::Snapshot traffic;
  store::PortCounts writes;
  std::shared_ptr<const wire::AddressBook> addresses;
  bool tx_icrc_unchecked = false;
  bool evidence_only = false;
};

struct RecordedFinding {
  analysis::Finding finding;
  store::Recording recording;
};

// The last stage of a port: takes batches back in wire order, through the tracker and into the journal. It belongs to
// whichever thread is inside try_step(); a second thread is turned away rather than made to wait.
class AnalysisStage {
 public:
  using Job = std::function<void(AnalysisStage&)>;

  struct Parts {
    analysis::Tracker tracker;
    store::PortJournal& journal;
    PacketLimit& limit;
    Wakeup& news;  // Rung for findings, and when the packet limit is reached.
    bool live = true;
    bool screen_tx_icrc = false;
  };

  AnalysisStage(BatchRings& rings, Parts parts);

  // Analyses one batch, runs one job, and publishes a view if one is due. False if there was nothing to do, or another
  // thread is inside.
  bool try_step(Nanos now);
  // A file's frames are waiting for the writer.
  bool waits_for_disk() const { return waits_for_disk_.load(std::memory_order_relaxed); }

  // For jobs, which run inside try_step().
  analysis::Tracker& tracker() { return tracker_; }
  // Batches before which the source may have missed frames.
  std::uint64_t capture_gaps() const { return capture_gaps_; }
  // Passes on all findings and publishes a view. False if there are more findings than the reader has room for.
  bool flush();

  // One other thread at a time, for each of the three.
  bool post(const Job& job) { return jobs_.push(job); }
  Ring<RecordedFinding>& findings() { return findings_; }
  Latest<PortView>& views() { return views_; }

 private:
  static constexpr Nanos kPublishInterval = 80 * kMillisecond;

  bool step(Nanos now);
  void analyse(Batch& batch);
  // Returns how many of the frames are for the journal.
  std::size_t track(Batch& batch);
  std::size_t pass_on_findings();
  void publish();

  BatchRings& rings_;
  PacketLimit& limit_;
  Wakeup& news_;
  Ring<Job> jobs_{64};
  Ring<RecordedFinding> findings_{256};
  Latest<PortView> views_;

  alignas(64) std::atomic<bool> claimed_{false};
  std::atomic<bool> waits_for_disk_{false};
  analysis::Tracker tracker_;
  store::PortJournal& journal_;
  std::shared_ptr<const wire::DecodeOptions> decoding_;  // As the journal was last told.
  wire::DecodeOptions without_icrc_;
  TxIcrcScreen screen_;
  wire::AddressBook addresses_;
  std::shared_ptr<const wire::AddressBook> published_addresses_;
  std::array<analysis::Tag, capture::kBatchFrames> tags_;
  std::vector<analysis::Finding> new_findings_;
  std::vector<analysis::QuietConnection> quiet_;
  bool live_;
  bool source_ended_ = false;
  bool evidence_only_ = false;
  std::uint64_t capture_gaps_ = 0;
  Nanos source_time_ = 0;
  Nanos system_offset_ = 0;
  Nanos published_at_ = 0;
};

}  // namespace rocesniff::pipeline
