#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "rocesniff/wire/aeth.h"
#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/opcode.h"

// Every field of the transport headers, for printing and building. The packet path makes do with Packet.
namespace rocesniff::wire {

struct Bth {
  std::uint8_t opcode = 0;
  bool solicited = false;
  bool migrated = false;
  std::uint8_t pad_count = 0;
  std::uint8_t version = 0;
  std::uint16_t pkey = 0xffff;
  bool fecn = false;
  bool becn = false;
  std::uint8_t reserved6 = 0;
  std::uint32_t dest_qp = 0;
  bool ack_request = false;
  std::uint8_t reserved7 = 0;
  std::uint32_t psn = 0;

  bool operator==(const Bth&) const = default;
};

struct Deth {
  std::uint32_t qkey = 0;
  std::uint32_t source_qp = 0;

  bool operator==(const Deth&) const = default;
};

struct Feth {
  std::uint8_t selectivity = 0;  // 0 is the RETH's range, 1 its whole region.
  std::uint8_t placement = 0;    // Bit 0 is global visibility, bit 1 persistence.

  bool operator==(const Feth&) const = default;
};

struct Reth {
  std::uint64_t address = 0;
  std::uint32_t rkey = 0;
  std::uint32_t length = 0;

  bool operator==(const Reth&) const = default;
};

struct AtomicEth {
  std::uint64_t address = 0;
  std::uint32_t rkey = 0;
  std::uint64_t swap_or_add = 0;
  std::uint64_t compare = 0;

  bool operator==(const AtomicEth&) const = default;
};

struct Aeth {
  std::uint8_t syndrome = kAckNoCredits;
  std::uint32_t msn = 0;

  bool operator==(const Aeth&) const = default;
};

// The BTH's opcode decides which of the others are on the wire.
struct TransportHeaders {
  Bth bth;
  std::uint32_t ee_context = 0;  // RDETH.
  Deth deth;
  std::uint32_t xrc_srq = 0;  // XRCETH.
  Feth feth;
  Reth reth;
  AtomicEth atomic;
  Aeth aeth;
  std::uint64_t atomic_original = 0;  // AtomicAckETH.
  std::uint32_t immediate = 0;
  std::uint32_t invalidate_rkey = 0;  // IETH.
  std::array<std::uint8_t, 16> cnp_reserved{};

  bool operator==(const TransportHeaders&) const = default;
};

struct ParsedHeaders : TransportHeaders {
  std::uint16_t present = 0;  // The headers that were there whole. The others keep their defaults.

  bool has(header::Bit which) const { return (present & which) != 0; }
};

// `bytes` starts at the BTH. Empty if that is not whole.
std::optional<ParsedHeaders> parse_headers(Bytes bytes);
// `out` has room for the BTH and its opcode's header_bytes.
void write_headers(const TransportHeaders& headers, std::uint8_t* out);

}  // namespace rocesniff::wire
