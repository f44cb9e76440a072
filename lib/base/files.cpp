#include "rocesniff/base/files.h"

#include <fcntl.h>

#include <cerrno>

#include "rocesniff/base/fd.h"
#include "rocesniff/base/whole_file.h"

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

void write_file(const std::string& path, std::string_view text, unsigned mode, Content content) {
  WholeFile file(path, mode, content);
  file.write(text.data(), text.size());
  file.finish();
}

}  // namespace rocesniff
