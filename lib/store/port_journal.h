#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/capture/file/capture_notes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::store {

class Appender;
class IncidentCollector;

// With files on, the first four add up to the RDMA packets appended so far. With none, they stay 0.
struct PortCounts {
  std::uint64_t written = 0;  // In the file.
  std::uint64_t skipped = 0;  // By the filter, the write budget, or an overloaded port.
  std::uint64_t dropped = 0;  // The disk was too slow, or refused them.
  std::uint64_t queued = 0;
  std::uint64_t written_bytes = 0;
};

// What the flight recorder did about a finding.
struct Recording {
  enum class Outcome {
    kNone,     // The recorder is off, or the finding is only `info`.
    kOpened,   // A new incident, which appears at `path` within seconds. Call Store::describe().
    kMerged,   // It belongs to the incident at `path`.
    kSkipped,  // Too many incidents of late.
  };

  Outcome outcome = Outcome::kNone;
  std::string path;  // Of the pcap; absolute.
};

// One port's way into the store. Owned by that port's tracker thread; once that has ended, any one thread may use it.
// Any thread may call has_room(). No call takes a lock or touches a disk.
class PortJournal {
 public:
  // Both may be null: no files and no recorder, or no recorder.
  PortJournal(std::unique_ptr<Appender> appender, std::unique_ptr<IncidentCollector> collector);
  ~PortJournal();

  // False with no files and no recorder: append() then does nothing, and needs no tags.
  bool enabled() const { return appender_ != nullptr; }
  // A port that is not live loses nothing: append() would wait for the writer. Ask this first, and it hardly ever does.
  bool has_room() const;
  // Call it after Tracker::consume(), with the same batch. Frames that are not RDMA packets are left out.
  void append(wire::Link link, std::span<const wire::Frame> frames, std::span<const wire::Packet> packets,
              std::span<const analysis::Tag> tags, Nanos system_offset);
  // Frames may be missing before the next batch or within it, because the port was detached or the capture fell behind.
  void note_gap(bool detached) {
    gap_ = detached ? capture::Gap::Cause::kDetached : gap_.value_or(capture::Gap::Cause::kCapture);
  }
  // An overloaded port has followed so many packets between those times, and will not append them.
  void note_shed(std::uint64_t packets, Nanos from, Nanos to);
  void set_local(const wire::LocalIdentity& local);
  // Ten times a second or more, also while the port is closed, or other ports run short of blocks. `system_time` is the
  // source's clock plus its offset.
  void tick(Nanos system_time);

  // Give it all that Tracker::take_findings() gives, as soon after the batch as can be: at line rate the journal holds
  // a quarter of a second.
  Recording record(const analysis::Finding& finding);
  // Give it all that Tracker::take_quiet() gives.
  void note_quiet(std::span<const analysis::QuietConnection> connections);
  // The input has ended, or is paused: open incidents are saved now.
  void flush();

  // Taken together with the tracker's snapshot, these agree with its count of packets.
  PortCounts counts() const;

 private:
  void pass_on_shed();

  std::unique_ptr<Appender> appender_;
  std::unique_ptr<IncidentCollector> collector_;
  std::optional<capture::Gap::Cause> gap_;
  capture::Gap shed_{capture::Gap::Cause::kShed};  // Since the last tick.
  std::uint64_t shed_packets_ = 0;
  Nanos last_time_ = 0;  // Of the last frame, in system time.
};

}  // namespace rocesniff::store
