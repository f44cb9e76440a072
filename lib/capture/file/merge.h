#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/capture/file/reader.h"

namespace rocesniff::capture {

// The files directly in a folder, by name, but for hidden ones. Throws Error.
std::vector<std::string> files_in(const std::string& folder);

struct MergeOptions {
  // Told of a file that is cut, damaged, passed over or rotated away. By default they are logged.
  std::function<void(const std::string&)> warn;
  // The paths were found by listing a folder, so one that is gone or is no capture is passed over.
  bool listed = false;
  std::optional<Decoding> decode;  // Gives each batch its packets.
  bool read_ahead = true;          // On a second thread.
  int cancel_fd = -1;              // When it becomes readable, a wait for a pipe ends with ReadCancelled.
};

// Files, folders and pipes as one stream, merged by time; each file keeps its own order. A file is open only from its
// first frame to its last, so memory follows how many overlap in time, not how many there are.
class Merge {
 public:
  static constexpr std::size_t kMaxOverlapping = 4096;

  // Looks at the start of each file, but does not wait for a pipe. Throws Error if one that was named is no capture.
  explicit Merge(const std::vector<std::string>& paths, MergeOptions options = {});
  ~Merge();

  // Nothing at the end. `file` stays valid for as long as the Merge. Throws Error if a pipe brings no capture.
  std::optional<FileBatch> next();

  // Of the first frame of all, or 0. It waits for a pipe, and throws as next() does.
  Nanos start_time();

  std::size_t file_count() const { return inputs_.size(); }
  // A file could not be read to its end: it was warned of, and results lack its later frames. Exit with status 1.
  bool damaged() const { return damaged_; }
  // Packets that the daemon knew to be missing from the files opened so far.
  std::uint64_t missed() const { return missed_; }

 private:
  struct Input;

  void add(const std::string& path, bool listed);
  void pass_over(const std::string& path, const Error& error);
  void start();
  void admit_due_files();
  bool refill(Input& input);

  MergeOptions options_;
  std::vector<std::unique_ptr<Input>> inputs_;  // In the order of their first frames.
  std::size_t admitted_ = 0;                    // How many of them have been opened.
  std::vector<Input*> open_;                    // A heap: the one with the earliest frame is first.
  Input* current_ = nullptr;                    // Gave the last batch, and is out of the heap.
  std::uint64_t frames_given_ = 0;
  std::uint64_t missed_ = 0;
  Nanos start_time_ = 0;
  bool started_ = false;
  bool damaged_ = false;
};

}  // namespace rocesniff::capture
