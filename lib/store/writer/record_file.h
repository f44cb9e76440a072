#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "rocesniff/base/fd.h"
#include "rocesniff/store/pcap_dumper.h"

namespace rocesniff::store {

// A pcap that is being written, and can be read meanwhile: each call hands its records to the kernel. After a failed
// write it still ends with a whole record, and takes no more.
class RecordFile {
 public:
  struct Result {
    Records written;
    int error = 0;
  };
  // Asked while a pipe is full, with how long it has been so.
  using KeepWaiting = std::function<bool(Nanos stuck_for)>;

  explicit RecordFile(Fd fd, KeepWaiting keep_waiting = {})
      : fd_(std::move(fd)), keep_waiting_(std::move(keep_waiting)) {}

  // These two return 0 or the errno.
  int begin(wire::Link link);
  int close();
  Result append(Records records);
  // Starts writing back what has piled up, and frees what was written back, so that the captures do not push the
  // host's own data out of the page cache. It may wait for the disk, for a few megabytes at most.
  void spare_cache();

  int fd() const { return fd_.get(); }
  Nanos last_time() const { return dumper_->last_time(); }
  std::uint64_t size() const { return size_; }
  std::optional<wire::Link> link() const { return dumper_ ? std::optional(dumper_->link()) : std::nullopt; }

 private:
  int write_out(Bytes bytes);
  void cut_off(std::size_t last_bytes);

  Fd fd_;
  KeepWaiting keep_waiting_;
  std::optional<PcapDumper> dumper_;
  std::uint64_t size_ = 0;     // Up to the end of the last whole record.
  std::uint64_t written_ = 0;  // What the kernel has taken.
  std::uint64_t written_back_ = 0;
};

}  // namespace rocesniff::store
