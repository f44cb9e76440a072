#include <algorithm>
#include <deque>
#include <filesystem>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/base/log.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/capture/file/survey.h"
#include "rocesniff/report/report.h"

namespace rocesniff::report {
namespace {

constexpr int kBatchesBetweenTrials = 32;
constexpr Nanos kTickInterval = 100 * kMillisecond;
constexpr std::size_t kMostWarningsKept = 20;
// A pipe cannot be read again for the plots, so its newest packets are kept for them.
constexpr std::size_t kMostMarksKept = 1'000'000;

template <typename Visit>
void for_each_mark(const capture::FileBatch& batch, const Visit& visit) {
  for (std::size_t i = 0; i < batch.packets.size(); ++i) {
    if (const std::optional<PsnMark> mark = PsnMark::of(batch.frames[i], batch.packets[i], batch.first_number + i))
      visit(*mark);
  }
}

// Those that findings name, then any other that suffered.
std::vector<std::size_t> connections_to_plot(const Report& report) {
  std::vector<std::size_t> places;
  const auto add = [&places](std::size_t place) {
    if (places.size() < PsnPlotter::kMostConnections && std::count(places.begin(), places.end(), place) == 0) {
      places.push_back(place);
    }
  };
  for (const analysis::Finding& finding : report.findings) {
    if (finding.severity == analysis::Severity::kInfo) continue;
    if (const std::optional<std::size_t> place = report.connection_of(finding)) add(*place);
  }
  for (std::size_t place = 0; place < report.connections.size(); ++place) {
    if (report.connections[place].trouble() > 0) add(place);
  }
  return places;
}

class Analysis {
 public:
  Analysis(const std::vector<std::string>& paths, const Options& options)
      : options_(options),
        keep_marks_(options.plots && std::any_of(paths.begin(), paths.end(), capture::is_pipe)),
        report_{.inputs = paths},
        tracker_(options.settings, std::make_shared<analysis::Budget>(options.max_flows, 0),
                 analysis::Tracker::Keep::kEnded) {}

  Report run() && {
    // Several files may see one flow from different ends, and plots need every packet.
    const bool may_predict =
        !options_.plots && report_.inputs.size() == 1 && !std::filesystem::is_directory(report_.inputs[0]);
    capture::Merge merge(report_.inputs, {.warn = [this](const std::string& message) { warn(message); },
                                          .listed = options_.listed,
                                          .decode = capture::Decoding(options_.decode, may_predict)});
    while (std::optional<capture::FileBatch> batch = merge.next()) {
      if (merge.file_count() > 1) report_.frame_index.add(*batch);
      track(*batch);
      observe(*batch);
    }
    tracker_.finish();
    report_.totals = tracker_.totals();
    report_.findings = tracker_.findings();
    report_.connections = tracker_.connections();
    report_.connections_left_out = tracker_.connections_left_out();
    report_.damaged = merge.damaged();
    report_.missed = merge.missed();
    if (report_.totals.packets == 0) report_.no_rdma = survey_.explain();
    if (options_.plots) plot();
    return std::move(report_);
  }

 private:
  void warn(const std::string& message) {
    log::warn("{}", message);
    if (report_.warnings.size() < kMostWarningsKept) report_.warnings.push_back(message);
  }

  void track(capture::FileBatch& batch) {
    if (batch.file->thinned != in_thinned_) {
      in_thinned_ = batch.file->thinned;
      report_.thinned = true;
      tracker_.set_thinned(in_thinned_);
      tracker_.blind();
    }
    if (batch.blind_before) tracker_.blind();
    if (batch.packets.empty()) {
      decode_or_predict(batch);
    } else {
      tracker_.consume(batch.frames, batch.packets);
    }
    if (const Nanos now = batch.frames.back().time; now - last_tick_ >= kTickInterval) {
      tracker_.tick(now);
      last_tick_ = now;
    }
  }

