#include "rocesniff/traffic/recording.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace rocesniff::traffic {

void Recording::add(Nanos time, std::span<const std::uint8_t> bytes) {
  entries_.push_back({time, bytes_.size(), static_cast<std::uint32_t>(bytes.size())});
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
}

wire::Frame Recording::operator[](std::size_t index) const {
  const Entry& entry = entries_[index];
  return {bytes_.data() + entry.offset, entry.time, entry.length, entry.length};
}

std::vector<wire::Frame> Recording::frames() const {
  std::vector<wire::Frame> all(size());
  for (std::size_t i = 0; i < size(); ++i) all[i] = (*this)[i];
  return all;
}

namespace {

class Player : public Stream {
 public:
  Player(Recording recording, const PlayOptions& options)
      : recording_(std::move(recording)),
        traits_(recording_.size()),
        loop_(options.loop),
        next_time_(recording_.size() > 0 ? options.start : kNever) {
    wire::DecodeOptions decoding{.link = recording_.link(), .check_icrc = false};
    decoding.local = options.local;
    for (std::size_t i = 0; i < recording_.size(); ++i) {
      const wire::Packet packet = wire::decode(recording_[i], decoding);
      if (packet.kind != wire::FrameKind::kPacket) continue;
      traits_[i] = {packet.direction == wire::Direction::kTx, packet.has(wire::Packet::kCnp),
                    packet.has(wire::Packet::kCongested)};
    }
    if (recording_.size() > 0) latest_ = recording_[0].time;
  }

  Nanos next_time() const override { return next_time_; }
  Tally tally() const override { return tally_; }

  std::size_t fill(std::span<Slot> slots, Nanos until) override {
    std::size_t filled = 0;
    for (; filled < slots.size() && next_time_ != kNever && next_time_ <= until; ++filled) {
      Slot& slot = slots[filled];
      const wire::Frame frame = recording_[index_];
      std::copy_n(frame.data, std::min(slot.room, frame.captured), slot.data);
      slot.length = frame.captured;
      slot.time = next_time_;
      if (const auto& traits = traits_[index_]) tally_.count(*traits, frame.captured);
      advance();
    }
    return filled;
  }

 private:
  static constexpr Nanos kGapBetweenRounds = kMillisecond;

  void advance() {
    if (++index_ < recording_.size()) {
      const Nanos time = std::max(latest_, recording_[index_].time);
      next_time_ += time - std::exchange(latest_, time);
      return;
    }
    index_ = 0;
    latest_ = recording_[0].time;
    // A long file, looped at full speed, would otherwise run past the end of time.
    next_time_ = loop_ && next_time_ < kNever / 4 ? next_time_ + kGapBetweenRounds : kNever;
  }

  Recording recording_;
  std::vector<std::optional<Tally::Traits>> traits_;  // Of the frames that are RDMA.
  bool loop_;
  Nanos next_time_;
  Nanos latest_ = 0;  // In the recording's own time.
  std::size_t index_ = 0;
  Tally tally_;
};

}  // namespace

StreamPtr play(Recording recording, const PlayOptions& options) {
  return std::make_unique<Player>(std::move(recording), options);
}

}  // namespace rocesniff::traffic
