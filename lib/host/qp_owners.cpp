#include "rocesniff/host/qp_owners.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/token_bucket.h"
#include "rocesniff/host/helper_thread.h"

namespace rocesniff::host {
namespace {

constexpr Nanos kRoutineInterval = 10 * kSecond;
constexpr Nanos kShortestInterval = 50 * kMillisecond;
constexpr double kListingShare = 0.02;  // Of the time.

class OwnerLister {
 public:
  void run() {
    // Seconds of listing. What is saved while nothing happens allows several listings in a row as a job starts, and
    // the limit on debt keeps listings five minutes apart at most.
    TokenBucket allowance(kListingShare, 10 * kListingShare, 300 * kListingShare);
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      wanted_soon_ = false;
      const std::vector<std::string> devices = devices_;
      lock.unlock();
      const Nanos start = steady_now();
      allowance.refill(start);
      if (!devices.empty()) list(devices);
      const Nanos end = steady_now();
      allowance.refill(end, to_seconds(end - start));
      const auto until_paid = static_cast<Nanos>(-allowance.level() / kListingShare * kSecond);
      lock.lock();
      wake_.wait_for(lock, std::chrono::nanoseconds(std::max(until_paid, kShortestInterval)),
                     [this] { return stopping_; });
      wake_.wait_for(lock, std::chrono::nanoseconds(kRoutineInterval), [this] { return stopping_ || wanted_soon_; });
    }
  }

  void add_device(const std::string& device) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(devices_, device) != devices_.end()) return;
    devices_.push_back(device);
    wanted_soon_ = true;
    wake_.notify_one();
  }

  void list_soon() {
    const std::lock_guard lock(mutex_);
    wanted_soon_ = true;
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
  void list(const std::vector<std::string>& devices) {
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
  bool wanted_soon_ = false;
  bool stopping_ = false;
  bool warned_ = false;
};

}  // namespace

class QpOwners::Thread {
 public:
  std::shared_ptr<OwnerLister> state = std::make_shared<OwnerLister>();
  HelperThread thread{"qp-owners", [shared = state] { shared->run(); }};
};

QpOwners::QpOwners() : thread_(std::make_unique<Thread>()) {}
QpOwners::~QpOwners() { thread_->state->stop(); }

void QpOwners::add_device(const std::string& device) { thread_->state->add_device(device); }
void QpOwners::list_soon() { thread_->state->list_soon(); }
std::shared_ptr<const OwnerTable> QpOwners::table() const { return thread_->state->table(); }

}  // namespace rocesniff::host
