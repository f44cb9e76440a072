#include "rocesniff/store/writer/single_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <limits>
#include <thread>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/output.h"

namespace rocesniff::store {

SingleFile::SingleFile(std::string path, const std::atomic<bool>& hurry) : path_(std::move(path)), hurry_(hurry) {
  if (path_ == "-" && isatty(STDOUT_FILENO) != 0) {
    throw UsageError("-w - would write a capture to the terminal. Pipe it into a reader, such as wireshark -k -i -");
  }
  check_replaceable({"-w", path_, Content::kCapture});
  const int error = try_open();
  if (std::error_code ignored; error == ENXIO && std::filesystem::is_fifo(path_, ignored)) {
    log::info("{} has no reader yet; packets wait in the journal", path_);
  } else if (error != 0) {
    throw Error(fmt::format("cannot write {}: {}. Give -w a file that this user may write", path_, errno_text(error)));
  }
}

int SingleFile::try_open() {
  Fd fd(path_ == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                     : open(path_.c_str(), O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600));
  struct stat info {};
  if (!fd || fstat(fd.get(), &info) != 0) return errno;
  if (S_ISREG(info.st_mode) && path_ != "-") {
    fchmod(fd.get(), 0600);
    holds_earlier_content_ = info.st_size > 0;
  }
  if (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode)) {
    inherited_flags_ = fcntl(fd.get(), F_GETFL);
    fcntl(fd.get(), F_SETFL, *inherited_flags_ | O_NONBLOCK);
    fcntl(fd.get(), F_SETPIPE_SZ, kMiB);
  }
  file_.emplace(std::move(fd), [this](Nanos stuck_for) { return keep_waiting(stuck_for); });
  return 0;
}

bool SingleFile::keep_waiting(Nanos stuck_for) const { return !hurry_ || stuck_for < 3 * kSecond; }

bool SingleFile::begin(wire::Link link) {
  constexpr Nanos kRetry = 50 * kMillisecond;
  for (Nanos waited = 0; !file_ && !status_.failed; waited += kRetry) {
    const int error = keep_waiting(waited) ? try_open() : ETIMEDOUT;
    if (error == ENXIO) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(kRetry));
    } else if (error != 0) {
      fail(error);
    }
  }
  if (!file_ || status_.failed) return false;
  if (std::exchange(holds_earlier_content_, false) && ftruncate(file_->fd(), 0) != 0) {
    fail(errno);
  } else if (!file_->link()) {
    if (const int error = file_->begin(link)) fail(error);
  } else if (file_->link() != link) {
    fail("the link type has changed, and a pcap holds only one. Use --dir, which starts a new file");
  }
  return !status_.failed;
}

Records SingleFile::write(const PortJournalState& /*port_state*/, wire::Link link, Records records, bool /*thinned*/) {
  // An earlier capture goes only when there is a packet to take its place.
  if (records.count == 0 || !begin(link)) return {};
  const auto [written, error] = file_->append(records);
  if (error != 0) fail(error);
  return written;
}

void SingleFile::add_port(const PortJournalState& port_state) { port_state_ = &port_state; }

void SingleFile::service() {
  if (status_.failed || (!file_ && try_open() != 0) || !file_) return;
  // Wireshark shows nothing until it has the header, and the link may stay quiet.
  const bool quiet_port = port_state_ != nullptr && port_state_->live && port_state_->blocks_opened == 0;
  if (inherited_flags_ && quiet_port && !file_->link()) begin(port_state_->expected_link);
  pollfd pipe{file_->fd(), 0, 0};
  if (inherited_flags_ && poll(&pipe, 1, 0) > 0) fail(EPIPE);
}

void SingleFile::idle() {
  if (file_) file_->spare_cache();
}

void SingleFile::close() {
  if (!file_ || (holds_earlier_content_ && port_state_ == nullptr)) return;
  try {
    if (holds_earlier_content_) check_not_emptied(path_, 0);
  } catch (const Error& error) {
    return fail(error.what());
  }
  if (!file_->link()) begin(port_state_ != nullptr ? port_state_->expected_link : wire::Link::kEthernet);
  if (inherited_flags_) fcntl(file_->fd(), F_SETFL, *inherited_flags_);
  if (const int error = file_->close()) fail(error);
  if (port_state_ == nullptr) return;
  CaptureNotes notes{.gaps = port_state_->gaps->take_for_files(std::numeric_limits<Nanos>::max())};
  if (!notes.empty()) notes.local = port_state_->gaps->local();
  try {
    write_notes(path_, notes);
  } catch (const Error& error) {
    log::warn("{}", error.what());
  }
}

WriterStatus SingleFile::status() const {
  WriterStatus status = status_;
  status.disk_bytes = file_ && !inherited_flags_ ? file_->size() : 0;
  status.files = 1;
  status.open_files = {path_};
  return status;
}

void SingleFile::fail(int error) {
  if (status_.failed) return;
  status_.reader_left = error == EPIPE || error == ECONNRESET;
  if (status_.reader_left) return fail("its reader has closed it");
  if (error == ETIMEDOUT) return fail("its reader has stopped reading");
  fail(errno_text(error) + ". The packets before this are safe; check the disk and its free space");
}

void SingleFile::fail(const std::string& cause) {
  status_.failed = true;
  status_.error = fmt::format("cannot write {}: {}", path_ == "-" ? "standard output" : path_, cause);
  log::write(status_.reader_left ? log::Level::kInfo : log::Level::kError, status_.error);
}

}  // namespace rocesniff::store
