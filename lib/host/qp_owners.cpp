#include "rocesniff/host/qp_owners.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/base/log.h"
#include "rocesniff/host/helper_thread.h"

namespace rocesniff::host {
namespace {

constexpr Nanos kRoutineRest = 10 * kSecond;
constexpr Nanos kShortestRest = 50 * kMillisecond;
constexpr Nanos kLongestRest = 5 * kMinute;
// Looks are paid for from an allowance that grows by one part in this many of the time that passes. What is saved
// while nothing happens lets a job's first moments have several looks in a row.
constexpr Nanos kRestPerCost = 50;
constexpr Nanos kMostSavedRest = 10 * kSecond;

class OwnerWatch {
 public:
  void run() {
    std::unique_lock lock(mutex_);
    Nanos paid_up_at = 0;
    while (!stopping_) {
      hurried_ = false;
      const std::vector<std::string> devices = devices_;
      lock.unlock();
      const Nanos start = steady_now();
      if (!devices.empty()) look(devices);
      const Nanos end = steady_now();
      paid_up_at = std::max(paid_up_at, start - kMostSavedRest) + (end - start) * kRestPerCost;
      paid_up_at = std::min(paid_up_at, end + kLongestRest);
      lock.lock();
      wake_.wait_for(lock, std::chrono::nanoseconds(std::max(paid_up_at - end, kShortestRest)),
                     [this] { return stopping_; });
      wake_.wait_for(lock, std::chrono::nanoseconds(kRoutineRest), [this] { return stopping_ || hurried_; });
    }
  }

  void watch(const std::string& device) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(devices_, device) != devices_.end()) return;
    devices_.push_back(device);
    hurried_ = true;
    wake_.notify_one();
  }

  void hurry() {
    const std::lock_guard lock(mutex_);
    hurried_ = true;
    wake_.notify_one();
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    wake_.notify_one();
  }

  std::shared_ptr<const OwnerTable> table() const {
    const std::lock_guard lock(mutex_);
    return table_;
  }

 private:
  void look(const std::vector<std::string>& devices) {
    const std::shared_ptr<const OwnerTable> before = table();
    try {
      std::vector<OwnedQp> alive = list_qps(devices);
      auto next = std::make_shared<const OwnerTable>(*before, std::move(alive), system_now());
      const std::lock_guard lock(mutex_);
      if (!stopping_ && next->left_out() > 0 && before->left_out() == 0)
        log::warn("{} QPs will lack process names: {} is the most", next->left_out(), OwnerTable::kMostAlive);
      table_ = std::move(next);
    } catch (const Error& error) {
      const std::lock_guard lock(mutex_);  // After stop() the log may be gone.
      if (!stopping_ && !std::exchange(warned_, true)) {
        log::warn("QPs will lack process names: {}. `rdma resource show qp` asks the kernel the same", error.what());
      }
    }
  }

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::string> devices_;
  std::shared_ptr<const OwnerTable> table_ = std::make_shared<const OwnerTable>();
  bool hurried_ = false;
  bool stopping_ = false;
  bool warned_ = false;
};

}  // namespace

class QpOwners::Watcher {
 public:
  std::shared_ptr<OwnerWatch> state = std::make_shared<OwnerWatch>();
  HelperThread thread{"qp-owners", [shared = state] { shared->run(); }};
};

QpOwners::QpOwners() : watcher_(std::make_unique<Watcher>()) {}
QpOwners::~QpOwners() { watcher_->state->stop(); }

void QpOwners::watch(const std::string& device) { watcher_->state->watch(device); }
void QpOwners::hurry() { watcher_->state->hurry(); }
std::shared_ptr<const OwnerTable> QpOwners::table() const { return watcher_->state->table(); }

}  // namespace rocesniff::host
