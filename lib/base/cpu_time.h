#pragma once

#include <cstddef>

#include "rocesniff/base/time.h"

// The CPU budget is for capture. Time spent on clients is kept apart, so that a scrape or a list costs no packets.
namespace rocesniff {

Nanos thread_cpu_time();
// The process's CPU time, less that spent on clients. It takes no lock.
Nanos capture_cpu_time();
// For work that a capture thread did for a client.
void add_client_time(Nanos time);

// While this lives, all the time of the thread that made it is spent on clients.
class ClientThread {
 public:
  ClientThread();
  ClientThread(const ClientThread&) = delete;
  ClientThread& operator=(const ClientThread&) = delete;
  ~ClientThread();

 private:
  std::size_t slot_ = 0;
};

}  // namespace rocesniff
