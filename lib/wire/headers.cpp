#include "rocesniff/wire/headers.h"

#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::wire {
namespace {

Bth read_bth(const std::uint8_t* at) {
  return {.opcode = at[0],
          .solicited = (at[1] & 0x80) != 0,
          .migrated = (at[1] & 0x40) != 0,
          .pad_count = static_cast<std::uint8_t>(at[1] >> 4 & 3),
          .version = static_cast<std::uint8_t>(at[1] & 0x0f),
          .pkey = load16(at + 2),
          .fecn = (at[4] & 0x80) != 0,
          .becn = (at[4] & 0x40) != 0,
          .reserved6 = static_cast<std::uint8_t>(at[4] & 0x3f),
          .dest_qp = load24(at + 5),
          .ack_request = (at[8] & 0x80) != 0,
          .reserved7 = static_cast<std::uint8_t>(at[8] & 0x7f),
          .psn = load24(at + 9)};
}

void write_bth(const Bth& bth, std::uint8_t* at) {
  at[0] = bth.opcode;
  at[1] = bth.solicited << 7 | bth.migrated << 6 | (bth.pad_count & 3) << 4 | (bth.version & 0x0f);
  store16(at + 2, bth.pkey);
  at[4] = bth.fecn << 7 | bth.becn << 6 | (bth.reserved6 & 0x3f);
  store24(at + 5, bth.dest_qp);
  at[8] = bth.ack_request << 7 | (bth.reserved7 & 0x7f);
  store24(at + 9, bth.psn);
}

void read_extension(header::Bit which, const std::uint8_t* at, TransportHeaders& to) {
  switch (which) {
    case header::kRdeth: to.ee_context = load24(at + 1); break;
    case header::kDeth: to.deth = {load32(at), load24(at + 5)}; break;
    case header::kXrceth: to.xrc_srq = load24(at + 1); break;
    case header::kFeth:
      to.feth = {static_cast<std::uint8_t>(at[3] >> 4 & 3), static_cast<std::uint8_t>(at[3] & 0x0f)};
      break;
    case header::kReth: to.reth = {load64(at), load32(at + 8), load32(at + 12)}; break;
    case header::kAtomicEth: to.atomic = {load64(at), load32(at + 8), load64(at + 12), load64(at + 20)}; break;
    case header::kAeth: to.aeth = {at[0], load24(at + 1)}; break;
    case header::kAtomicAckEth: to.atomic_original = load64(at); break;
    case header::kImmediate: to.immediate = load32(at); break;
    case header::kIeth: to.invalidate_rkey = load32(at); break;
    case header::kCnpReserved: std::memcpy(to.cnp_reserved.data(), at, to.cnp_reserved.size()); break;
    case header::kPayload: break;
  }
}

void write_extension(header::Bit which, const TransportHeaders& from, std::uint8_t* at) {
  switch (which) {
    case header::kRdeth: store32(at, from.ee_context & kMaxQp); break;
    case header::kDeth:
      store32(at, from.deth.qkey);
      store32(at + 4, from.deth.source_qp & kMaxQp);
      break;
    case header::kXrceth: store32(at, from.xrc_srq & kMaxQp); break;
    case header::kFeth: store32(at, (from.feth.selectivity & 3) << 4 | (from.feth.placement & 0x0f)); break;
    case header::kReth:
      store64(at, from.reth.address);
      store32(at + 8, from.reth.rkey);
      store32(at + 12, from.reth.length);
      break;
    case header::kAtomicEth:
      store64(at, from.atomic.address);
      store32(at + 8, from.atomic.rkey);
      store64(at + 12, from.atomic.swap_or_add);
      store64(at + 20, from.atomic.compare);
      break;
    case header::kAeth: store32(at, std::uint32_t{from.aeth.syndrome} << 24 | (from.aeth.msn & kPsnMask)); break;
    case header::kAtomicAckEth: store64(at, from.atomic_original); break;
    case header::kImmediate: store32(at, from.immediate); break;
    case header::kIeth: store32(at, from.invalidate_rkey); break;
    case header::kCnpReserved: std::memcpy(at, from.cnp_reserved.data(), from.cnp_reserved.size()); break;
    case header::kPayload: break;
  }
}

// Calls visit(header, offset from the BTH, size) for each of the opcode's headers.
template <typename Visit>
void for_each_extension(std::uint8_t opcode, bool dc, Visit visit) {
  std::size_t offset = dc ? kBthSize + kDcHeaderSize : kBthSize;
  const unsigned headers = dc ? dc_opcode_info(opcode).headers : opcode_info(opcode).headers;
  for (unsigned left = headers & (header::kPayload - 1); left != 0; left &= left - 1) {
    const int index = std::countr_zero(left);
    visit(static_cast<header::Bit>(1U << index), offset, header::kSizes[index]);
    offset += header::kSizes[index];
  }
}

}  // namespace

std::optional<ParsedHeaders> parse_headers(Bytes bytes) {
  if (bytes.size() < kBthSize) return std::nullopt;
  ParsedHeaders parsed;
  parsed.bth = read_bth(bytes.data());
  const bool dc = bytes.size() > kBthSize && is_dc(bytes.data());
  for_each_extension(parsed.bth.opcode, dc, [&](header::Bit which, std::size_t offset, std::size_t size) {
    if (offset + size > bytes.size()) return;
    read_extension(which, bytes.data() + offset, parsed);
    parsed.present |= which;
  });
  return parsed;
}

void write_headers(const TransportHeaders& headers, std::uint8_t* out) {
  write_bth(headers.bth, out);
  for_each_extension(headers.bth.opcode, /*dc=*/false,
                     [&](header::Bit which, std::size_t offset, std::size_t /*size*/) {
                       write_extension(which, headers, out + offset);
                     });
}

}  // namespace rocesniff::wire
