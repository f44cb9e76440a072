#include "rocesniff/pipeline/path/analysis_stage.h"

namespace rocesniff::pipeline {

AnalysisStage::AnalysisStage(BatchRings& rings, Parts parts)
    : rings_(rings),
      limit_(parts.limit),
      news_(parts.news),
      tracker_(std::move(parts.tracker)),
      journal_(parts.journal),
      screen_(parts.screen_tx_icrc),
      live_(parts.live) {}

bool AnalysisStage::try_step(Nanos now) {
  if (claimed_.exchange(true, std::memory_order_acquire)) return false;
  const bool worked = step(now);
  claimed_.store(false, std::memory_order_release);
  return worked;
}

bool AnalysisStage::step(Nanos now) {
  const bool has_room = journal_.has_room();
  if (has_room == waits_for_disk()) waits_for_disk_.store(!has_room, std::memory_order_relaxed);
  Batch* batch = has_room ? rings_.collect() : nullptr;
  if (batch != nullptr) {
    analyse(*batch);
    rings_.give_back(batch);
    pass_on_findings();
  }
  const bool ran_job = jobs_.consume_one([this](const Job& job) { job(*this); });
  if (now - published_at_ >= kPublishInterval) {
    // A closed port has no clock, yet its findings must still end.
    if (live_ && source_ended_) source_time_ += now - published_at_;
    published_at_ = now;
    tracker_.tick(source_time_);
    journal_.tick(source_time_ + system_offset_);
    pass_on_findings();
    publish();
  }
  return batch != nullptr || ran_job;
}

void AnalysisStage::analyse(Batch& batch) {
  if (limit_.reached()) return;
  const capture::Poll& poll = batch.poll;
  source_ended_ = poll.ended;
  if (batch.restart_before) tracker_.restart();
  if (poll.blind_before) tracker_.blind();
  capture_gaps_ += poll.blind_before ? 1 : 0;
  if (batch.restart_before || poll.blind_before) journal_.note_gap(batch.restart_before);
  if (batch.options && batch.options != decoding_) {
    without_icrc_ = *(decoding_ = batch.options);
    without_icrc_.check_icrc = false;
    journal_.set_local(decoding_->local.identity());
  }
  evidence_only_ = batch.evidence_only && !poll.ended;
  if (poll.system_offset != system_offset_) tracker_.set_system_offset(system_offset_ = poll.system_offset);
  if (poll.count == 0) {
    source_time_ = poll.now;
    return;
  }

  const Nanos first_time = batch.frames.front().time;
  // Not the source's own time: with a backlog, that is ahead of frames still to come.
  source_time_ = batch.frames[poll.count - 1].time;
  const std::size_t count = track(batch);
  const std::span<const wire::Frame> frames(batch.frames.data(), count);
  const std::span<const wire::Packet> packets(batch.packets.data(), count);
  if (batch.evidence_only)
    journal_.note_shed(poll.count - count, first_time + system_offset_, source_time_ + system_offset_);
  journal_.append(poll.link, frames, packets, std::span(tags_).first(count), system_offset_);
  if (poll.link == wire::Link::kInfiniBand) {
    for (std::size_t i = 0; i < count; ++i) addresses_.learn(frames[i], packets[i]);
  }
  if (!limit_.reached()) return;
  if (count > 0) source_time_ = frames.back().time;
  news_.ring();
}

std::size_t AnalysisStage::track(Batch& batch) {
  std::span<wire::Frame> frames(batch.frames.data(), batch.poll.count);
  // Prediction gains nothing on whole frames, whose ICRCs are checked.
  const bool predictable = wire::seem_sliced(frames) && batch.poll.link == wire::Link::kEthernet && !limit_.limited() &&
                           screen_.decided() && tracker_.predicts_quickly();
  tracker_.prefetch_meanwhile(batch.poll.upcoming);
  if (batch.evidence_only) {
    const auto decode = [this](std::span<const wire::Frame> some, std::span<wire::Packet> packets) {
      wire::decode(some, without_icrc_, packets);
    };
    return tracker_.keep_evidence(frames, decode, batch.packets, tags_);
  }
  if (predictable && !batch.decoded) {
    const auto decode = [this](std::span<const wire::Frame> some, std::span<wire::Packet> packets) {
      wire::decode(some, *decoding_, packets);
      screen_.screen(packets);
    };
    tracker_.predict(frames, decode, batch.packets, tags_);
    return frames.size();
  }
  batch.decode();
  frames = frames.first(limit_.admit(std::span(batch.packets).first(frames.size())));
  const std::span<wire::Packet> packets(batch.packets.data(), frames.size());
  screen_.screen(packets);
  tracker_.consume(frames, packets, std::span(tags_).first(frames.size()));
  return frames.size();
}

std::size_t AnalysisStage::pass_on_findings() {
  if (journal_.enabled()) {
    tracker_.take_quiet(quiet_);
    if (!quiet_.empty()) journal_.note_quiet(quiet_);
    quiet_.clear();
  }
  constexpr std::size_t kMostAtOnce = 32;
  new_findings_.clear();
  tracker_.take_findings(new_findings_, std::min(kMostAtOnce, findings_.write_available()));
  for (const analysis::Finding& finding : new_findings_) findings_.push({finding, journal_.record(finding)});
  if (!new_findings_.empty()) news_.ring();
  return new_findings_.size();
}

bool AnalysisStage::flush() {
  do {
    if (findings_.write_available() == 0) return false;
  } while (pass_on_findings() > 0);
  journal_.flush();
  publish();
  return true;
}

void AnalysisStage::publish() {
  PortView& view = views_.draft();
  tracker_.snapshot(view.traffic);
  view.writes = journal_.counts();
  view.evidence_only = evidence_only_;
  view.tx_icrc_unchecked = screen_.copies_cannot_be_checked();
  if (addresses_.version() != (published_addresses_ ? published_addresses_->version() : 0)) {
    published_addresses_ = std::make_shared<const wire::AddressBook>(addresses_);
  }
  view.addresses = published_addresses_;
  views_.publish();
}

}  // namespace rocesniff::pipeline
