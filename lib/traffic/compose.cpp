#include "rocesniff/traffic/compose.h"

#include <algorithm>
#include <utility>

namespace rocesniff::traffic {
namespace {

std::span<Slot> at_most(std::span<Slot> slots, std::uint64_t count) {
  return slots.first(std::min<std::uint64_t>(slots.size(), count));
}

class Wrapper : public Stream {
 public:
  explicit Wrapper(StreamPtr frames) : frames_(std::move(frames)) {}
  Tally tally() const override { return frames_->tally(); }

 protected:
  bool ended() const { return frames_->next_time() == kNever; }

  StreamPtr frames_;
};

class Paced : public Wrapper {
 public:
  Paced(StreamPtr frames, const Pace& pace)
      : Wrapper(std::move(frames)),
        spacing_(kSecond / pace.rate),
        burst_(pace.burst == 0 ? kUnlimited : pace.burst),
        period_(pace.burst == 0 ? kNever : offset(pace.burst) + pace.burst_gap + 1) {}

  Nanos next_time() const override { return ended() ? kNever : burst_start_ + offset(position_); }

  std::size_t fill(std::span<Slot> slots, Nanos until) override {
    std::size_t filled = 0;
    while (filled < slots.size()) {
      const std::span<Slot> part = at_most(slots.subspan(filled), due_in_burst(until));
      const std::size_t count = frames_->fill(part, kNever);
      if (count == 0) break;
      for (std::size_t i = 0; i < count; ++i) part[i].time = burst_start_ + offset(position_ + i);
      advance(count);
      filled += count;
    }
    return filled;
  }

  std::uint64_t skip(std::uint64_t most, Nanos until) override {
    std::uint64_t skipped = 0;
    while (const std::uint64_t count = frames_->skip(std::min(most - skipped, due_in_burst(until)), kNever)) {
      advance(count);
      skipped += count;
    }
    return skipped;
  }

 private:
  Nanos offset(std::uint64_t position) const {
    return static_cast<Nanos>(static_cast<double>(static_cast<std::int64_t>(position)) * spacing_);
  }

  std::uint64_t due_in_burst(Nanos until) const {
    if (until == kNever) return burst_ - position_;
    if (until < burst_start_ + offset(position_)) return 0;
    const auto due = static_cast<std::uint64_t>(static_cast<double>(until - burst_start_) / spacing_) + 1;
    return std::clamp(due, position_ + 1, burst_) - position_;
  }

  void advance(std::uint64_t count) {
    position_ += count;
    if (position_ < burst_) return;
    position_ = 0;
    burst_start_ += period_;
  }

  double spacing_;
  std::uint64_t burst_;
  Nanos period_;
  Nanos burst_start_ = 0;
  std::uint64_t position_ = 0;
};

class OnDemand : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Nanos next_time() const override { return ended() ? kNever : latest_; }

  std::size_t fill(std::span<Slot> slots, Nanos until) override {
    const std::size_t count = frames_->fill(slots, kNever);
    if (count == 0) return 0;
    const Nanos end = until == kNever ? latest_ : std::max(until, latest_);
    const Nanos spacing = std::min(kWidestSpacing, (end - latest_) / static_cast<Nanos>(count));
    Nanos time = end - spacing * static_cast<Nanos>(count);
    for (Slot& slot : slots.first(count)) slot.time = time += spacing;
    latest_ = end;
    return count;
  }

 private:
  static constexpr Nanos kWidestSpacing = 100;

  Nanos latest_ = 0;
};

class Limited : public Wrapper {
 public:
  Limited(StreamPtr frames, std::uint64_t count) : Wrapper(std::move(frames)), left_(count) {}

  Nanos next_time() const override { return left_ == 0 ? kNever : frames_->next_time(); }
  std::size_t fill(std::span<Slot> slots, Nanos until) override {
    return spend(frames_->fill(at_most(slots, left_), until));
  }
  std::uint64_t skip(std::uint64_t most, Nanos until) override {
    return spend(frames_->skip(std::min(most, left_), until));
  }

 private:
  std::uint64_t spend(std::uint64_t count) {
    left_ -= count;
    return count;
  }

  std::uint64_t left_;
};

class Merged : public Stream {
 public:
  Merged(StreamPtr first, StreamPtr second) : first_(std::move(first)), second_(std::move(second)) {}

