#pragma once

#include <cstddef>
#include <vector>

#include "rocesniff/base/time.h"

namespace rocesniff::store {

// A token bucket that several ports share. Each has a part of its own, and what is earned goes equally to the parts
// that are not full. So a busy port gets all that the others leave, and never what they need. It starts full.
class FairBucket {
 public:
  // One port can save up `most`, and never less than one packet.
  FairBucket(double per_second, double most, std::size_t ports);

  void refill(Nanos now);
  // All of it, or nothing.
  bool take(std::size_t port, double amount);
  bool full(std::size_t port) const { return own_[port] >= most_own_; }

 private:
  void split_spare();

  double per_second_;
  double most_own_;
  double most_spare_;
  std::vector<double> own_;
  std::vector<bool> refused_;  // Since every part was last full.
  double spare_;               // Earned while every part was full; any port may take it.
  Nanos last_ = 0;
};

}  // namespace rocesniff::store
