#include "rocesniff/base/cpu_time.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <ctime>

namespace rocesniff {
namespace {

// The daemon has eight at most. One that finds no room is charged to capture.
std::array<std::atomic<clockid_t>, 16> client_clocks{};  // 0 for a free slot.
std::atomic<Nanos> other_client_time{0};

// 0 for a thread that has just ended.
Nanos read_cpu_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace

Nanos thread_cpu_time() { return read_cpu_clock(CLOCK_THREAD_CPUTIME_ID); }

Nanos capture_cpu_time() {
  Nanos clients = other_client_time.load(std::memory_order_relaxed);
  for (const std::atomic<clockid_t>& slot : client_clocks) {
    if (const clockid_t clock = slot.load(std::memory_order_relaxed)) clients += read_cpu_clock(clock);
  }
  return process_cpu_time() - clients;
}

void add_client_time(Nanos time) { other_client_time.fetch_add(time, std::memory_order_relaxed); }

ClientThread::ClientThread() {
  clockid_t own = 0;
  pthread_getcpuclockid(pthread_self(), &own);
  for (; slot_ < client_clocks.size(); ++slot_) {
    if (clockid_t free = 0; client_clocks[slot_].compare_exchange_strong(free, own)) break;
  }
}

ClientThread::~ClientThread() {
  if (slot_ == client_clocks.size()) return;
  client_clocks[slot_] = 0;
  add_client_time(thread_cpu_time());
}

}  // namespace rocesniff
