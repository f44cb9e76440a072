#pragma once

#include <cstddef>
#include <vector>

#include "rocesniff/base/token_bucket.h"

namespace rocesniff::store {

// Shares one rate among ports. Each has a token bucket, and what is earned goes equally to those that are not full. So
// a busy port gets all that the others leave, and never what they need.
class FairShare {
 public:
  // One port can save up `most`, and never less than one packet.
  FairShare(double per_second, double most, std::size_t ports);

  void refill(Nanos now);
  // All of it, or nothing.
  bool take(std::size_t port, double amount);
  bool full(std::size_t port) const { return ports_[port].own.full(); }

 private:
  struct Port {
    TokenBucket own;
    double extra = 0;      // Its part of the spare tokens, beyond a full bucket.
    bool refused = false;  // Since every bucket was last full.
  };

  void split_spare();

  double per_second_;
  std::vector<Port> ports_;
  TokenBucket spare_;  // Earned while every port's bucket was full; any port may take it.
  Nanos last_ = 0;
};

}  // namespace rocesniff::store
