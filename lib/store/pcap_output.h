#pragma once

#include <string>

#include "rocesniff/base/whole_file.h"
#include "rocesniff/store/pcap_dumper.h"

namespace rocesniff::store {

// Writes one pcap as a WholeFile of mode 0600. Every call throws Error if a write fails.
class PcapOutput {
 public:
  PcapOutput(std::string path, wire::Link link, Content content = Content::kCapture)
      : file_(std::move(path), 0600, content),
        dumper_(link, [this](Bytes bytes) { return file_.try_write(bytes.data(), bytes.size()); }) {}

  // The frame's time is system time.
  void add(const wire::Frame& frame) {
    dumper_.add(frame);
    check();
  }
  // Records of this file's link type, as the journal holds them.
  void add_records(Bytes records) {
    dumper_.add(records);
    check();
  }
  void finish() {
    dumper_.flush();
    check();
    file_.finish();
  }

  wire::Link link() const { return dumper_.link(); }

 private:
  void check() const {
    if (dumper_.error() != 0) file_.fail(dumper_.error());
  }

  WholeFile file_;
  PcapDumper dumper_;
};

}  // namespace rocesniff::store
