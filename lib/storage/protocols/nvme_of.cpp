// NVMe over Fabrics. A command capsule is a 64-byte submission queue entry and perhaps data; a response capsule is a
// 16-byte completion queue entry. Fields are little-endian (NVMe Base Specification 2.0, 3.3.2 and 3.3.3).
#include "rocesniff/storage/protocol.h"
#include "rocesniff/wire/field.h"

namespace rocesniff::storage {
namespace {

constexpr std::size_t kSqeSize = 64;
constexpr std::size_t kCqeSize = 16;

constexpr std::uint8_t kFlushOpcode = 0x00, kWriteOpcode = 0x01, kReadOpcode = 0x02, kFabricsOpcode = 0x7f;
constexpr std::uint8_t kConnectType = 0x01;

constexpr wire::CodeName kIoOpcodes[] = {
    {0x00, "Flush"},
    {0x01, "Write"},
    {0x02, "Read"},
    {0x04, "Write Uncorrectable"},
    {0x05, "Compare"},
    {0x08, "Write Zeroes"},
    {0x09, "Dataset Management"},
    {0x0c, "Verify"},
    {0x0d, "Reservation Register"},
    {0x0e, "Reservation Report"},
    {0x11, "Reservation Acquire"},
    {0x15, "Reservation Release"},
    {0x19, "Copy"},
    {0x79, "Zone Management Send"},
    {0x7a, "Zone Management Receive"},
    {0x7d, "Zone Append"},
};
constexpr wire::CodeName kAdminOpcodes[] = {
    {0x18, "Keep Alive"},
    {0x02, "Get Log Page"},
    {0x06, "Identify"},
    {0x08, "Abort"},
    {0x09, "Set Features"},
    {0x0a, "Get Features"},
    {0x0c, "Asynchronous Event Request"},
    {0x0d, "Namespace Management"},
    {0x10, "Firmware Commit"},
    {0x11, "Firmware Image Download"},
    {0x14, "Device Self-test"},
    {0x15, "Namespace Attachment"},
    {0x19, "Directive Send"},
    {0x1a, "Directive Receive"},
    {0x21, "Discovery Information Management"},
    {0x80, "Format NVM"},
    {0x81, "Security Send"},
    {0x82, "Security Receive"},
    {0x84, "Sanitize"},
};
constexpr wire::CodeName kFabricsTypes[] = {
    {0x00, "Property Set"},           {0x01, "Connect"},    {0x04, "Property Get"}, {0x05, "Authentication Send"},
    {0x06, "Authentication Receive"}, {0x08, "Disconnect"},
};
// The status code type, then the status code.
constexpr wire::CodeName kNvmeStatuses[] = {
    {0x000, "Success"},
    {0x001, "Invalid Command Opcode"},
    {0x002, "Invalid Field in Command"},
    {0x003, "Command ID Conflict"},
    {0x004, "Data Transfer Error"},
    {0x005, "Aborted due to Power Loss"},
    {0x006, "Internal Error"},
    {0x007, "Command Abort Requested"},
    {0x008, "Aborted due to SQ Deletion"},
    {0x009, "Aborted due to Failed Fused Command"},
    {0x00a, "Aborted due to Missing Fused Command"},
    {0x00b, "Invalid Namespace or Format"},
    {0x00c, "Command Sequence Error"},
    {0x00d, "Invalid SGL Segment Descriptor"},
    {0x00e, "Invalid Number of SGL Descriptors"},
    {0x00f, "Data SGL Length Invalid"},
    {0x011, "SGL Descriptor Type Invalid"},
    {0x015, "Operation Denied"},
    {0x016, "SGL Offset Invalid"},
    {0x018, "Host Identifier Inconsistent Format"},
    {0x019, "Keep Alive Timer Expired"},
    {0x01a, "Keep Alive Timeout Invalid"},
    {0x01b, "Aborted due to Preempt and Abort"},
    {0x01d, "Sanitize In Progress"},
    {0x020, "Namespace is Write Protected"},
    {0x021, "Command Interrupted"},
    {0x022, "Transient Transport Error"},
    {0x080, "LBA Out of Range"},
    {0x081, "Capacity Exceeded"},
    {0x082, "Namespace Not Ready"},
    {0x083, "Reservation Conflict"},
    {0x084, "Format In Progress"},
    {0x105, "Asynchronous Event Request Limit Exceeded"},
    {0x109, "Invalid Log Page"},
    {0x10d, "Feature Identifier Not Saveable"},
    {0x10e, "Feature Not Changeable"},
    {0x10f, "Feature Not Namespace Specific"},
    {0x280, "Write Fault"},
    {0x281, "Unrecovered Read Error"},
    {0x282, "End-to-end Guard Check Error"},
    {0x283, "End-to-end Application Tag Check Error"},
    {0x284, "End-to-end Reference Tag Check Error"},
    {0x285, "Compare Failure"},
    {0x286, "Access Denied"},
    {0x287, "Deallocated or Unwritten Logical Block"},
    {0x300, "Internal Path Error"},
    {0x301, "Asymmetric Access Persistent Loss"},
    {0x302, "Asymmetric Access Inaccessible"},
    {0x303, "Asymmetric Access Transition"},
    {0x360, "Controller Pathing Error"},
    {0x370, "Host Pathing Error"},
    {0x371, "Command Aborted By Host"},
};
// From 0x180 a code's meaning depends on the command.
constexpr wire::CodeName kConnectStatuses[] = {
    {0x180, "Incompatible Format"},       {0x181, "Controller Busy"},      {0x182, "Connect Invalid Parameters"},
    {0x183, "Connect Restart Discovery"}, {0x184, "Connect Invalid Host"}, {0x191, "Authentication Required"},
};
constexpr wire::CodeName kIoStatuses[] = {
    {0x180, "Conflicting Attributes"},
    {0x181, "Invalid Protection Information"},
    {0x182, "Attempted Write to Read Only Range"},
};

// The decoder's state. Admin and I/O commands share opcodes, and only the Connect says which queue this is.
enum QueueType : std::uint8_t { kUnknownQueue, kAdminQueue, kIoQueue };

class Sqe {
 public:
  explicit Sqe(wire::Bytes bytes) : bytes_(bytes.first<kSqeSize>()) {}

