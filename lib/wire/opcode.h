#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "rocesniff/wire/layout.h"

// The one table of BTH opcodes, which the decoder, the builder and every label read.
namespace rocesniff::wire {

// An opcode's top three bits.
enum class Transport : std::uint8_t { kRc, kUc, kRd, kUd, kCnp, kXrc, kVendor };

// Its low five bits. They are also the RC opcodes.
namespace op {
enum Code : std::uint8_t {
  kSendFirst,
  kSendMiddle,
  kSendLast,
  kSendLastImmediate,
  kSendOnly,
  kSendOnlyImmediate,
  kWriteFirst,
  kWriteMiddle,
  kWriteLast,
  kWriteLastImmediate,
  kWriteOnly,
  kWriteOnlyImmediate,
  kReadRequest,
  kReadResponseFirst,
  kReadResponseMiddle,
  kReadResponseLast,
  kReadResponseOnly,
  kAck,
  kAtomicAck,
  kCompareSwap,
  kFetchAdd,
  kResync,
  kSendLastInvalidate,
  kSendOnlyInvalidate,
  kFlush = 0x1c,
  kAtomicWrite,
};
}  // namespace op

constexpr std::uint8_t make_opcode(Transport transport, op::Code code) {
  return static_cast<std::uint8_t>(static_cast<unsigned>(transport) << 5 | code);
}

inline constexpr std::uint8_t kUdSendOnly = make_opcode(Transport::kUd, op::kSendOnly);
inline constexpr std::uint8_t kInfiniBandCnp = 0x80;
inline constexpr std::uint8_t kRoceCnp = 0x81;

enum class Operation : std::uint8_t {
  kUnknown,
  kSend,
  kWrite,
  kReadRequest,
  kCompareSwap,
  kFetchAdd,
  kResync,
  kFlush,
  kAtomicWrite,
  kReadResponse,
  kAck,
  kAtomicAck,
  kCnp,
};

// Where a packet stands in its message.
enum class Position : std::uint8_t { kMiddle, kFirst, kLast, kOnly };

// What may follow the BTH, in wire order.
namespace header {
enum Bit : std::uint16_t {
  kRdeth = 1 << 0,
  kDeth = 1 << 1,
  kXrceth = 1 << 2,
  kFeth = 1 << 3,
  kReth = 1 << 4,
  kAtomicEth = 1 << 5,
  kAeth = 1 << 6,
  kAtomicAckEth = 1 << 7,
  kImmediate = 1 << 8,
  kIeth = 1 << 9,
  kCnpReserved = 1 << 10,
  kPayload = 1 << 11,
};
inline constexpr std::uint8_t kSizes[] = {4, 8, 4, 4, 16, 28, 4, 8, 4, 4, 16};

// How far past the BTH `which` starts, among these headers.
constexpr std::uint8_t offset(unsigned headers, Bit which) {
  unsigned bytes = 0;
  for (unsigned i = 0; 1U << i < which; ++i) bytes += (headers >> i & 1) * kSizes[i];
  return static_cast<std::uint8_t>(bytes);
}
}  // namespace header

struct OpcodeInfo {
  Transport transport = Transport::kVendor;
  Operation operation = Operation::kUnknown;
  Position position = Position::kOnly;
  std::uint8_t header_bytes = 0;  // Between the BTH and the payload.
  std::uint8_t reth_offset = 0;   // From the end of the BTH.
  std::uint8_t aeth_offset = 0;
  std::uint16_t headers = 0;

