#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "explain/clues.h"

namespace rocesniff::tool {

// When something happened, as far as is known. An end that is not known is absent.
struct Period {
  std::optional<Nanos> from;
  std::optional<Nanos> to;

  bool overlaps(Nanos first, Nanos last) const { return last >= from.value_or(last) && first <= to.value_or(first); }
};

// What a line, or a whole job's log, gives to go on.
struct Question {
  Clues clues;
  std::string line;               // The one that `clues` are from.
  std::uint64_t line_number = 0;  // From 1, within its file.
  std::string file;
  std::uint64_t lines = 0;  // Read in all.
  std::optional<Nanos> time;
  Period written;  // `time`, or for a line with none, the times of the lines around it.

  std::set<std::string> hosts;  // That wrote NCCL's or UCX's lines.
  std::optional<Nanos> last_time;
  bool cancelled = false;  // Slurm ended the job before any RDMA error.

  // When the cause of the error may lie.
  Period cause_period() const;
};

// Finds the earliest error in logs of any length. It keeps a few lines and up to kMostHosts names.
class JobLog {
 public:
  static constexpr std::size_t kLongestLine = 64 << 10;  // The rest of a line is not read.
  static constexpr std::size_t kMostHosts = 16'384;

  explicit JobLog(Nanos now) : now_(now) {}

  // The next bytes of the current file, cut anywhere.
  void add(std::string_view bytes);
  void begin_file(std::string name);
  Question finish() &&;

 private:
  void end_line();
  void note_time(Nanos time);
  void consider(Clues clues, const std::string& line, std::optional<Nanos> time);
  bool continues_error(const Clues& clues, std::optional<Nanos> time) const;

  const Nanos now_;
  Question question_;
  Clues other_clues_;  // Of a short text with no error in it, such as an address and a QP.
  std::string file_;
  std::string partial_;
  std::uint64_t line_number_ = 0;
  std::optional<Nanos> previous_time_;  // In this file.
  bool awaits_next_time_ = false;
  int lines_to_merge_ = 0;
  bool seen_cancellation_ = false;
};

}  // namespace rocesniff::tool
