#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rocesniff/base/whole_file.h"
#include "rocesniff/store/record.h"

namespace rocesniff::store {

// Writes one pcap as a WholeFile of mode 0600, through a large buffer. Every call throws Error if a write fails.
class PcapOutput {
 public:
  PcapOutput(std::string path, wire::Link link);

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

  wire::Link link_;
  WholeFile file_;
  std::vector<std::uint8_t> buffer_;
  std::size_t used_ = 0;
  std::uint64_t flushed_ = 0;
};

}  // namespace rocesniff::store
