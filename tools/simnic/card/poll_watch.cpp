#include "card/poll_watch.h"

#include <map>
#include <mutex>
#include <thread>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

struct PollWatch {
  const void* cq;
  bool single_threaded;
  decltype(ibv_cq_ex::start_poll) start;
  decltype(ibv_cq_ex::next_poll) next;
  decltype(ibv_cq_ex::end_poll) end;
  std::atomic<std::thread::id> poller;
  PollWatch* outer;  // The poll of another CQ that this one lies within.
};

std::mutex watches_mutex;
// Never destroyed, since a program may poll while it exits.
auto& watches = *new std::map<const void*, PollWatch>;
[[gnu::tls_model("initial-exec")]] thread_local PollWatch* innermost_poll = nullptr;

// The link that points at this thread's open poll of the CQ, or at nothing.
PollWatch*& open_poll(const void* cq) {
  PollWatch** link = &innermost_poll;
  while (*link != nullptr && (*link)->cq != cq) link = &(*link)->outer;
  return *link;
}

PollWatch*& required_poll(const ibv_cq_ex* cq) {
  PollWatch*& watch = open_poll(cq);
  if (watch == nullptr)
    abort_on_misuse("ibv_next_poll or ibv_end_poll is called without a successful ibv_start_poll in this thread");
  return watch;
}

PollWatch& watch_of(const ibv_cq_ex* cq) {
  const std::lock_guard lock(watches_mutex);
  return watches.at(cq);
}

int checked_start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
  if (open_poll(cq) != nullptr) abort_on_misuse("a poll is started before ibv_end_poll ended the last");
  context_of(cq->context->cmd_fd)->device.wait_while_stuck();
  PollWatch& watch = watch_of(cq);
  if (watch.single_threaded && watch.poller.load() != std::thread::id())
    abort_on_misuse("two threads poll a single-threaded CQ at once");
  if (const int error = watch.start(cq, attributes)) return error;
  watch.poller = std::this_thread::get_id();
  watch.outer = std::exchange(innermost_poll, &watch);
  return 0;
}

int checked_next_poll(ibv_cq_ex* cq) { return required_poll(cq)->next(cq); }

void checked_end_poll(ibv_cq_ex* cq) {
  PollWatch*& link = required_poll(cq);
  PollWatch& watch = *link;
  link = watch.outer;
  watch.poller = std::thread::id();
  watch.end(cq);
}

}  // namespace

void watch_polls(ibv_cq_ex* cq, bool single_threaded) {
  const std::lock_guard lock(watches_mutex);
  PollWatch& watch = watches[cq];
  watch.cq = cq;
  watch.single_threaded = single_threaded;
  watch.start = std::exchange(cq->start_poll, checked_start_poll);
  watch.next = std::exchange(cq->next_poll, checked_next_poll);
  watch.end = std::exchange(cq->end_poll, checked_end_poll);
}

void stop_watching_polls(const ibv_cq* cq) {
  const std::lock_guard lock(watches_mutex);
  const auto watch = watches.extract(cq);
  if (watch && watch.mapped().poller.load() != std::thread::id())
    abort_on_misuse("a CQ is destroyed between ibv_start_poll and ibv_end_poll");
}

bool this_thread_polls(const ibv_cq* cq) { return open_poll(cq) != nullptr; }

}  // namespace rocesniff::simnic
