#include "doctor/observation.h"

#include <poll.h>

#include <algorithm>

#include "rocesniff/pipeline/own_drop_counter.h"
#include "rocesniff/wire/layout.h"

namespace rocesniff::tool::doctor {
namespace {

constexpr Nanos kServiceEvery = 100 * kMillisecond;
constexpr int kSleepMilliseconds = 10;

}  // namespace

Probe::Probe(capture::VerbsOptions options) {
  options.bind_drop_counter = pipeline::own_drop_counter;
  source_ = capture::open_verbs_source(options);
  service();
}

void Probe::run(Nanos duration) {
  const Nanos end = steady_now() + duration;
  Nanos next_service = 0;
  for (Nanos now = 0; (now = steady_now()) < end && seen_.health.failure.empty();) {
    if (now >= next_service) {
      service();
      next_service = now + kServiceEvery;
    }
    if (take_batch().count > 0) continue;
    source_->arm();
    if (take_batch().count > 0) continue;
    pollfd wakeup{source_->wait_fd(), POLLIN, 0};
    const bool woken = ::poll(&wakeup, 1, kSleepMilliseconds) > 0;
    source_->woke();
    seen_.wakeups += woken;
    seen_.missed_wakeups += take_batch().count > 0 && !woken;
  }
}

const Observation& Probe::finish() {
  source_->detach();
  while (!take_batch().ended) {
  }
  service();
  return seen_;
}

capture::Poll Probe::take_batch() {
  const capture::Poll batch = source_->poll(frames_);
  if (batch.count == 0) return batch;
  const Nanos delay = system_now() - (frames_[batch.count - 1].time + batch.system_offset);
  if (!seen_.least_delay || std::abs(delay) < std::abs(*seen_.least_delay)) seen_.least_delay = delay;
  decoding_.link = batch.link;
  wire::decode({frames_.data(), batch.count}, decoding_, {packets_.data(), batch.count});
  for (std::size_t i = 0; i < batch.count; ++i) count(frames_[i], packets_[i]);
  source_->release(batch.token);
  return batch;
}

void Probe::count(const wire::Frame& frame, const wire::Packet& packet) {
  ++seen_.frames;
  seen_.longest = std::max(seen_.longest, frame.wire_length);
  seen_.pause_frames += packet.kind == wire::FrameKind::kPause;
  if (packet.kind != wire::FrameKind::kPacket) return;
  Observation::DirectionCounts& counts = seen_.by_direction[static_cast<std::size_t>(packet.direction)];
  ++counts.packets;
  counts.icrc_good += packet.icrc == wire::Icrc::kGood;
  counts.icrc_bad += packet.icrc == wire::Icrc::kBad;
  seen_.tagged += packet.has(wire::Packet::kHasVlan);
  if (!packet.has(wire::Packet::kCut)) return;
  ++seen_.cut;
  seen_.cut_without_length += frame.wire_length < packet.payload_offset + packet.payload_length + wire::kIcrcSize;
}

void Probe::service() {
  capture::SourceHealth health = source_->service();
  if (health.local) decoding_.local = *health.local;
  health.warnings.insert(health.warnings.begin(), seen_.health.warnings.begin(), seen_.health.warnings.end());
  seen_.health = std::move(health);
}

}  // namespace rocesniff::tool::doctor
