#pragma once

#include <memory>
#include <string>

#include "rocesniff/wire/frame.h"

namespace rocesniff::capture {

// A tcpdump expression. Unlike tcpdump, it tests the frame inside a tunnel, and looks behind VLAN tags unless the
// expression itself speaks of `vlan`. Copies share the compiled programs, and any thread may use them.
class Filter {
 public:
  // Matches everything.
  Filter() = default;
  // Throws UsageError. An empty expression matches everything.
  explicit Filter(const std::string& expression);

  bool empty() const { return programs_ == nullptr; }
  // Throws UsageError if the expression has no meaning on this link, as `udp` has none on InfiniBand.
  void check(wire::Link link) const;
  // On a link that check() refuses everything matches, so that nothing is lost.
  bool matches(const wire::Frame& frame, wire::Link link) const { return empty() || run(frame, link); }

 private:
  struct Programs;

  bool run(const wire::Frame& frame, wire::Link link) const;

  std::shared_ptr<const Programs> programs_;
};

}  // namespace rocesniff::capture
