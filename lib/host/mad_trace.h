#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "rocesniff/base/time.h"

namespace rocesniff::host {

// The header of a management datagram that this host's kernel handled. Tracepoints do not give the body.
struct TracedMad {
  Nanos time = 0;  // System time.
  std::string device;
  int port = 0;
  bool sent = false;
  bool resent = false;
  std::uint8_t mgmt_class = 0;
  std::uint8_t class_version = 0;
  std::uint8_t method = 0;
  std::uint16_t status = 0;
  std::uint16_t attr_id = 0;
  std::uint32_t attr_mod = 0;
  std::uint64_t transaction = 0;
  std::uint32_t qp = 0;
  std::uint32_t peer_qp = 0;
  std::uint32_t peer_lid = 0;  // 0 on RoCE.
};

// Follows the kernel's ib_mad tracepoints in a trace instance of its own, which goes with it. It also removes the
// instances of runs that were killed. Owned by one thread.
class MadTrace {
 public:
  // Throws Error with the cause and the fix.
  MadTrace();
  MadTrace(const MadTrace&) = delete;
  MadTrace& operator=(const MadTrace&) = delete;
  ~MadTrace();

  // Hands over what has arrived, oldest first, without waiting. Call it at least once a second.
  void drain(const std::function<void(const TracedMad&)>& take);
  // MADs that the kernel's buffer had no room for.
  std::uint64_t lost() const;

 private:
  class Instance;
  std::unique_ptr<Instance> instance_;
};

struct MadKind {
  std::string device;
  int port = 0;
  bool sent = false;
  std::uint8_t mgmt_class = 0;
  std::uint8_t method = 0;

  friend auto operator<=>(const MadKind&, const MadKind&) = default;
};

// Totals for the daemon's metrics. Peers choose classes and methods, so the number of kinds is limited.
struct MadCounts {
  static constexpr std::size_t kMostKinds = 256;

  std::map<MadKind, std::uint64_t> by_kind;
  std::uint64_t left_out = 0;  // Of further kinds.
  std::uint64_t lost = 0;

  void add(const TracedMad& mad);
  void add_from(MadTrace& trace);
};

}  // namespace rocesniff::host
