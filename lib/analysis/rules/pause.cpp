// PFC frames in the capture itself, as a mirror or a tap shows them. A card keeps them from its own sniffer.

#include "rocesniff/analysis/findings/rule.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kPauseSummary =
    "PFC pauses {note} on this link: XOFF frames stopped it for {duration} ({count}).";
constexpr std::string_view kPauseAdvice =
    "The frames' source MAC address is the end that cannot take more. If it is a switch, follow the pauses to the port "
    "that starts them. If it is a host, check its PCIe link and its receiving application.";
constexpr Cause kOftenPaused{Kind::kPfcStall, Severity::kWarning, "pause frame", kPauseSummary, kPauseAdvice};
constexpr Cause kMostlyPaused{Kind::kPfcStall, Severity::kError, "pause frame", kPauseSummary, kPauseAdvice};

// A quantum is 512 bit times. The link's speed is not in the capture, and RoCE links are seldom slower than 25 Gb/s.
constexpr double kLongestQuantum = 512 / 25.0;
// The same rule as for the port's counters: a share of one second.
constexpr Nanos kPauseWindow = kSecond;

class PauseRule final : public Rule {
 public:
  using Rule::Rule;

  void on_pause(const PauseFrame& pause) override {
    const unsigned index = pause.priority.value_or(kWholeLink);
    Priority& priority = priorities_[index];
    // A sender that means to keep the pause repeats it before it runs out. One that has run out may have been short.
    const Nanos since_last = elapsed(priority.frames.last_time, now());
    if (since_last <= priority.asked) priority.paused += since_last;
    if (priority.frames.count > 0 && elapsed(priority.frames.first_time, now()) >= kPauseWindow) judge(index);
    priority.frames.add({.now = now(), .frame = frame()});
    priority.asked = static_cast<Nanos>(pause.quanta * kLongestQuantum);
  }

  void on_tick(bool finishing) override {
    for (unsigned index = 0; index < priorities_.size(); ++index) {
      const Occurrences& frames = priorities_[index].frames;
      if (frames.count > 0 && (finishing || elapsed(frames.last_time, now()) >= kPauseWindow)) judge(index);
    }
  }

 private:
  static constexpr unsigned kWholeLink = 8;

  struct Priority {
    Occurrences frames;
    Nanos asked = 0;
    Nanos paused = 0;
    Nanos paused_in_all = 0;
    std::uint64_t finding = 0;
  };

  void judge(unsigned index) {
    Priority& priority = priorities_[index];
    const Occurrences frames = std::exchange(priority.frames, {});
    const Nanos paused = std::exchange(priority.paused, 0);
    const bool goes_on = priority.finding != 0 && priority.finding == findings().serial_of(Kind::kPfcStall, {});
    const double share = to_seconds(paused) /
                         to_seconds(std::max(elapsed(frames.first_time, frames.last_time), goes_on ? 1 : kPauseWindow));
    if (share < thresholds().pause_share) return;
    priority.paused_in_all = paused + (goes_on ? priority.paused_in_all : 0);
    Evidence evidence{
        .cause = priority.paused_in_all >= kPauseWindow / 2 && share >= 0.5 ? &kMostlyPaused : &kOftenPaused,
        .count = frames.count,
        .since = frames.first_time,
        .until = frames.last_time,
        .frames = {frames.first_frame, frames.last_frame},
        .cost = paused,
        .facts = {.duration = priority.paused_in_all}};
    index == kWholeLink ? evidence.facts.note.add("all traffic") : evidence.facts.note.add("priority {}", index);
    findings().report(Subject{}, evidence);
    priority.finding = findings().serial_of(Kind::kPfcStall, {});
  }

  std::array<Priority, kWholeLink + 1> priorities_;
};

}  // namespace

ROCESNIFF_RULE(pause, PauseRule)

}  // namespace rocesniff::analysis
