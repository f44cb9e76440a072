#include "rocesniff/store/writer/record_file.h"

#include <fcntl.h>
#include <poll.h>

#include <cerrno>
#include <tuple>

#include "rocesniff/base/units.h"

namespace rocesniff::store {

int RecordFile::begin(wire::Link link) {
  const std::string header = file_header(link);
  std::size_t done = 0;
  const int error = write_out({reinterpret_cast<const std::uint8_t*>(header.data()), header.size()}, done);
  size_ = done;
  link_ = link;
  return error;
}

int RecordFile::close() {
  if (huge_pages_) cut_off(0);  // Frees the unused part of the last one.
  return ::close(fd_.release()) == 0 ? 0 : errno;
}

RecordFile::Result RecordFile::append(Records records) {
  std::size_t done = 0;
  int error = enter_huge_pages(records.bytes, done);
  if (error == 0) error = write_out(records.bytes, done);
  const Records written = records.first(done);
  size_ += written.bytes.size();
  if (done > written.bytes.size()) cut_off(done - written.bytes.size());
  return {written, error};
}

int RecordFile::enter_huge_pages(Bytes bytes, std::size_t& done) {
  constexpr std::uint64_t kLargeFile = 4 * kMiB;
  constexpr std::size_t kLargeWrite = 128 * kKiB;
  if (size_ < kLargeFile || bytes.size() < kLargeWrite) return 0;
  if (!huge_pages_) huge_pages_.emplace(fd());
  if (!huge_pages_->usable()) return 0;
  const off_t start = lseek(fd(), 0, SEEK_CUR);
  const off_t end = start + static_cast<off_t>(bytes.size());
  off_t page = (start + HugePages::kSize - 1) / HugePages::kSize * HugePages::kSize;
  for (; page < end && huge_pages_->usable(); page += HugePages::kSize) {
    if (const int error = write_out(bytes.first(page - start + 1), done)) return error;
    huge_pages_->back(page);
  }
  return 0;
}

// By the position and not by size_, since standard output may be a file that already had something in it.
void RecordFile::cut_off(std::size_t last_bytes) {
  const off_t end = lseek(fd(), 0, SEEK_CUR);
  if (end > 0) std::ignore = ftruncate(fd(), end - static_cast<off_t>(last_bytes));
}

void RecordFile::spare_cache() {
  constexpr off_t kStep = 4 * kMiB;
  constexpr off_t kLag = 8 * kStep;
  if (size_ - written_back_ < kStep) return;
  const auto from = static_cast<off_t>(written_back_);
  sync_file_range(fd(), from, kStep, SYNC_FILE_RANGE_WRITE);
  if (from >= kLag) posix_fadvise(fd(), from - kLag, kStep, POSIX_FADV_DONTNEED);
  written_back_ += kStep;
}

int RecordFile::write_out(Bytes bytes, std::size_t& done) {
  constexpr Nanos kPollTime = 100 * kMillisecond;
  for (Nanos stuck_for = 0; done < bytes.size();) {
    const ssize_t written = write(fd(), bytes.data() + done, bytes.size() - done);
    if (written > 0) {
      done += written;
      stuck_for = 0;
    } else if (written == 0) {
      return EIO;
    } else if (errno == EAGAIN && keep_waiting_) {
      if (!keep_waiting_(stuck_for)) return ETIMEDOUT;
      pollfd room{fd(), POLLOUT, 0};
      if (poll(&room, 1, kPollTime / kMillisecond) == 0) stuck_for += kPollTime;
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace rocesniff::store
