#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "rocesniff/host/helper_thread.h"

namespace rocesniff::host {

// Runs a fixed list of reads, round after round, any of which may hang. One thread does them all, until a read is slow:
// that one keeps its thread, and a new thread goes on with the rest. Owned by one thread.
class ReadPool {
 public:
  using Values = std::vector<std::optional<std::uint64_t>>;
  using Read = std::function<Values()>;  // It may outlive the pool, so it must own what it uses.

  static constexpr std::size_t kMostThreads = 8;

  explicit ReadPool(std::vector<Read> reads);
  ReadPool(const ReadPool&) = delete;
  ReadPool& operator=(const ReadPool&) = delete;
  ~ReadPool();

  // For each read, what it has given since the last round; empty if it has not finished.
  std::vector<Values> run_round();

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::list<HelperThread> threads_;
};

}  // namespace rocesniff::host
