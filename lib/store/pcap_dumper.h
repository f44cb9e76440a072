#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <vector>

#include "rocesniff/store/record.h"

struct pcap_dumper;

namespace rocesniff::store {

// Writes one pcap with libpcap. Its own calls say nothing of a full disk, so it writes to a stream of ours, which
// notices.
class PcapDumper {
 public:
  // Writes all the bytes, and returns 0 or the errno. It is not called again after an error, and must not throw.
  using Write = std::function<int(Bytes)>;

  PcapDumper(wire::Link link, Write write);
  PcapDumper(const PcapDumper&) = delete;
  PcapDumper& operator=(const PcapDumper&) = delete;
  // Drops what was not flushed.
  ~PcapDumper();

  // The frame's time is system time.
  void add(const wire::Frame& frame);
  // Records of this link type, as the journal holds them.
  void add(Bytes records);
  // Returns error().
  int flush();

  // The errno of the write that failed, or 0.
  int error() const { return error_; }
  wire::Link link() const { return link_; }
  Nanos last_time() const { return last_time_; }

 private:
  wire::Link link_;
  Write write_;
  int error_ = 0;
  Nanos last_time_ = 0;
  std::vector<char> buffer_;
  std::vector<std::uint8_t> record_;
  pcap_dumper* dumper_ = nullptr;
};

}  // namespace rocesniff::store
