#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/settings.h"

namespace rocesniff::analysis {

// One reason for a kind of finding, with its words. Each is a constant beside the rule that reports it, and is known by
// its address.
struct Cause {
  // What a finding is while its count is below the threshold.
  enum class Below : std::uint8_t { kHidden, kInfo };

  Kind kind;
  Severity severity;
  std::string_view noun;  // What the count counts.
  // Templates: wording.cpp lists the fields.
  std::string_view summary;
  std::string_view advice;
  double Thresholds::*threshold = nullptr;
  Below below = Below::kHidden;
  // If this says so, the finding is only `info`. `share` is of its packets that were affected.
  bool (*is_minor)(const Finding& finding, double share, const Thresholds& thresholds) = nullptr;
};

// Text in a buffer of its own, so that a rule allocates nothing. What does not fit is cut off.
class Note {
 public:
  Note() {}  // NOLINT(modernize-use-equals-default): most notes stay empty, so the buffer is not cleared.
  Note(std::string_view text) { add("{}", text); }

  template <typename... Arguments>
  Note& add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    const std::size_t room = text_.size() - size_;
    size_ += std::min(fmt::format_to_n(text_.data() + size_, room, format, std::forward<Arguments>(arguments)...).size,
                      room);
    return *this;
  }
  std::string_view text() const { return {text_.data(), size_}; }

 private:
  std::size_t size_ = 0;
  std::array<char, 320> text_;
};

// What a cause's words may quote.
struct Facts {
  std::uint32_t psn = 0;
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  Nanos duration = 0;
  Note note;
  std::optional<storage::Exchange> command;
};

// One piece of evidence for a finding. With a count of 0 it only adds to a finding that is there.
struct Evidence {
  const Cause* cause = nullptr;
  std::uint64_t count = 1;
  std::optional<Nanos> since;  // Both are the time of the current packet, unless given.
  std::optional<Nanos> until;
  std::array<std::uint64_t, 2> frames{};  // 0 is none.
  std::optional<Where> where;
  Nanos cost = 0;
  std::uint64_t affected = 0;  // Of `packets`, for a share or a rate.
  std::uint64_t packets = 0;
  bool slight = false;    // A finding with only such evidence stays at info.
  bool decisive = false;  // It gives the finding its cause, though it has no count.
  Facts facts;
};

// The traffic that evidence is about. With no addresses, it is the whole port's.
struct Subject {
  Endpoint from;
  Endpoint to;
  wire::Direction direction = wire::Direction::kUnknown;
  std::optional<ConnectionRef> connection;
};

}  // namespace rocesniff::analysis
