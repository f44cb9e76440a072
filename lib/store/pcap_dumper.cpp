#include "rocesniff/store/pcap_dumper.h"

#include <pcap/pcap.h>
#include <stdio_ext.h>

#include <algorithm>
#include <cerrno>
#include <new>

#include "rocesniff/base/units.h"

namespace rocesniff::store {
namespace {

constexpr int kSnapLength = 262'144;

int data_link_type(wire::Link link) {
  switch (link) {
    case wire::Link::kInfiniBand: return DLT_ERF;
    case wire::Link::kRawIp: return DLT_RAW;
    default: return static_cast<int>(link);
  }
}

}  // namespace

// The buffer is small enough to stay in the cache until the kernel has copied it.
PcapDumper::PcapDumper(wire::Link link, Write write) : link_(link), write_(std::move(write)), buffer_(256 * kKiB) {
  const auto write_out = [](void* cookie, const char* data, std::size_t size) {
    auto& self = *static_cast<PcapDumper*>(cookie);
    if (self.error_ == 0) self.error_ = self.write_({reinterpret_cast<const std::uint8_t*>(data), size});
    return static_cast<ssize_t>(size);
  };
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> format(
      pcap_open_dead_with_tstamp_precision(data_link_type(link), kSnapLength, PCAP_TSTAMP_PRECISION_NANO), pcap_close);
  std::FILE* stream = format ? fopencookie(this, "w", {.write = write_out}) : nullptr;
  if (stream == nullptr) throw std::bad_alloc();
  std::setvbuf(stream, buffer_.data(), _IOFBF, buffer_.size());
  __fsetlocking(stream, FSETLOCKING_BYCALLER);
  dumper_ = pcap_dump_fopen(format.get(), stream);
  if (dumper_ == nullptr) throw std::bad_alloc();
}

PcapDumper::~PcapDumper() {
  error_ = ECANCELED;
  pcap_dump_close(dumper_);
}

void PcapDumper::add(const wire::Frame& frame) {
  wire::Frame kept = frame;
  kept.captured = std::min(frame.captured, kMostKept);
  const std::size_t size = record_overhead(link_) + kept.captured;
  record_.resize(std::max(record_.size(), size));
  encode_record(link_, kept, record_.data());
  add(Bytes(record_).first(size));
}

void PcapDumper::add(Bytes records) {
  while (!records.empty()) {
    const RecordHeader record = RecordHeader::at(records.data());
    // With nanosecond precision, tv_usec holds nanoseconds.
    const pcap_pkthdr header{{record.seconds, record.nanoseconds}, record.kept, record.wire_length};
    pcap_dump(reinterpret_cast<u_char*>(dumper_), &header, records.data() + sizeof record);
    last_time_ = record.time();
    records = records.subspan(record.record_size());
  }
}

int PcapDumper::flush() {
  pcap_dump_flush(dumper_);
  return error_;
}

}  // namespace rocesniff::store