  Nanos next_time() const override { return std::min(first_->next_time(), second_->next_time()); }
  Tally tally() const override { return first_->tally() + second_->tally(); }

  std::size_t fill(std::span<Slot> slots, Nanos until) override {
    return in_turns(slots.size(), until,
                    [slots](Stream& turn, std::size_t done, Nanos end) { return turn.fill(slots.subspan(done), end); });
  }
  std::uint64_t skip(std::uint64_t most, Nanos until) override {
    return in_turns(most, until,
                    [most](Stream& turn, std::uint64_t done, Nanos end) { return turn.skip(most - done, end); });
  }

 private:
  // The earlier stream goes on until the other is due. The second wins a tie, so the first may be one on demand.
  template <typename Take>
  std::uint64_t in_turns(std::uint64_t most, Nanos until, Take take) {
    std::uint64_t done = 0;
    while (done < most) {
      const Nanos first = first_->next_time();
      const Nanos second = second_->next_time();
      const std::uint64_t count =
          first < second ? take(*first_, done, std::min(until, second)) : take(*second_, done, std::min(until, first));
      if (count == 0) break;
      done += count;
    }
    return done;
  }

  StreamPtr first_;
  StreamPtr second_;
};

class Padded : public Wrapper {
 public:
  Padded(StreamPtr frames, StreamPtr filler, std::uint64_t per_gap)
      : Wrapper(std::move(frames)), filler_(std::move(filler)), per_gap_(per_gap), position_(per_gap) {}

  Nanos next_time() const override {
    if (ended()) return kNever;
    return position_ == per_gap_ ? frames_->next_time() : filler_time(position_);
  }
  Tally tally() const override { return frames_->tally() + filler_->tally(); }

  std::size_t fill(std::span<Slot> slots, Nanos until) override {
    std::size_t filled = 0;
    while (filled < slots.size() && !ended() && next_time() <= until) {
      filled += position_ == per_gap_ ? begin_gap(slots[filled]) : fill_gap(slots.subspan(filled), until);
    }
    return filled;
  }

  std::uint64_t skip(std::uint64_t most, Nanos until) override {
    std::uint64_t skipped = 0;
    while (skipped < most && !ended() && next_time() <= until) {
      std::uint64_t count = std::min(most - skipped, per_gap_ - position_);
      while (count > 1 && filler_time(position_ + count - 1) > until) count /= 2;
      position_ += count;
      skipped += count > 0 ? filler_->skip(count, kNever) : Stream::skip(1, until);
    }
    return skipped;
  }

 private:
  Nanos filler_time(std::uint64_t position) const {
    return gap_start_ + static_cast<Nanos>(static_cast<double>(position + 1) * spacing_);
  }

  std::size_t begin_gap(Slot& slot) {
    frames_->fill({&slot, 1}, kNever);
    gap_start_ = slot.time;
    if (!ended()) spacing_ = static_cast<double>(frames_->next_time() - gap_start_) / static_cast<double>(per_gap_ + 1);
    position_ = 0;
    return 1;
  }

  std::size_t fill_gap(std::span<Slot> slots, Nanos until) {
    slots = at_most(slots, per_gap_ - position_);
    while (filler_time(position_ + slots.size() - 1) > until) slots = slots.first(slots.size() - 1);
    filler_->fill(slots, kNever);
    for (Slot& slot : slots) slot.time = filler_time(position_++);
    return slots.size();
  }

  StreamPtr filler_;
  std::uint64_t per_gap_;
  std::uint64_t position_;
  Nanos gap_start_ = 0;
  double spacing_ = 0;
};

}  // namespace

StreamPtr paced(StreamPtr frames, const Pace& pace) { return std::make_unique<Paced>(std::move(frames), pace); }

StreamPtr on_demand(StreamPtr frames) { return std::make_unique<OnDemand>(std::move(frames)); }

StreamPtr limited(StreamPtr frames, std::uint64_t count) {
  if (count == kUnlimited) return frames;
  return std::make_unique<Limited>(std::move(frames), count);
}

StreamPtr merged(StreamPtr first, StreamPtr second) {
  return std::make_unique<Merged>(std::move(first), std::move(second));
}

StreamPtr padded(StreamPtr frames, StreamPtr filler, std::uint64_t per_gap) {
  return std::make_unique<Padded>(std::move(frames), std::move(filler), per_gap);
}

}  // namespace rocesniff::traffic
