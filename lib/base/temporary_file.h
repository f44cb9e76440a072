#pragma once

#include <string>

#include "rocesniff/base/fd.h"

namespace rocesniff {

// A new file that is removed when this goes, and also when a signal such as Ctrl-C ends the process.
class TemporaryFile {
 public:
  // It is PATH.part, or PATH.2.part and so on if that exists. On failure fd() is -1, and errno is set.
  TemporaryFile(const std::string& path, unsigned mode);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  int fd() const { return file_.get(); }
  const std::string& path() const { return path_; }
  // Closes it, and keeps it under that name. Returns 0 or the errno.
  int keep_as(const std::string& path);

 private:
  void forget();

  std::string path_;  // Empty if there is nothing to remove.
  Fd file_;
};

}  // namespace rocesniff
