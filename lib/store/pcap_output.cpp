#include "rocesniff/store/pcap_output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/units.h"

namespace rocesniff::store {

PcapOutput::PcapOutput(std::string path, wire::Link link) : path_(std::move(path)), link_(link), buffer_(256 * kKiB) {
  struct stat existing {};
  if (path_ == "-") {
    file_.reset(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (lstat(path_.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    // Renaming over a device, a pipe or a link would replace it.
    file_.reset(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  } else {
    part_path_ = path_ + ".part";
    unlink(part_path_.c_str());
    file_.reset(open(part_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  }
  if (!file_) fail(errno);
  const std::string header = file_header(link);
  std::copy(header.begin(), header.end(), buffer_.begin());
  used_ = header.size();
}

PcapOutput::~PcapOutput() {
  if (!part_path_.empty()) unlink(part_path_.c_str());
}

void PcapOutput::add(const wire::Frame& frame) {
  wire::Frame kept = frame;
  kept.captured = std::min(frame.captured, kMostKept);
  const std::size_t size = record_overhead(link_) + kept.captured;
  if (used_ + size > buffer_.size()) flush();
  encode_record(link_, kept, buffer_.data() + used_);
  used_ += size;
}

void PcapOutput::add_records(Bytes records) {
  if (used_ + records.size() > buffer_.size()) flush();
  if (records.size() > buffer_.size()) return write_out(records);
  std::copy(records.begin(), records.end(), buffer_.data() + used_);
  used_ += records.size();
}

void PcapOutput::finish() {
  flush();
  if (close(file_.release()) != 0) fail(errno);
  if (!part_path_.empty() && std::rename(part_path_.c_str(), path_.c_str()) != 0) fail(errno);
  part_path_.clear();
}

void PcapOutput::flush() { write_out({buffer_.data(), std::exchange(used_, 0)}); }

void PcapOutput::write_out(Bytes bytes) {
  if (const int error = write_all(file_.get(), bytes.data(), bytes.size())) fail(error);
  flushed_ += bytes.size();
}

void PcapOutput::fail(int error) const {
  if (path_ == "-") throw Error("cannot write to standard output: " + errno_text(error));
  throw Error(fmt::format("cannot write {}: {}. Check its folder and the free space", path_, errno_text(error)));
}

}  // namespace rocesniff::store
