#include "rocesniff/wire/opcode.h"

#include <fmt/core.h>

#include <string>
#include <utility>

#include "rocesniff/base/text.h"

namespace rocesniff::wire {
namespace {

constexpr bool rows_are_in_order() {
  int previous = -1;
  for (const detail::OpcodeRow& row : detail::opcode_rows()) {
    if (row.code <= std::exchange(previous, row.code)) return false;
  }
  return previous <= 0x1f;
}
static_assert(rows_are_in_order(), "each row needs a code of its own, in rising order, without the transport's bits");

std::string make_opcode_name(std::uint8_t opcode) {
  if (opcode == kRoceCnp) return "CNP";
  if (opcode == kInfiniBandCnp) return "IB_CNP";
  const OpcodeInfo& info = opcode_info(opcode);
  for (const detail::OpcodeRow& row : detail::opcode_rows()) {
    if (info.known() && row.code == (opcode & 0x1f)) {
      return fmt::format("{}_{}", transport_name(info.transport), row.name);
    }
  }
  return fmt::format("{}_0x{:02X}", info.transport == Transport::kVendor ? "VENDOR" : "UNKNOWN", opcode);
}

}  // namespace

std::string_view opcode_name(std::uint8_t opcode) {
  static const auto names = [] {
    std::array<std::string, 256> all;
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = make_opcode_name(static_cast<std::uint8_t>(i));
    return all;
  }();
  return names[opcode];
}

std::optional<std::uint8_t> parse_opcode(std::string_view text) {
  const auto number = to_unsigned(text);
  const std::string wanted = lowercase(text);
  for (unsigned i = 0; i < 256; ++i) {
    const auto opcode = static_cast<std::uint8_t>(i);
    if (number ? *number == i : lowercase(opcode_name(opcode)) == wanted) return opcode;
  }
  return std::nullopt;
}

std::string_view transport_name(Transport transport) {
  constexpr std::string_view kNames[] = {"RC", "UC", "RD", "UD", "CNP", "XRC", "vendor"};
  return kNames[static_cast<std::size_t>(transport)];
}

}  // namespace rocesniff::wire
