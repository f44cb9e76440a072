#pragma once

#include <cstdint>

#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {

// Tells the store how many packets a port's capture missed, for the notes beside its files.
class MissedMeter {
 public:
  // Call it several times a second, with the steady clock.
  void update(const PortStatus& port, Nanos now, store::Store& store);

 private:
  Nanos last_time_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t seen_ = 0;
};

}  // namespace rocesniff::pipeline
