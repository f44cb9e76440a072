#include "rocesniff/store/folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <limits>
#include <optional>

#include "rocesniff/base/error.h"
#include "rocesniff/base/units.h"

namespace rocesniff::store {
namespace {

[[noreturn]] void refuse_folder(const std::string& path, int error) {
  throw Error(
      fmt::format("cannot keep captures in {}: {}. Give --dir a folder that this user may write to, or use "
                  "--no-files",
                  path, errno_text(error)));
}

// flock() keeps others out but does not say who holds it. So the holder also takes a shared lock on the byte whose
// offset is its PID, which anyone can ask about. Unlike a lock file, neither can go stale or clutter the folder.
void announce_holder(int fd) {
  struct flock mark {};
  mark.l_type = F_RDLCK;
  mark.l_start = getpid();
  mark.l_len = 1;
  fcntl(fd, F_OFD_SETLK, &mark);
}

std::optional<off_t> holders_pid(int fd) {
  struct flock probe {};
  probe.l_type = F_WRLCK;
  if (fcntl(fd, F_OFD_GETLK, &probe) != 0 || probe.l_type == F_UNLCK) return std::nullopt;
  return probe.l_start;
}

std::string holder_of(int fd) {
  const std::optional<off_t> pid = holders_pid(fd);
  return pid ? fmt::format("another rocesniffd (PID {})", *pid) : "another rocesniffd";
}

}  // namespace

Folder::Folder(std::string path) : path_(std::move(path)) {
  make_folder(path_);
  fd_.reset(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd_ || faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0) refuse_folder(path_, errno);
  if (flock(fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error(fmt::format("{} is in use by {}. Stop it, or give this one another --dir", path_, holder_of(fd())));
  }
  announce_holder(fd());
}

bool Folder::lost() const {
  struct stat ours {};
  struct stat named {};
  if (fstat(fd(), &ours) != 0 || stat(path_.c_str(), &named) != 0) return true;
  return ours.st_dev != named.st_dev || ours.st_ino != named.st_ino;
}

bool folder_in_use(const std::string& path) {
  return holders_pid(Fd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get()).has_value();
}

void make_folder(const std::string& path) {
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) chmod(path.c_str(), 0700);
  if (error) refuse_folder(path, error.value());
}

std::int64_t usable_space(const std::string& folder) {
  constexpr std::uint64_t kLargestReserve = 256 * kMiB;
  struct statvfs disk {};
  // Some file systems state no size. There, and on an error, the write itself will tell.
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return std::numeric_limits<std::int64_t>::max() / 2;
  const std::uint64_t reserve = std::min<std::uint64_t>(disk.f_blocks * disk.f_frsize / 20, kLargestReserve);
  return static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize - reserve);
}

}  // namespace rocesniff::store
