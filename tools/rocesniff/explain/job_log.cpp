#include "explain/job_log.h"

#include <algorithm>
#include <utility>

#include "explain/log_time.h"
#include "rocesniff/base/text.h"

namespace rocesniff::tool {
namespace {

// Above this it is a log, whose addresses mean nothing unless an error names them.
constexpr std::uint64_t kMostPastedLines = 5;
// UCX names the QP a line after the error, and other ranks' lines may come in between.
constexpr int kMostContinuationLines = 8;
constexpr std::size_t kLongestHostName = 253;

}  // namespace

Period Question::cause_period() const {
  // Retries last up to a few minutes, and PyTorch's watchdog waits for ten.
  const Nanos lookback = std::max(10 * kMinute, clues.timeout) + kMinute;
  constexpr Nanos kClockError = 5 * kSecond;
  return {written.from ? std::optional(*written.from - lookback) : std::nullopt,
          written.to ? std::optional(*written.to + kClockError) : std::nullopt};
}

void JobLog::add(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t end = bytes.find('\n');
    std::string_view piece = bytes.substr(0, end);
    // A progress bar rewrites its line without end, and an error may come after any amount of that.
    for (std::size_t cr = piece.find('\r'); cr != piece.npos && partial_.size() + piece.size() > kLongestLine / 2;
         cr = piece.find('\r')) {
      partial_ += piece.substr(0, std::min(cr, kLongestLine - partial_.size()));
      end_line();
      --line_number_;
      piece.remove_prefix(cr + 1);
    }
    partial_ += piece.substr(0, kLongestLine - partial_.size());
    if (end == bytes.npos) return;
    end_line();
    bytes.remove_prefix(end + 1);
  }
}

void JobLog::begin_file(std::string name) {
  end_line();
  file_ = std::move(name);
  line_number_ = 0;
  previous_time_.reset();
  awaits_next_time_ = false;
  lines_to_merge_ = 0;
}

void JobLog::end_line() {
  std::string line = plain_line(partial_);
  partial_.clear();
  ++line_number_;
  std::replace_if(
      line.begin(), line.end(), [](char c) { return c == '\r' || c == '\t'; }, ' ');
  line = trim(line);
  if (line.empty()) return;
  ++question_.lines;
  const std::string lower = lowercase(line);
  const std::optional<Nanos> time = find_log_time(line, now_);
  if (time) note_time(*time);
  if (question_.hosts.size() < kMostHosts && (lower.find("nccl") != lower.npos || lower.find("ucx") != lower.npos)) {
    const std::string_view host = writing_host(lower);
    if (!host.empty() && host.size() <= kLongestHostName) question_.hosts.emplace(host);
  }
  if (!seen_cancellation_ && line.find("*** ") != line.npos && line.find(" CANCELLED AT ") != line.npos &&
      line.find("NODE FAILURE") == line.npos) {
    seen_cancellation_ = true;
    const Clues& error = question_.clues;
    question_.cancelled = !error.about_rdma || error.failure->rank == Failure::Rank::kOftenHarmless;
  }

  const bool pasted = question_.lines <= kMostPastedLines;
  if (!pasted && lines_to_merge_ == 0 && !may_hold_failure(lower)) return;
  Clues clues = find_clues(line);
  lines_to_merge_ = std::max(lines_to_merge_ - 1, 0);
  if (clues.failure != nullptr) return consider(std::move(clues), line, time);
  if (pasted) other_clues_.merge(clues);
  if (lines_to_merge_ > 0 && continues_error(clues, time)) question_.clues.merge(clues);
}

void JobLog::note_time(Nanos time) {
  previous_time_ = time;
  question_.last_time = std::max(question_.last_time.value_or(time), time);
  // Logs that were joined end to end go back in time, and that bounds nothing.
  if (std::exchange(awaits_next_time_, false) && time >= question_.written.from.value_or(time)) {
    question_.written.to = time + kMinute;  // Buffered output arrives late.
  }
}

void JobLog::consider(Clues clues, const std::string& line, std::optional<Nanos> time) {
  if (const Failure* chosen = question_.clues.failure) {
    const bool earlier = time && question_.time && *time < *question_.time;
    const auto order =
        std::pair(clues.about_rdma, clues.failure->rank) <=> std::pair(question_.clues.about_rdma, chosen->rank);
    if (std::is_lt(order) || (std::is_eq(order) && !earlier)) return;
  }
  question_.clues = std::move(clues);
  question_.line = line;
  question_.line_number = line_number_;
  question_.file = file_;
  question_.time = time;
  question_.written = {previous_time_, time};
  awaits_next_time_ = !time;
  lines_to_merge_ = kMostContinuationLines + 1;
}

bool JobLog::continues_error(const Clues& clues, std::optional<Nanos> time) const {
  const Clues& error = question_.clues;
  if (!error.storage.empty() || !clues.storage.empty()) return error.storage == clues.storage && error.peers.empty();
  if (!clues.pids.empty()) {
    return clues.pids == error.pids && clues.host == error.host && error.qps.empty() && !clues.qps.empty();
  }
  // A terminal or a mail program has wrapped the line.
  return !time && line_number_ <= question_.line_number + 2 && error.peers.empty() &&
         (question_.lines <= kMostPastedLines || !clues.locals.empty() || !clues.qps.empty());
}

Question JobLog::finish() && {
  end_line();
  const Clues& error = question_.clues;
  const bool harmless =
      !error.about_rdma || (question_.cancelled && error.failure->rank == Failure::Rank::kOftenHarmless);
  if (harmless && question_.lines > kMostPastedLines) {
    return {.lines = question_.lines,
            .hosts = std::move(question_.hosts),
            .last_time = question_.last_time,
            .cancelled = question_.cancelled};
  }
  if (question_.clues.failure == nullptr && question_.lines <= kMostPastedLines) {
    question_.clues = std::move(other_clues_);
    question_.clues.local_qp.reset();  // A user may have typed either end's.
    question_.time = question_.last_time;
    question_.written = {question_.time, question_.time};
  }
  return std::move(question_);
}

}  // namespace rocesniff::tool
