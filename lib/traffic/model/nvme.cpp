#include "rocesniff/traffic/model/nvme.h"

namespace rocesniff::traffic::model {
namespace {

constexpr std::uint32_t kNvmeBlock = 4096;
constexpr std::uint8_t kNvmeWrite = 1, kNvmeRead = 2;

wire::Reth buffer_of(std::uint16_t id) { return {0x7f3000000000 + std::uint64_t{id} * kNvmeBlock, 0x9000U + id}; }

std::vector<std::uint8_t> nvme_capsule(std::uint8_t opcode, std::uint16_t id, std::uint8_t sgl_type) {
  std::vector<std::uint8_t> sqe(64);
  sqe[0] = opcode;
  sqe[1] = 0x40;  // It uses an SGL.
  wire::store_native(&sqe[2], id);
  sqe[4] = 1;  // The namespace.
  wire::store_native(&sqe[32], kNvmeBlock);
  sqe[39] = sgl_type;
  wire::store_native(&sqe[40], id);  // The block.
  return sqe;
}

std::vector<std::uint8_t> nvme_response(std::uint16_t id, std::uint16_t status) {
  std::vector<std::uint8_t> cqe(16);
  cqe[10] = 1;  // The queue.
  wire::store_native(&cqe[12], id);
  wire::store_native(&cqe[14], static_cast<std::uint16_t>(status << 1));
  return cqe;
}

}  // namespace

std::vector<std::uint8_t> nvme_read(std::uint16_t id) {
  std::vector<std::uint8_t> capsule = nvme_capsule(kNvmeRead, id, 0x40);
  wire::store_native(&capsule[24], buffer_of(id).address);
  wire::store_native(&capsule[35], buffer_of(id).rkey);
  return capsule;
}

std::vector<std::uint8_t> nvme_write(std::uint16_t id) {
  std::vector<std::uint8_t> capsule = nvme_capsule(kNvmeWrite, id, 0x01);
  capsule.resize(capsule.size() + kNvmeBlock);
  return capsule;
}

void serve_nvme(Network& network, QueuePair& target, const NvmeDisk& disk) {
  target.on_receive = [&network, disk](QueuePair& self, wire::Bytes capsule) {
    const auto id = wire::load_native<std::uint16_t>(&capsule[2]);
    const DiskAnswer answer = disk(id);
    if (!answer.delay) return;
    const bool has_data = capsule[0] == kNvmeRead && answer.status == 0;
    network.after(*answer.delay, [self = self.shared_from_this(), id, answer, has_data] {
      if (has_data) self->post(Verb::kWrite, kNvmeBlock, buffer_of(id));
      self->send(nvme_response(id, answer.status));
    });
  };
}

}  // namespace rocesniff::traffic::model
