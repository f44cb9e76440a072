#include "storage_messages.h"

#include <algorithm>

#include "rocesniff/wire/decode.h"

namespace rocesniff::tool {
namespace {

bool is_storage_command(const wire::Frame& frame, const wire::Packet& packet) {
  if (packet.kind != wire::FrameKind::kPacket) return false;
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  return info.operation == wire::Operation::kSend && info.starts_message() &&
         storage::recognise({wire::payload_bytes(frame, packet), packet.payload_length, info.ends_message()}) !=
             nullptr;
}

}  // namespace

void StorageMessages::follow(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets) {
  for (std::size_t i = 0; !tracker_ && i < frames.size(); ++i) {
    if (!is_storage_command(frames[i], packets[i])) continue;
    tracker_.emplace().observe_storage([this](std::uint64_t frame, const storage::Decoded& decoded) {
      found_.emplace_back(frame - first_frame_, decoded);
    });
  }
  if (!tracker_) return;
  found_.clear();
  tracker_->consume(frames, packets);
  first_frame_ += frames.size();
}

const storage::Decoded* StorageMessages::at(std::size_t place) const {
  const auto found =
      std::partition_point(found_.begin(), found_.end(), [place](const auto& each) { return each.first < place; });
  return found != found_.end() && found->first == place ? &found->second : nullptr;
}

}  // namespace rocesniff::tool
