#include "rocesniff/host/helper_thread.h"

#include <pthread.h>

#include <csignal>

namespace rocesniff::host {
namespace {

constexpr std::chrono::milliseconds kJoinPatience{250};

}  // namespace

HelperThread::HelperThread(const char* name, std::function<void()> work) {
  std::promise<void> end;
  end_ = end.get_future();
  thread_ = std::thread([name, work = std::move(work), end = std::move(end)]() mutable {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    pthread_setname_np(pthread_self(), name);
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
