#include "rocesniff/serve/job_queue.h"

#include <algorithm>
#include <utility>

#include "rocesniff/base/cpu_time.h"
#include "rocesniff/base/system.h"

namespace rocesniff::serve {
namespace {

constexpr std::size_t kMostWaitingJobs = 32;
constexpr std::chrono::steady_clock::duration kLongestRest = std::chrono::milliseconds{200};

}  // namespace

JobQueue::~JobQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

bool JobQueue::add(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  if (jobs_.size() == kMostWaitingJobs) return false;
  if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
  jobs_.push_back(std::move(job));
  wake_.notify_one();
  return true;
}

void JobQueue::run() {
  name_this_thread("client-jobs");
  const ClientThread not_charged_to_capture;
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    const auto start = std::chrono::steady_clock::now();
    std::exchange(job, nullptr)();
    const auto took = std::chrono::steady_clock::now() - start;
    lock.lock();
    wake_.wait_for(lock, std::min(took, kLongestRest), [this] { return stopping_; });
  }
}

}  // namespace rocesniff::serve