  std::uint8_t opcode() const { return bytes_[0]; }
  std::uint16_t id() const { return at<std::uint16_t>(2); }
  std::uint8_t fabrics_type() const { return bytes_[4]; }
  std::uint16_t connect_queue() const { return at<std::uint16_t>(42); }
  bool has_namespace() const { return at<std::uint32_t>(4) != 0; }
  bool names_namespace() const { return has_namespace() && at<std::uint32_t>(4) != 0xffffffff; }  // One, not all.
  std::uint64_t log_page_bytes() const { return (std::uint64_t{at<std::uint32_t>(42)} + 1) * 4; }

  // Fabrics allow SGLs only, and the bits between FUSE and PSDT are reserved.
  bool well_formed() const {
    const unsigned flags = bytes_[1] & 0xfc;
    return (flags == 0x40 || flags == 0x80) && (keyed() || in_capsule() || descriptor_list() || sgl_type() == 0);
  }
  // The command's reserved words and metadata pointer are unused, and its SGL accounts for the SEND's length.
  bool fills(const Send& send) const {
    if (at<std::uint64_t>(8) != 0 || at<std::uint64_t>(16) != 0) return false;
    if (keyed()) return send.only && send.length == kSqeSize;
    const std::uint64_t capsule = kSqeSize + std::uint64_t{at<std::uint32_t>(32)};
    if (!(in_capsule() || descriptor_list()) || at<std::uint64_t>(24) != 0 || capsule == kSqeSize) return false;
    return send.only ? send.length == capsule : send.length < capsule;
  }

  std::uint32_t data_bytes() const { return keyed() ? buffer().length : in_capsule() ? at<std::uint32_t>(32) : 0; }
  Buffer buffer() const {
    if (!keyed()) return {};
    return {at<std::uint64_t>(24), at<std::uint32_t>(35), at<std::uint32_t>(32) & 0xffffff};
  }

 private:
  template <typename T>
  T at(std::size_t offset) const {
    return wire::load_native<T>(&bytes_[offset]);
  }
  std::uint8_t sgl_type() const { return bytes_[39]; }
  bool keyed() const { return sgl_type() == 0x40 || sgl_type() == 0x4f; }  // 0x4f asks for a SEND with invalidate.
  bool in_capsule() const { return sgl_type() == 0x01; }
  bool descriptor_list() const { return sgl_type() == 0x31; }

