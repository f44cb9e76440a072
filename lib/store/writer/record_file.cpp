#include "rocesniff/store/writer/record_file.h"

#include <fcntl.h>
#include <poll.h>

#include <cerrno>
#include <tuple>

#include "rocesniff/base/units.h"

namespace rocesniff::store {

int RecordFile::begin(wire::Link link) {
  const int error = dumper_.emplace(link, [this](Bytes bytes) { return write_out(bytes); }).flush();
  size_ = written_;
  return error;
}

int RecordFile::close() { return ::close(fd_.release()) == 0 ? 0 : errno; }

RecordFile::Result RecordFile::append(Records records) {
  dumper_->add(records.bytes);
  const int error = dumper_->flush();
  const Records whole = records.first(written_ - size_);
  size_ += whole.bytes.size();
  if (written_ > size_) cut_off(std::exchange(written_, size_) - size_);
  return {whole, error};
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

int RecordFile::write_out(Bytes bytes) {
  constexpr Nanos kPollTime = 100 * kMillisecond;
  for (Nanos stuck_for = 0; !bytes.empty();) {
    const ssize_t written = write(fd(), bytes.data(), bytes.size());
    if (written > 0) {
      bytes = bytes.subspan(written);
      written_ += written;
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