  // Predicted frames get no packets, so this does for them what observe() would.
  void decode_or_predict(capture::FileBatch& batch) {
    if (!decoding_) {
      decoding_ = options_.decode;
      decoding_->link = batch.link;
      if (decoding_->local.identity() == wire::LocalIdentity{}) decoding_->local = batch.file->notes.local;
    }
    if (rdma_seen_ && tracker_.predicts_quickly() && --batches_to_decode_ < 0) {
      const auto decode = [this](std::span<const wire::Frame> frames, std::span<wire::Packet> packets) {
        wire::decode(frames, *decoding_, packets);
        for (std::size_t i = 0; i < frames.size(); ++i) report_.addresses.learn(frames[i], packets[i]);
      };
      tracker_.predict(batch.frames, decode, packets_, tags_);
      // It pays only where most packets lie in runs, as those of short messages and congested flows do not.
      const auto in_runs =
          std::ranges::count(std::span(tags_).first(batch.frames.size()), true, &analysis::Tag::undecoded);
      batches_to_decode_ = 2 * in_runs < std::ssize(batch.frames) ? kBatchesBetweenTrials : 0;
      return;
    }
    wire::decode(batch.frames, *decoding_, packets_);
    batch.packets = std::span(packets_).first(batch.frames.size());
    tracker_.consume(batch.frames, batch.packets);
  }

  void observe(const capture::FileBatch& batch) {
    for (std::size_t i = 0; i < batch.packets.size(); ++i) {
      if (batch.packets[i].kind != wire::FrameKind::kPacket) continue;
      rdma_seen_ = true;
      report_.addresses.learn(batch.frames[i], batch.packets[i]);
    }
    if (!rdma_seen_) survey_.add(batch.frames, batch.link);
    if (options_.plots) report_.timeline.add(batch.frames, batch.packets);
    if (!keep_marks_) return;
    for_each_mark(batch, [this](const PsnMark& mark) {
      if (marks_.size() == kMostMarksKept) marks_.pop_front();
      marks_.push_back(mark);
    });
  }

  // Which connections are troubled is known only at the end.
  void plot() {
    const std::vector<std::size_t> places = connections_to_plot(report_);
    if (places.empty()) return;
    PsnPlotter plotter(report_.connections, places);
    if (keep_marks_) {
      for (const PsnMark& mark : marks_) plotter.add(mark);
      if (marks_.size() == kMostMarksKept)
        warn("the PSN plots show only the last million packets, since a pipe cannot be read twice");
    } else {
      const wire::DecodeOptions quick{.udp_port = options_.decode.udp_port, .check_icrc = false};
      capture::Merge again(report_.inputs, {.warn = [](const std::string&) {}, .listed = true, .decode = quick});
      while (const std::optional<capture::FileBatch> batch = again.next())
        for_each_mark(*batch, [&plotter](const PsnMark& mark) { plotter.add(mark); });
    }
    report_.psn_plots = plotter.plots();
  }

  const Options& options_;
  const bool keep_marks_;
  Report report_;
  analysis::Tracker tracker_;
  capture::Survey survey_;
  std::optional<wire::DecodeOptions> decoding_;
  std::vector<wire::Packet> packets_{capture::kBatchFrames};
  std::vector<analysis::Tag> tags_{capture::kBatchFrames};
  std::deque<PsnMark> marks_;
  Nanos last_tick_ = 0;
  int batches_to_decode_ = 0;
  bool in_thinned_ = false;
  bool rdma_seen_ = false;
};

}  // namespace

std::optional<std::size_t> Report::connection_of(const analysis::Finding& finding) const {
  if (finding.connections.empty()) return std::nullopt;
  const analysis::ConnectionRef& first = finding.connections.front();
  const auto found =
      std::find_if(connections.begin(), connections.end(), [&first](const auto& c) { return c.id == first.id; });
  if (found == connections.end()) return std::nullopt;
  return found - connections.begin();
}

analysis::Verdict Report::verdict() const {
  using Reason = analysis::Verdict::Reason;
  analysis::Verdict verdict = analysis::Verdict::of(totals, missed);
  if (!findings.empty()) verdict.add(findings.front().severity);
  if (thinned) verdict.add(Reason::kThinned, std::nullopt);
  if (damaged && totals.packets > 0) verdict.add(Reason::kDamaged, std::nullopt);
  return verdict;
}

Report analyse(const std::vector<std::string>& paths, const Options& options) { return Analysis(paths, options).run(); }

}  // namespace rocesniff::report
