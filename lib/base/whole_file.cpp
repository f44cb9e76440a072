#include "rocesniff/base/whole_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"

namespace rocesniff {

WholeFile::WholeFile(std::string path, unsigned mode, Content content) : path_(std::move(path)), content_(content) {
  namespace fs = std::filesystem;
  check_replaceable({"this", path_, content_});
  std::error_code absent;
  // /dev/stdout and its like may lead to a file that the shell holds open.
  const bool descriptor =
      path_.starts_with("/dev/std") || path_.starts_with("/dev/fd/") || path_.starts_with("/proc/self/fd/");
  if (path_ == "-") {
    in_place_.reset(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (fs::is_regular_file(path_, absent) && !descriptor) {
    target_ = fs::is_symlink(path_, absent) ? fs::canonical(path_, absent).string() : path_;
  } else if (fs::exists(fs::symlink_status(path_, absent))) {
    in_place_.reset(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, mode));
  } else {
    target_ = path_;
  }
  if ((target_.empty() ? in_place_.get() : temporary_.emplace(target_, mode).fd()) < 0) fail(errno);
}

int WholeFile::try_write(const void* data, std::size_t size) {
  size_ += size;
  return write_all(temporary_ ? temporary_->fd() : in_place_.get(), data, size);
}

void WholeFile::write(const void* data, std::size_t size) {
  if (const int error = try_write(data, size)) fail(error);
}

void WholeFile::finish() {
  if (!temporary_) {
    if (close(in_place_.release()) != 0) fail(errno);
    return;
  }
  check_replaceable({"this", path_, content_});  // Something may have been put there since.
  if (content_ == Content::kCapture) check_not_emptied(path_, size_);
  if (const int error = temporary_->keep_as(target_)) fail(error);
}

void WholeFile::fail(int error) const {
  if (path_ == "-") throw Error("cannot write to standard output: " + errno_text(error));
  throw Error(fmt::format("cannot write {}: {}. Check its folder and the free space", path_, errno_text(error)));
}

}  // namespace rocesniff
