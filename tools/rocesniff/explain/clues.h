#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::tool {

// A failure as applications log it: a work completion's status, or one that has no such code.
struct Failure {
  // Of the lines in a log, the earliest of the highest rank is the one to explain.
  enum class Rank : std::uint8_t { kOftenHarmless, kConsequence, kCause };

  unsigned status;  // Of enum ibv_wc_status; 0 if it has none.
  Rank rank;
  std::string_view meaning;
  std::span<const analysis::Kind> causes;  // The findings that would explain it.
  bool sent_packets = true;                // False if it happened before the connection had any.
};

// What an error line of NCCL, UCX, PyTorch or the kernel says.
struct Clues {
  std::vector<wire::Address> peers;  // RDMA addresses, not known to be local.
  std::vector<wire::Address> locals;
  std::vector<wire::Address> tcp_peers;  // NCCL's and Mooncake's peer, which often belongs to another network.
  std::vector<std::uint32_t> qps;
  std::optional<std::uint32_t> local_qp;  // One of `qps`, if the line says that it is the writer's own.
  std::vector<std::uint32_t> pids;
  std::vector<std::string> devices;
  std::string host;  // That wrote the line; empty if it does not say.
  const Failure* failure = nullptr;
  Nanos timeout = 0;                   // How long the writer waited before it gave up, if it says.
  std::string_view storage;            // The protocol, if the line is of NVMe-oF or NFS.
  std::optional<std::uint64_t> queue;  // NVMe's QID.
  bool about_rdma = false;             // Other programs too have a "status 12", or a refused connection.

  bool empty() const;
  // Those of a line that goes on where this one ends.
  void merge(const Clues& next);
};

// Without colour codes, and without the NULs of UTF-16.
std::string plain_line(std::string_view line);
// These take a plain line. Only the first 16 of each kind of clue are kept.
Clues find_clues(std::string_view line);
// False if find_clues() would find no failure. It is much quicker.
bool may_hold_failure(std::string_view lower_case_line);
// The host in NCCL's HOST:PID:TID or UCX's HOST:PID:THREAD:TID; empty if there is none.
std::string_view writing_host(std::string_view line);

}  // namespace rocesniff::tool