  constexpr bool known() const { return operation != Operation::kUnknown; }
  constexpr bool has(header::Bit which) const { return (headers & which) != 0; }
  constexpr bool is_request() const { return operation >= Operation::kSend && operation <= Operation::kAtomicWrite; }
  constexpr bool is_response() const {
    return operation >= Operation::kReadResponse && operation <= Operation::kAtomicAck;
  }
  constexpr bool is_atomic() const { return has(header::kAtomicEth); }
  constexpr bool starts_message() const { return position == Position::kFirst || position == Position::kOnly; }
  constexpr bool ends_message() const { return position == Position::kLast || position == Position::kOnly; }
};
static_assert(sizeof(OpcodeInfo) == 8, "the packet path takes an entry in one load");

namespace detail {

enum TransportSet : std::uint8_t {
  kOnRc = 1 << 0,
  kOnUc = 1 << 1,
  kOnRd = 1 << 2,
  kOnUd = 1 << 3,
  kOnXrc = 1 << 5,
  kOnReliable = kOnRc | kOnRd | kOnXrc,
  kOnConnected = kOnReliable | kOnUc,
};

struct OpcodeRow {
  op::Code code;
  std::string_view name;
  Operation operation;
  Position position;
  unsigned headers;
  unsigned transports;
};

constexpr auto opcode_rows() {
  using enum Operation;
  using enum Position;
  using enum header::Bit;
  constexpr unsigned kImmediateData = kImmediate | kPayload;
  return std::to_array<OpcodeRow>({
      {op::kSendFirst, "SEND_FIRST", kSend, kFirst, kPayload, kOnConnected},
      {op::kSendMiddle, "SEND_MIDDLE", kSend, kMiddle, kPayload, kOnConnected},
      {op::kSendLast, "SEND_LAST", kSend, kLast, kPayload, kOnConnected},
      {op::kSendLastImmediate, "SEND_LAST_WITH_IMMEDIATE", kSend, kLast, kImmediateData, kOnConnected},
      {op::kSendOnly, "SEND_ONLY", kSend, kOnly, kPayload, kOnConnected | kOnUd},
      {op::kSendOnlyImmediate, "SEND_ONLY_WITH_IMMEDIATE", kSend, kOnly, kImmediateData, kOnConnected | kOnUd},
      {op::kWriteFirst, "RDMA_WRITE_FIRST", kWrite, kFirst, kReth | kPayload, kOnConnected},
      {op::kWriteMiddle, "RDMA_WRITE_MIDDLE", kWrite, kMiddle, kPayload, kOnConnected},
      {op::kWriteLast, "RDMA_WRITE_LAST", kWrite, kLast, kPayload, kOnConnected},
      {op::kWriteLastImmediate, "RDMA_WRITE_LAST_WITH_IMMEDIATE", kWrite, kLast, kImmediateData, kOnConnected},
      {op::kWriteOnly, "RDMA_WRITE_ONLY", kWrite, kOnly, kReth | kPayload, kOnConnected},
      {op::kWriteOnlyImmediate, "RDMA_WRITE_ONLY_WITH_IMMEDIATE", kWrite, kOnly, kReth | kImmediateData, kOnConnected},
      {op::kReadRequest, "RDMA_READ_REQUEST", kReadRequest, kOnly, kReth, kOnReliable},
      {op::kReadResponseFirst, "RDMA_READ_RESPONSE_FIRST", kReadResponse, kFirst, kAeth | kPayload, kOnReliable},
      {op::kReadResponseMiddle, "RDMA_READ_RESPONSE_MIDDLE", kReadResponse, kMiddle, kPayload, kOnReliable},
      {op::kReadResponseLast, "RDMA_READ_RESPONSE_LAST", kReadResponse, kLast, kAeth | kPayload, kOnReliable},
      {op::kReadResponseOnly, "RDMA_READ_RESPONSE_ONLY", kReadResponse, kOnly, kAeth | kPayload, kOnReliable},
      {op::kAck, "ACKNOWLEDGE", kAck, kOnly, kAeth, kOnReliable},
      {op::kAtomicAck, "ATOMIC_ACKNOWLEDGE", kAtomicAck, kOnly, kAeth | kAtomicAckEth, kOnReliable},
      {op::kCompareSwap, "COMPARE_SWAP", kCompareSwap, kOnly, kAtomicEth, kOnReliable},
      {op::kFetchAdd, "FETCH_ADD", kFetchAdd, kOnly, kAtomicEth, kOnReliable},
      {op::kResync, "RESYNC", kResync, kOnly, 0, kOnRd},
      {op::kSendLastInvalidate, "SEND_LAST_WITH_INVALIDATE", kSend, kLast, kIeth | kPayload, kOnRc | kOnXrc},
      {op::kSendOnlyInvalidate, "SEND_ONLY_WITH_INVALIDATE", kSend, kOnly, kIeth | kPayload, kOnRc | kOnXrc},
      {op::kFlush, "FLUSH", kFlush, kOnly, kFeth | kReth, kOnReliable},
      {op::kAtomicWrite, "ATOMIC_WRITE", kAtomicWrite, kOnly, kReth | kPayload, kOnReliable},
  });
}

constexpr unsigned transport_headers(const OpcodeInfo& info) {
  switch (info.transport) {
    case Transport::kUd: return header::kDeth;
    case Transport::kRd: return info.is_request() ? header::kRdeth | header::kDeth : header::kRdeth;
    case Transport::kXrc: return info.is_request() ? header::kXrceth : 0;
    default: return 0;
  }
}

constexpr std::array<OpcodeInfo, 256> make_opcode_table() {
  std::array<OpcodeInfo, 256> table{};
  for (unsigned opcode = 0; opcode < 0xc0; ++opcode) table[opcode].transport = static_cast<Transport>(opcode >> 5);
  for (const OpcodeRow& row : opcode_rows()) {
    for (unsigned transport = 0; transport < 8; ++transport) {
      if ((row.transports >> transport & 1) == 0) continue;
      OpcodeInfo& info = table[transport << 5 | row.code];
      info.operation = row.operation;
      info.position = row.position;
      info.headers = static_cast<std::uint16_t>(row.headers | transport_headers(info));
    }
  }
  for (const std::uint8_t cnp : {kInfiniBandCnp, kRoceCnp}) {
    table[cnp].operation = Operation::kCnp;
    table[cnp].headers = header::kCnpReserved;
  }
  for (OpcodeInfo& info : table) {
    if (!info.known()) continue;
    info.header_bytes = header::offset(info.headers, header::kPayload);
    info.reth_offset = header::offset(info.headers, header::kReth);
    info.aeth_offset = header::offset(info.headers, header::kAeth);
  }
  return table;
}

inline constexpr std::array<OpcodeInfo, 256> kOpcodeTable = make_opcode_table();

}  // namespace detail

constexpr const OpcodeInfo& opcode_info(std::uint8_t opcode) { return detail::kOpcodeTable[opcode]; }

// Mellanox's DC transport borrows RD's opcodes, but has 20 bytes of its own and then RC's headers. In what a ConnectX
// sends, the first of them is not zero, where RD has a reserved byte. `bth` is followed by at least one byte.
constexpr bool is_dc(const std::uint8_t* bth) {
  return opcode_info(bth[0]).transport == Transport::kRd && bth[kBthSize] != 0;
}
constexpr OpcodeInfo dc_opcode_info(std::uint8_t opcode) {
  OpcodeInfo info = opcode_info(opcode & 0x1f);
  info.transport = Transport::kRd;
  info.header_bytes += kDcHeaderSize;
  info.reth_offset += kDcHeaderSize;
  info.aeth_offset += kDcHeaderSize;
  return info;
}

// "RC_SEND_ONLY", "CNP", "IB_CNP", "UNKNOWN_0x1F", "VENDOR_0xC0". No two opcodes share a name.
std::string_view opcode_name(std::uint8_t opcode);
// One of those names in either case, or a number.
std::optional<std::uint8_t> parse_opcode(std::string_view text);
// "RC", "UC", "RD", "UD", "CNP", "XRC", "vendor".
std::string_view transport_name(Transport transport);

}  // namespace rocesniff::wire
