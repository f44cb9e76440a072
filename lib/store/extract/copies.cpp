#include "rocesniff/store/extract/copies.h"

#include <array>
#include <string_view>

namespace rocesniff::store {
namespace {

// Not of the bytes, since two files may have kept different lengths of one packet.
std::uint64_t fingerprint(const wire::Frame& frame, const wire::Packet& packet) {
  const std::array<std::uint64_t, 5> fields{
      static_cast<std::uint64_t>(frame.time), packet.src.hash(), packet.dst.hash(),
      std::uint64_t{packet.dest_qp} << 32 | packet.psn,
      std::uint64_t{frame.wire_length} << 32 | packet.opcode << 8 | packet.syndrome};
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(fields.data()), sizeof fields});
}

}  // namespace

bool Copies::look_up(const capture::FileInfo& file, const wire::Frame& frame, const wire::Packet& packet) {
  if (oldest_first_.size() == kRemembered) {
    seen_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }
  const std::uint64_t key = fingerprint(frame, packet);
  Seen& seen = seen_[key];
  if (seen.file == nullptr) oldest_first_.push_back(key);
  seen.in_that_file = seen.file == &file ? seen.in_that_file + 1 : 1;
  seen.file = &file;
  if (seen.in_that_file <= seen.passed) return true;
  ++seen.passed;
  return false;
}

}  // namespace rocesniff::store
