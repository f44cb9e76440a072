#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rocesniff::host {

// An out_of_buffer counter that one QP has to itself. The kernel frees it with the QP.
class QpDropCounter {
 public:
  // Call it while the QP is in RESET. Throws Error, saying why not: without CAP_NET_ADMIN, on a port whose counters are
  // in auto mode, or on a card that has no such counters.
  QpDropCounter(const std::string& device, int port, std::uint32_t qp);

  // The card's value, which wraps at 32 bits. Absent if it cannot be read. This is a firmware command.
  std::optional<std::uint64_t> read() const;

 private:
  std::uint32_t device_index_ = 0;
  std::uint32_t port_ = 0;
  std::uint32_t counter_id_ = 0;
};

}  // namespace rocesniff::host
