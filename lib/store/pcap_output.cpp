#include "rocesniff/store/pcap_output.h"

#include <algorithm>
#include <utility>

#include "rocesniff/base/units.h"

namespace rocesniff::store {

PcapOutput::PcapOutput(std::string path, wire::Link link)
    : link_(link), file_(std::move(path), 0600), buffer_(256 * kKiB) {
  const std::string header = file_header(link);
  std::copy(header.begin(), header.end(), buffer_.begin());
  used_ = header.size();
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
  file_.finish();
}

void PcapOutput::flush() { write_out({buffer_.data(), std::exchange(used_, 0)}); }

void PcapOutput::write_out(Bytes bytes) {
  file_.write(bytes.data(), bytes.size());
  flushed_ += bytes.size();
}

}  // namespace rocesniff::store
