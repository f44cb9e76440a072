#include "rocesniff/pipeline/path/lane.h"

#include <future>

namespace rocesniff::pipeline {

void Lane::call(const Follower::Job& job) {
  const std::lock_guard lock(callers_);  // One job at a time, so the ring always has room.
  const auto task = std::make_shared<std::packaged_task<void(Follower&)>>(job);
  std::future<void> done = task->get_future();
  follower.post([task](Follower& inside) { (*task)(inside); });
  (tracker_bell != nullptr ? tracker_bell : capture_bell)->ring();
  done.get();
}

}  // namespace rocesniff::pipeline
