#pragma once

#include "rocesniff/base/fd.h"

namespace rocesniff {

// Turns SIGINT, SIGTERM and SIGHUP into things to ask about, and ignores the signals of a closed pipe and a file size
// limit, so that writes fail instead. There is one at a time. Asking to stop again, two seconds later or more, ends the
// process at once.
class Signals {
 public:
  Signals();
  ~Signals();

  // Readable once a signal has come, until the next call of either method below.
  int fd() const { return event_.get(); }
  bool stop_asked();
  // True once for each SIGHUP.
  bool take_hangup();

 private:
  void clear_event();

  Fd event_;
};

}  // namespace rocesniff
