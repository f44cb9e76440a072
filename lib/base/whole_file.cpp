#include "rocesniff/base/whole_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"

namespace rocesniff {

WholeFile::WholeFile(std::string path, unsigned mode) : path_(std::move(path)) {
  struct stat existing {};
  if (path_ == "-") {
    file_.reset(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (lstat(path_.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    // Renaming over a device, a pipe or a link would replace it.
    file_.reset(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode));
  } else {
    part_path_ = part_path_of(path_);
    unlink(part_path_.c_str());  // A leftover would keep its owner and mode.
    file_.reset(open(part_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  }
  if (!file_) fail(errno);
}

WholeFile::~WholeFile() {
  if (!part_path_.empty()) unlink(part_path_.c_str());
}

void WholeFile::write(const void* data, std::size_t size) {
  if (const int error = write_all(file_.get(), data, size)) fail(error);
}

void WholeFile::finish() {
  if (close(file_.release()) != 0) fail(errno);
  if (!part_path_.empty() && std::rename(part_path_.c_str(), path_.c_str()) != 0) fail(errno);
  part_path_.clear();
}

void WholeFile::fail(int error) const {
  if (path_ == "-") throw Error("cannot write to standard output: " + errno_text(error));
  throw Error(fmt::format("cannot write {}: {}. Check its folder and the free space", path_, errno_text(error)));
}

}  // namespace rocesniff
