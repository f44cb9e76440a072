#include "rocesniff/capture/file/byte_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>

#include "rocesniff/capture/file/decompress.h"

namespace rocesniff::capture {
namespace {

Fd open_for_reading(const std::string& path) {
  // Without O_NONBLOCK, opening a FIFO would wait for its writer.
  Fd fd(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (fd) return fd;
  const int error = errno;
  if (error == ENOENT) throw FileGone(errno_text(error));
  if (error == EACCES) throw Error(errno_text(error) + ". Captures are private to their owner: try sudo");
  throw Error(errno_text(error));
}

class RegularFile final : public ByteStream {
 public:
  RegularFile(std::string path, Fd fd, bool hold) : path_(std::move(path)), file_{std::move(fd)}, hold_(hold) {
    ::posix_fadvise(file_.fd.get(), 0, 0, POSIX_FADV_SEQUENTIAL);
  }

  std::size_t read(std::span<std::uint8_t> room) override {
    if (!file_.fd) file_.fd = open_for_reading(path_);
    ssize_t got = 0;
    while ((got = ::pread(file_.fd.get(), room.data(), room.size(), file_.offset)) < 0) {
      if (errno != EINTR) throw Error(errno_text(errno));
    }
    file_.offset += got;
    if (!hold_) file_.fd.reset();
    return static_cast<std::size_t>(got);
  }

  PlainFile* plain_file() override { return hold_ ? &file_ : nullptr; }

 private:
  std::string path_;
  PlainFile file_;
  bool hold_;
};

class Pipe final : public ByteStream {
 public:
  Pipe(Fd fd, int cancel_fd) : fd_(std::move(fd)), cancel_fd_(cancel_fd) {
    ::fcntl(fd_.get(), F_SETPIPE_SZ, 1 << 20);  // Fewer wake-ups, where it is allowed.
  }

  std::size_t read(std::span<std::uint8_t> room) override {
    for (;;) {
      std::array<pollfd, 2> waits{{{fd_.get(), POLLIN, 0}, {cancel_fd_, POLLIN, 0}}};
      const int ready = ::poll(waits.data(), waits.size(), -1);
      if (waits[1].revents != 0) throw ReadCancelled();
      const ssize_t got = ready < 0 ? -1 : ::read(fd_.get(), room.data(), room.size());
      if (got >= 0) return static_cast<std::size_t>(got);
      if (errno != EINTR && errno != EAGAIN) throw Error(errno_text(errno));
    }
  }

 private:
  Fd fd_;
  int cancel_fd_;
};

}  // namespace

bool is_pipe(const std::string& path) {
  struct stat status {};
  return path == "-" || (::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

std::unique_ptr<ByteStream> open_stream(const std::string& path, const StreamOptions& options) {
  Fd fd = open_for_reading(path);
  if (!is_pipe(path)) return decompressed(std::make_unique<RegularFile>(path, std::move(fd), options.hold_descriptor));
  if (::isatty(fd.get()) != 0) throw Error("it is a terminal. Pipe a capture in, as from `tcpdump -w -`");
  return decompressed(std::make_unique<Pipe>(std::move(fd), options.cancel_fd));
}

}  // namespace rocesniff::capture