  std::span<const std::uint8_t, kSqeSize> bytes_;
};

// What a command proves about its queue.
QueueType queue_type_of(const Sqe& sqe) {
  if (sqe.opcode() == kFabricsOpcode) {
    if (sqe.fabrics_type() != kConnectType) return kUnknownQueue;
    return sqe.connect_queue() == 0 ? kAdminQueue : kIoQueue;
  }
  const bool io = !wire::name_of(kIoOpcodes, sqe.opcode()).empty();
  const bool admin = !wire::name_of(kAdminOpcodes, sqe.opcode()).empty();
  if (io != admin) return io ? kIoQueue : kAdminQueue;
  if (!io) return kUnknownQueue;
  if (!sqe.names_namespace()) return kAdminQueue;
  return sqe.opcode() == kReadOpcode && sqe.log_page_bytes() != sqe.data_bytes() ? kIoQueue : kUnknownQueue;
}

Message decode_sqe(const Sqe& sqe, const Send& send, std::uint8_t& queue_type) {
  if (queue_type == kUnknownQueue) queue_type = queue_type_of(sqe);
  Message message{.type = Message::Type::kCommand, .id = sqe.id()};
  Command& command = message.command;
  command.buffer = sqe.buffer();
  command.bytes = sqe.data_bytes();
  const std::uint8_t opcode = sqe.opcode();
  if (opcode == kFabricsOpcode) {
    command.name = wire::name_of(kFabricsTypes, sqe.fabrics_type());
    if (sqe.fabrics_type() == kConnectType) message.queue = sqe.connect_queue();
  } else if (queue_type == kAdminQueue || (queue_type == kUnknownQueue && opcode == kReadOpcode)) {
    command.name = wire::name_of(kAdminOpcodes, opcode);
    // An event request waits for its event. A firmware commit and a format may take minutes.
    command.open_ended = opcode == 0x0c || opcode == 0x10 || opcode == 0x80;
    if (queue_type == kAdminQueue) message.queue = 0;
  } else {
    command.name = wire::name_of(kIoOpcodes, opcode);
    if (opcode == kReadOpcode) command.kind = Kind::kRead;
    if (opcode == kWriteOpcode) command.kind = Kind::kWrite;
    if (opcode == kFlushOpcode) command.kind = Kind::kFlush;
  }
  const bool addresses_blocks = command.kind != Kind::kOther;
  message.unmistakable = !command.name.empty() && sqe.fills(send) && (!addresses_blocks || sqe.has_namespace());
  return message;
}

Status::Result nvme_result(unsigned code) {
  switch (code) {
    case 0x000: return Status::Result::kOk;
    case 0x021:
    case 0x303: return Status::Result::kRetry;
    // Hosts find out what a controller supports by trying, and take locks by comparing or reserving.
    case 0x001:
    case 0x002:
    case 0x00b:
    case 0x083:
    case 0x105:
    case 0x109:
    case 0x10d:
    case 0x10e:
    case 0x10f:
    case 0x285: return Status::Result::kDeclined;
    default: return Status::Result::kFailed;
  }
}

Message decode_cqe(wire::Bytes cqe, std::uint8_t& queue_type) {
  Message message{.type = Message::Type::kCompletion, .id = wire::load_native<std::uint16_t>(&cqe[12])};
  // SPDK leaves the queue ID at 0, so only another value means anything.
  if (const auto queue = wire::load_native<std::uint16_t>(&cqe[10]); queue != 0 && queue_type != kAdminQueue) {
    message.queue = queue;
    queue_type = kIoQueue;
  }
  const unsigned code = wire::load_native<std::uint16_t>(&cqe[14]) >> 1 & 0x7ff;
  std::string_view name = wire::name_of(kNvmeStatuses, code);
  if (name.empty() && queue_type == kIoQueue) name = wire::name_of(kIoStatuses, code);
  if (name.empty()) name = wire::name_of(kConnectStatuses, code);
  message.status = {name, code, nvme_result(code)};
  return message;
}

std::optional<Message> decode_nvme(const Send& send, std::uint8_t& state) {
  if (send.length == kCqeSize && send.bytes.size() >= kCqeSize) return decode_cqe(send.bytes, state);
  if (send.bytes.size() < kSqeSize) return std::nullopt;
  const Sqe sqe(send.bytes);
  if (!sqe.well_formed()) return std::nullopt;
  return decode_sqe(sqe, send, state);
}

}  // namespace

const Protocol kNvmeOf{"nvme-of", {"nvme_rdma", "nvmet_rdma"}, /*followed=*/true, decode_nvme};

}  // namespace rocesniff::storage
