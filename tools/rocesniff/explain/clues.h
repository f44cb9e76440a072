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

// A work completion's status, as applications log it.
struct CompletionStatus {
  unsigned code;
  std::string_view words;  // How to know it in a line that gives no number; lower case.
  std::string_view meaning;
  std::span<const analysis::Kind> causes;  // The findings that would explain it.
};

// What an error line of NCCL, UCX or the kernel gives away.
struct Clues {
  std::vector<wire::Address> peers;  // RDMA addresses, not known to be local.
  std::vector<wire::Address> locals;
  std::vector<wire::Address> tcp_peers;  // NCCL's "peer", which often belongs to another network.
  std::vector<std::uint32_t> qps;
  std::vector<std::uint32_t> pids;
  std::vector<std::string> devices;
  const CompletionStatus* status = nullptr;
  bool nvme = false;

  bool empty() const;
};

// Any text will do, several lines too. Only the first 16 of each kind of clue are kept.
Clues find_clues(std::string_view text);

}  // namespace rocesniff::tool
