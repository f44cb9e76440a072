#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "rocesniff/wire/bytes.h"

namespace rocesniff::wire {

// A field of a management datagram: where it lies, and how people like to see it.
struct Field {
  enum class Format : std::uint8_t { kNumber, kHex, kFlag, kGid, kText };
  using Meaning = std::string_view (*)(unsigned value);

  std::string_view name;
  std::uint16_t byte = 0;
  std::uint16_t bits = 8;
  std::uint8_t bits_before = 0;  // In its first byte, from the top.
  Format format = Format::kNumber;
  Meaning meaning = nullptr;

  constexpr std::size_t size() const { return (bits_before + bits + 7U) / 8; }
  constexpr bool within(Bytes bytes) const { return byte + size() <= bytes.size(); }

  // For fields of up to eight bytes that lie within `bytes`.
  constexpr std::uint64_t read(Bytes bytes) const {
    std::uint64_t value = 0;
    for (const std::uint8_t part : bytes.subspan(byte, size())) value = value << 8 | part;
    return value >> bits_after() & mask();
  }
  // Its bits must be zero before.
  constexpr void write(MutableBytes bytes, std::uint64_t value) const {
    value = (value & mask()) << bits_after();
    for (std::size_t i = size(); i-- > 0; value >>= 8) bytes[byte + i] |= static_cast<std::uint8_t>(value);
  }

 private:
  constexpr std::size_t bits_after() const { return size() * 8 - bits_before - bits; }
  constexpr std::uint64_t mask() const { return ~std::uint64_t{0} >> (64 - bits); }
};

namespace field {
constexpr Field number(std::string_view name, std::uint16_t byte, std::uint16_t bits, std::uint8_t bits_before = 0) {
  return {name, byte, bits, bits_before};
}
constexpr Field hex(std::string_view name, std::uint16_t byte, std::uint16_t bits, std::uint8_t bits_before = 0) {
  return {name, byte, bits, bits_before, Field::Format::kHex};
}
constexpr Field coded(std::string_view name, Field::Meaning meaning, std::uint16_t byte, std::uint16_t bits,
                      std::uint8_t bits_before = 0) {
  return {name, byte, bits, bits_before, Field::Format::kNumber, meaning};
}
constexpr Field flag(std::string_view name, std::uint16_t byte, std::uint8_t bits_before) {
  return {name, byte, 1, bits_before, Field::Format::kFlag};
}
constexpr Field gid(std::string_view name, std::uint16_t byte) { return {name, byte, 128, 0, Field::Format::kGid}; }
constexpr Field text(std::string_view name, std::uint16_t byte, std::uint16_t size) {
  return {name, byte, static_cast<std::uint16_t>(size * 8), 0, Field::Format::kText};
}
}  // namespace field

// One row of a table that names codes.
struct CodeName {
  unsigned code;
  std::string_view name;
};

constexpr std::string_view name_of(std::span<const CodeName> table, unsigned code, std::string_view otherwise = {}) {
  for (const CodeName& row : table) {
    if (row.code == code) return row.name;
  }
  return otherwise;
}

}  // namespace rocesniff::wire
