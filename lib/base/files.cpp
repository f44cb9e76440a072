#include "rocesniff/base/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "rocesniff/base/error.h"
#include "rocesniff/base/fd.h"

namespace rocesniff {

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? read_all(file.get(), limit) : std::nullopt;
}

std::optional<std::string> read_all(int fd, std::size_t limit) {
  std::string content;
  while (content.size() <= limit) {
    char chunk[4096];
    const ssize_t length = read(fd, chunk, sizeof chunk);
    if (length == 0) return content;
    if (length < 0 && errno != EINTR) return std::nullopt;
    if (length > 0) content.append(chunk, length);
  }
  errno = EFBIG;
  return std::nullopt;
}

int write_all(int fd, const void* data, std::size_t size) {
  const auto* next = static_cast<const char*>(data);
  while (size > 0) {
    const ssize_t written = write(fd, next, size);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return errno;
    next += written;
    size -= written;
  }
  return 0;
}

void write_file(const std::string& path, std::string_view content, unsigned mode) {
  struct stat existing {};
  // Renaming over a device, a pipe or a link would replace it.
  const bool in_place = path == "-" || (lstat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode));
  const std::string target = in_place ? path : fmt::format("{}.{}.part", path, getpid());
  // A leftover of that name would keep its owner and mode.
  if (!in_place) unlink(target.c_str());
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (in_place ? O_TRUNC : O_EXCL);
  Fd file(path == "-" ? dup(STDOUT_FILENO) : open(target.c_str(), flags, mode));
  int error = file ? write_all(file.get(), content.data(), content.size()) : errno;
  if (error == 0 && close(file.release()) != 0) error = errno;
  if (error == 0 && !in_place && std::rename(target.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) return;
  if (!in_place) unlink(target.c_str());
  throw Error(fmt::format("cannot write {}: {}. Check its folder and the free space", path, errno_text(error)));
}

}  // namespace rocesniff
