#pragma once

#include <deque>
#include <limits>
#include <optional>
#include <string>

#include "rocesniff/store/writer/file_retention.h"
#include "rocesniff/store/writer/record_file.h"
#include "rocesniff/store/writer/sink.h"

namespace rocesniff::store {

// A series of files for each port, all within one budget. After a failure it drops packets for a second and then
// tries again.
class RotatingFiles final : public Sink {
 public:
  // Throws Error.
  RotatingFiles(const StoreOptions& options, const IncidentSpace& incidents)
      : retention_(options.dir, options.live), incidents_(incidents) {}

  Records write(const PortJournalState& port_state, wire::Link link, Records records, bool thinned) override;
  void add_port(const PortJournalState& port_state) override;
  void service() override;
  void idle() override;
  void set_limits(const WriteSettings& settings) override;
  void rotate() override;
  void close() override { rotate(); }
  WriterStatus status() const override;

 private:
  struct Series {
    FileName name;  // Of the open file, or else of the last.
    std::optional<RecordFile> file;
    Nanos opened = 0;
    bool after_gap = false;  // The write budget left out packets since the last that was written.
    GapLog* gaps = nullptr;
    Nanos last_time = 0;  // Of the last packet that was written.
    CaptureNotes notes;   // Of the open file.
    std::uint64_t notes_size = 0;
    Nanos notes_due = 0;
  };

  // Writes what fits in one file, and returns that.
  Records write_some(Series& series, wire::Link link, Records records);
  std::uint64_t file_limit() const;
  std::uint64_t open_bytes() const;
  // How many of `wanted` bytes the budget and the disk have room for, once old files are deleted.
  std::uint64_t make_room(std::uint64_t wanted);
  bool start_file(Series& series, wire::Link link, Nanos first_time);
  // Gaps that start after `until` are left for the next file.
  void finish_file(Series& series, Nanos until = std::numeric_limits<Nanos>::max());
  void save_notes(Series& series, Nanos until);
  // The disk's free space, less what is left for others and for incidents.
  std::int64_t space_for_files() const;
  void mark_thinned(Series& series);
  void follow_folder();
  void fail(const std::string& cause);
  void fail_with(int error);
  void succeed();

  FileRetention retention_;
  const IncidentSpace& incidents_;
  WriteSettings limits_;
  std::deque<Series> series_;  // By port.
  std::string error_;
  Nanos retry_time_ = 0;
  Nanos next_complaint_ = 0;
  bool complained_ = false;
  bool folder_lost_ = false;
};

}  // namespace rocesniff::store
