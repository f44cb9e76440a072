#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rocesniff/base/fd.h"
#include "rocesniff/store/record.h"

namespace rocesniff::store {

// Writes one pcap, mode 0600, through a large buffer. A regular file gets its name only in finish(), and is removed if
// that is never reached; "-", pipes and devices are written in place. Every call throws Error if a write fails.
class PcapOutput {
 public:
  PcapOutput(std::string path, wire::Link link);
  ~PcapOutput();

  // The frame's time is system time.
  void add(const wire::Frame& frame);
  // Finished records of this file's link type.
  void add_records(Bytes records);
  void finish();

  wire::Link link() const { return link_; }
  std::uint64_t size() const { return flushed_ + used_; }

 private:
  void flush();
  void write_out(Bytes bytes);
  [[noreturn]] void fail(int error) const;

  std::string path_;
  std::string part_path_;  // Empty if it is written in place, or finished.
  wire::Link link_;
  Fd file_;
  std::vector<std::uint8_t> buffer_;
  std::size_t used_ = 0;
  std::uint64_t flushed_ = 0;
};

}  // namespace rocesniff::store
