#include "rocesniff/store/writer/rotating_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/json.h"
#include "rocesniff/base/log.h"

namespace rocesniff::store {
namespace {

bool was_deleted(int fd) {
  struct stat info {};
  return fstat(fd, &info) == 0 && info.st_nlink == 0;
}

}  // namespace

void RotatingFiles::add_port(const PortJournalState& port_state) {
  series_.emplace_back().name = {
      .device = port_state.device, .port = port_state.port, .time = -kMicrosecond, .open = true};
  series_.back().gaps = port_state.gaps.get();
  make_room(0);
}

void RotatingFiles::set_limits(const WriteSettings& settings) {
  limits_ = settings;
  if (!series_.empty()) make_room(0);  // A daemon that fails to start deletes nothing.
}

Records RotatingFiles::write(const PortJournalState& port_state, wire::Link link, Records records, bool thinned) {
  Series& series = series_[port_state.index];
  series.after_gap |= thinned;
  if (thinned) mark_thinned(series);
  Records left = records;
  while (left.count > 0 && !folder_lost_ && steady_now() >= retry_time_) {
    left = left.after(write_some(series, link, left));
  }
  if (left.count < records.count) series.after_gap = thinned;
  return {records.bytes.first(records.bytes.size() - left.bytes.size()), records.count - left.count};
}

Records RotatingFiles::write_some(Series& series, wire::Link link, Records records) {
  const RecordHeader first = RecordHeader::at(records.bytes.data());
  if (series.file && (series.file->link() != link || series.file->size() + first.record_size() > file_limit())) {
    finish_file(series, series.last_time);
  }
  const std::uint64_t header = series.file ? 0 : kFileHeaderSize;
  const std::uint64_t used = series.file ? series.file->size() : header;
  // A packet that is larger than a whole file gets one to itself.
  records = records.first(std::max<std::uint64_t>(file_limit() - used, first.record_size()));
  const std::uint64_t room = make_room(header + records.bytes.size());
  if (room < header + first.record_size()) {
    finish_file(series);
    fail(space_for_files() < static_cast<std::int64_t>(header + first.record_size())
             ? "the disk is full, but for a reserve that is left for incidents and for others. Free some space, or "
               "lower --disk-budget"
             : "a packet does not fit in the disk budget. Raise --disk-budget");
    return {};
  }
  if (!series.file && !start_file(series, link, first.time())) return {};
  if (series.after_gap) mark_thinned(series);

  const auto [written, error] = series.file->append(records.first(room - header));
  series.last_time = series.file->last_time();
  if (error == 0) {
    succeed();
    return written;
  }
  // Under a limit on the size of files, a new file will do.
  const bool next_file_will_do = error == EFBIG && series.file->size() > kFileHeaderSize;
  finish_file(series);
  if (!next_file_will_do) fail_with(error);
  return written;
}

// Open files cannot be deleted, so together they get half of the budget at most.
std::uint64_t RotatingFiles::file_limit() const {
  const std::uint64_t share = limits_.disk_budget / 2 / std::max<std::size_t>(series_.size(), 1);
  return std::max<std::uint64_t>(std::min(limits_.rotate_size, share), kFileHeaderSize);
}

std::uint64_t RotatingFiles::open_bytes() const {
  std::uint64_t bytes = 0;
  for (const Series& series : series_) bytes += series.file ? series.file->size() + series.notes_size : 0;
  return bytes;
}

// On a disk that is smaller than the budget, incidents get the same part of what there is.
std::int64_t RotatingFiles::space_for_files() const {
  const std::int64_t usable = usable_space(retention_.folder().path());
  const auto used = static_cast<std::int64_t>(incidents_.used);
  const std::int64_t ours = usable + used + static_cast<std::int64_t>(retention_.size() + open_bytes());
  const std::int64_t share = std::min(static_cast<std::int64_t>(incidents_.share), ours / IncidentSpace::kPartsOfDisk);
  return usable - std::max<std::int64_t>(share - used, 0);
}

std::uint64_t RotatingFiles::make_room(std::uint64_t wanted) {
  const std::uint64_t budget_left = limits_.disk_budget - std::min(limits_.disk_budget, open_bytes());
  if (wanted > budget_left) return 0;
  retention_.shrink_to(budget_left - wanted);
  const std::int64_t usable = space_for_files();
  const std::int64_t missing = static_cast<std::int64_t>(wanted) - usable;
  if (wanted == 0 || missing <= 0 || retention_.free_up(missing)) return wanted;
  return std::max<std::int64_t>(usable, 0);
}

bool RotatingFiles::start_file(Series& series, wire::Link link, Nanos first_time) {
  // Names keep the order of writing even if the clock is set back.
  series.name.time = std::max(first_time, series.name.time + kMicrosecond);
  series.name.thinned = false;
  Fd fd = retention_.create(series.name);
  if (!fd) {
    const int error = errno;
    if (retention_.folder().lost()) {
      follow_folder();
    } else {
      fail_with(error);
    }
    return false;
  }
  series.opened = series.notes_due = steady_now();
  const int error = series.file.emplace(std::move(fd)).begin(link);
  if (error == 0) return true;
  finish_file(series);
  fail_with(error);
  return false;
}

void RotatingFiles::finish_file(Series& series, Nanos until) {
  if (!series.file) return;
  const std::uint64_t size = series.file->size();
  if (size > kFileHeaderSize) save_notes(series, until);
  const int close_error = series.file->close();
  series.file.reset();
  series.notes_size = 0;
  if (size <= kFileHeaderSize) return retention_.discard(series.name);
  // A gap that reaches past the last packet is also the next file's, but is counted once.
  series.notes.local = {};
  std::erase_if(series.notes.gaps, [&series](const Gap& gap) { return gap.to <= series.last_time; });
  for (Gap& gap : series.notes.gaps) gap.packets = 0;
  const int rename_error = retention_.keep(series.name, size);
  if (close_error != 0 || rename_error != 0) fail_with(close_error != 0 ? close_error : rename_error);
}

void RotatingFiles::save_notes(Series& series, Nanos until) {
  constexpr std::uint64_t kFileBytesForEachGap = 2000;
  const std::vector<Gap> gaps = series.gaps->take_for_files(until);
  const std::size_t most = std::clamp<std::size_t>(file_limit() / kFileBytesForEachGap, 4, CaptureNotes::kMostGaps);
  for (const Gap& gap : gaps) series.notes.add(gap, most);
  wire::LocalIdentity local = series.gaps->local();
  const bool changed = !gaps.empty() || local != series.notes.local || series.notes_size == 0;
  series.notes.local = std::move(local);
  if (!changed || series.notes.empty() || retention_.folder().lost()) return;

  nlohmann::json document = {{"version", 1}, {"device", series.name.device}, {"port", series.name.port}};
  add_notes(document, series.notes);
  const std::string text = dump(document) + "\n";
  series.notes_size = text.size();
  make_room(0);
  try {
    write_file(capture::notes_path_of(retention_.path_of(series.name.to_string())), text, 0600, Content::kOwn);
  } catch (const Error&) {
    series.notes_size = 0;  // The packets' own writes report the disk. This is tried again.
  }
}

// Starting a new file each time the budget runs out would leave thousands of tiny ones. So the open file is renamed.
void RotatingFiles::mark_thinned(Series& series) {
  if (!series.file || series.name.thinned) return;
  FileName thinned = series.name;
  thinned.thinned = true;
  if (retention_.rename(series.name, thinned) == 0) series.name = thinned;
}

void RotatingFiles::service() {
  const Nanos now = steady_now();
  if (now >= retry_time_ && (folder_lost_ || retention_.folder().lost())) follow_folder();
  for (Series& series : series_) {
    if (!series.file) continue;
    const bool due = limits_.rotate_time > 0 && now - series.opened >= limits_.rotate_time;
    if (due || was_deleted(series.file->fd())) {
      finish_file(series);
    } else if (now >= series.notes_due) {
      save_notes(series, series.last_time);
      series.notes_due = now + (series.notes.gaps.empty() ? kSecond : 5 * kSecond);
    }
  }
  retention_.tidy(now);
}

void RotatingFiles::follow_folder() {
  rotate();
  const std::string path = retention_.folder().path();
  try {
    if (retention_.folder().lost()) retention_ = FileRetention(path, retention_.takes_over());
    folder_lost_ = false;
    log::warn("{} was deleted or moved; writing goes on in a new folder of that name", path);
  } catch (const Error& error) {
    folder_lost_ = true;
    fail(error.what());
  }
}

void RotatingFiles::idle() {
  for (Series& series : series_) {
    if (series.file) series.file->spare_cache();
  }
}

void RotatingFiles::rotate() {
  for (Series& series : series_) finish_file(series);
}

WriterStatus RotatingFiles::status() const {
  WriterStatus status{.disk_bytes = retention_.size() + open_bytes(), .error = error_};
  for (const Series& series : series_) {
    if (!series.file) continue;
    status.open_files.push_back(retention_.path_of(series.name.to_string()));
    status.thinning |= series.name.thinned;
  }
  status.files = retention_.count() + status.open_files.size();
  return status;
}

void RotatingFiles::fail_with(int error) { fail(errno_text(error) + ". Check the disk and its free space"); }

void RotatingFiles::fail(const std::string& cause) {
  const Nanos now = steady_now();
  error_ = fmt::format("cannot write to {}: {}", retention_.folder().path(), cause);
  retry_time_ = now + kSecond;
  if (complained_ || now < next_complaint_) return;
  log::error("{}. Packets are counted as dropped until writing works again", error_);
  complained_ = true;
  next_complaint_ = now + 10 * kSecond;
}

void RotatingFiles::succeed() {
  if (complained_) log::info("writing to {} again", retention_.folder().path());
  complained_ = false;
  error_.clear();
}

}  // namespace rocesniff::store
