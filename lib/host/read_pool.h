#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "rocesniff/base/time.h"
#include "rocesniff/host/helper_thread.h"

namespace rocesniff::host {

// Runs a fixed list of reads, round after round, any of which may hang. One thread does them all, until a read is slow:
// that one keeps its thread, and a new thread goes on with the rest. Owned by one thread.
class ReadPool {
 public:
  struct Answer {
    std::vector<std::optional<std::uint64_t>> values;
    int error = 0;   // The errno.
    Nanos cost = 0;  // How long the kernel took.
    Nanos time = 0;  // When it came, on the steady clock.
  };
  struct Result {
    std::optional<Answer> answer;  // Absent if none has come since the last round.
    Nanos running_for = 0;         // If it has not returned.
  };
  using Read = std::function<Answer()>;  // It may outlive the pool, so it must own what it uses.

  static constexpr std::size_t kMostThreads = 8;

  explicit ReadPool(std::vector<Read> reads);
  ReadPool(const ReadPool&) = delete;
  ReadPool& operator=(const ReadPool&) = delete;
  ~ReadPool();

  // Starts the reads that are `wanted`, and gives a result for each of those.
  std::vector<Result> run_round(const std::vector<bool>& wanted);

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::list<HelperThread> threads_;
};

}  // namespace rocesniff::host
