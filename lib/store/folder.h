#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "rocesniff/base/fd.h"

namespace rocesniff::store {

// The daemon's --dir, which is locked against a second daemon for as long as this lives.
class Folder {
 public:
  // Creates it if need be. Throws Error.
  explicit Folder(std::string path);

  const std::string& path() const { return path_; }
  int fd() const { return fd_.get(); }
  // It was deleted, moved or mounted over, so that the path now leads elsewhere.
  bool lost() const;

 private:
  std::string path_;
  Fd fd_;
};

// What the recorder may take of the disk, and what it has taken. The writer leaves the difference free.
struct IncidentSpace {
  static constexpr int kPartsOfDisk = 8;

  std::atomic<std::uint64_t> share{0};
  std::atomic<std::uint64_t> used{0};
};

// Whether a daemon is running with this --dir.
bool folder_in_use(const std::string& path);
// With its parents; only its owner may enter it. Throws Error.
void make_folder(const std::string& path);
// The free space beyond the reserve that is left for others; negative if the reserve itself has been eaten into.
std::int64_t usable_space(const std::string& folder);

}  // namespace rocesniff::store
