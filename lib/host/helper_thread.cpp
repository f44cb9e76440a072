#include "rocesniff/host/helper_thread.h"

#include "rocesniff/base/system.h"

namespace rocesniff::host {
namespace {

constexpr std::chrono::milliseconds kJoinPatience{250};

}  // namespace

HelperThread::HelperThread(const char* name, std::function<void()> work) {
  std::promise<void> end;
  end_ = end.get_future();
  thread_ = std::thread([name, work = std::move(work), end = std::move(end)]() mutable {
    block_signals_in_this_thread();
    name_this_thread(name);
    work();
    end.set_value();
  });
}

HelperThread::~HelperThread() {
  if (!thread_.joinable()) return;
  if (end_.wait_for(kJoinPatience) == std::future_status::ready) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

bool HelperThread::ended() const { return end_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

}  // namespace rocesniff::host
