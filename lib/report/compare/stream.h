#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "rocesniff/capture/file/merge.h"
#include "rocesniff/report/compare/comparison.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::report::compare {

constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  const __uint128_t product = __uint128_t{hash ^ 0x2545f4914f6cdd1d} * (value ^ 0x9e3779b97f4a7c15);
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

inline FlowKey flow_of(const wire::Packet& packet) { return {packet.src, packet.dst, packet.dest_qp}; }

struct FlowKeyHash {
  std::size_t operator()(const FlowKey& key) const { return mix(mix(key.src.hash(), key.dst.hash()), key.dest_qp); }
};

// The same in both captures, however short they were cut: no switch may change these fields, as the ICRC covers them.
// A resend differs from its original only if the sender counts IPv4 IDs.
inline std::uint64_t fingerprint(const wire::Packet& packet) {
  const std::uint64_t fields = std::uint64_t{packet.psn} << 40 | std::uint64_t{packet.opcode} << 32 |
                               std::uint64_t{packet.ip_id} << 16 | packet.payload_length;
  return mix(FlowKeyHash()(flow_of(packet)), fields);
}

// One reading of a capture, a batch or an RDMA packet at a time.
class Stream {
 public:
  // kFirst logs what is wrong with the files; later readings would only repeat it.
  enum class Reading { kFirst, kAgain };

  // Throws Error if `path` cannot be read more than once.
  Stream(const std::string& path, std::uint16_t udp_port, bool check_icrc, Reading reading = Reading::kAgain);

  bool next_batch();
  const capture::FileBatch& batch() const { return *batch_; }
  std::span<const wire::Packet> packets() const { return batch_->packets; }

  // Moves to the first or next RDMA packet.
  bool next();
  const wire::Frame& frame() const { return batch_->frames[place_]; }
  const wire::Packet& packet() const { return batch_->packets[place_]; }
  std::uint64_t position() const { return batch_->first_number + place_; }  // Rises from file to file.
  Sighting sighting() const;

  const std::vector<std::string>& files() const { return files_; }
  bool damaged() const { return merge_.damaged(); }

 private:
  capture::Merge merge_;
  std::optional<capture::FileBatch> batch_;
  std::size_t place_ = 0;
  std::vector<std::string> files_;
  std::unordered_map<const capture::FileInfo*, std::uint32_t> file_indexes_;
  std::uint32_t file_ = 0;
};

}  // namespace rocesniff::report::compare
