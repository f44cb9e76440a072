#pragma once

#include "rocesniff/base/time.h"

// The cards run on the program's threads and on threads of its process, but a card's work costs a host no CPU. So that
// time is kept apart, and left out of the CPU clock that the program reads.
namespace rocesniff::simnic {

// While it lives, this thread's CPU time is the cards'. One within another does nothing.
class CardWork {
 public:
  CardWork();
  CardWork(const CardWork&) = delete;
  CardWork& operator=(const CardWork&) = delete;
  ~CardWork();

  // Books what has been used so far.
  void settle();

 private:
  bool outermost_;
  Nanos settled_ = 0;
};

Nanos card_cpu_time();
// It never goes back.
Nanos program_cpu_time();

}  // namespace rocesniff::simnic
