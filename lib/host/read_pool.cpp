#include "rocesniff/host/read_pool.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace rocesniff::host {
namespace {

constexpr Nanos kSlowRead = 200 * kMillisecond;
constexpr Nanos kLongestRound = 500 * kMillisecond;

struct PooledRead {
  ReadPool::Read read;
  std::optional<ReadPool::Answer> answer;
  bool due = false;
  bool running = false;
  bool slow = false;
  Nanos started = 0;
};

}  // namespace

struct ReadPool::Shared {
  std::mutex mutex;
  std::condition_variable work_came;
  std::condition_variable work_done;
  std::vector<PooledRead> reads;
  std::size_t free_threads = 0;  // Those that are not in a slow read.
  bool stopping = false;

  // Slow reads go last.
  PooledRead* next_due() {
    for (const bool slow : {false, true}) {
      const auto found = std::ranges::find_if(reads, [slow](auto& read) { return read.due && read.slow == slow; });
      if (found != reads.end()) return &*found;
    }
    return nullptr;
  }

  bool quick_reads_done() const {
    return std::ranges::none_of(reads, [](auto& read) { return !read.slow && (read.due || read.running); });
  }

  void mark_slow_reads(Nanos now) {
    for (PooledRead& read : reads) {
      if (!read.running || read.slow || now - read.started < kSlowRead) continue;
      read.slow = true;
      --free_threads;
    }
  }

  void work() {
    std::unique_lock lock(mutex);
    while (!stopping) {
      if (PooledRead* read = next_due()) {
        perform(*read, lock);
      } else if (free_threads > 1) {
        break;
      } else {
        work_came.wait(lock);
      }
    }
    --free_threads;
  }

  void perform(PooledRead& read, std::unique_lock<std::mutex>& lock) {
    read.due = false;
    read.running = true;
    read.started = steady_now();
    if (read.slow) --free_threads;
    lock.unlock();
    Answer answer = read.read();
    answer.time = steady_now();
    lock.lock();
    if (read.slow) ++free_threads;
    read.answer = std::move(answer);
    read.running = false;
    read.slow = steady_now() - read.started >= kSlowRead;
    if (quick_reads_done()) work_done.notify_one();
  }
};

ReadPool::ReadPool(std::vector<Read> reads) : shared_(std::make_shared<Shared>()) {
  for (Read& read : reads) shared_->reads.push_back({.read = std::move(read)});
}

ReadPool::~ReadPool() {
  const std::lock_guard lock(shared_->mutex);
  shared_->stopping = true;
  shared_->work_came.notify_all();
  if (std::ranges::any_of(shared_->reads, [](auto& read) { return read.running && read.slow; })) {
    for (HelperThread& thread : threads_) thread.abandon();
  }
}

std::vector<ReadPool::Result> ReadPool::run_round(const std::vector<bool>& wanted) {
  threads_.remove_if([](const HelperThread& thread) { return thread.ended(); });
  std::unique_lock lock(shared_->mutex);
  std::vector<PooledRead>& reads = shared_->reads;
  for (std::size_t i = 0; i < reads.size(); ++i) reads[i].due |= wanted[i] && !reads[i].running;
  shared_->work_came.notify_one();

  const Nanos deadline = steady_now() + kLongestRound;
  do {
    shared_->mark_slow_reads(steady_now());
    if (shared_->free_threads == 0 && shared_->next_due() != nullptr) {
      if (threads_.size() == kMostThreads) break;
      threads_.emplace_back("counter-read", [shared = shared_] { shared->work(); });
      ++shared_->free_threads;
    }
  } while (!shared_->work_done.wait_for(lock, std::chrono::nanoseconds(kSlowRead / 4), [this] {
    return shared_->quick_reads_done();
  }) && steady_now() < deadline);

  std::vector<Result> results(reads.size());
  for (std::size_t i = 0; i < reads.size(); ++i) {
    if (wanted[i])
      results[i] = {std::exchange(reads[i].answer, {}), reads[i].running ? steady_now() - reads[i].started : 0};
  }
  return results;
}

}  // namespace rocesniff::host
