#pragma once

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

// With its parents; only its owner may enter it. Throws Error.
void make_folder(const std::string& path);
// The free space beyond the reserve that is left for others; negative if the reserve itself has been eaten into.
std::int64_t usable_space(const std::string& folder);

}  // namespace rocesniff::store
