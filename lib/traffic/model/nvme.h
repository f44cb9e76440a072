#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "rocesniff/traffic/model/queue_pair.h"

// NVMe-oF's I/O queue 1, as Linux uses it for 4 KiB: a read's data comes by RDMA WRITE, and a write's is in its
// capsule.
namespace rocesniff::traffic::model {

struct DiskAnswer {
  std::optional<Nanos> delay = 80 * kMicrosecond;  // None if it never answers.
  std::uint16_t status = 0;
};
using NvmeDisk = std::function<DiskAnswer(std::uint16_t command_id)>;

std::vector<std::uint8_t> nvme_read(std::uint16_t id);
std::vector<std::uint8_t> nvme_write(std::uint16_t id);
void serve_nvme(Network& network, QueuePair& target, const NvmeDisk& disk);

}  // namespace rocesniff::traffic::model
