#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

// Big-endian fields at any alignment. The caller has checked that the bytes are there.
namespace rocesniff::wire {

static_assert(std::endian::native == std::endian::little, "the loads below swap bytes unconditionally");

using Bytes = std::span<const std::uint8_t>;
using MutableBytes = std::span<std::uint8_t>;

template <typename T>
T load_native(const std::uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}
template <typename T>
void store_native(std::uint8_t* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

inline std::uint16_t load16(const std::uint8_t* at) { return __builtin_bswap16(load_native<std::uint16_t>(at)); }
inline std::uint32_t load24(const std::uint8_t* at) { return std::uint32_t{at[0]} << 16 | load16(at + 1); }
inline std::uint32_t load32(const std::uint8_t* at) { return __builtin_bswap32(load_native<std::uint32_t>(at)); }
inline std::uint64_t load64(const std::uint8_t* at) { return __builtin_bswap64(load_native<std::uint64_t>(at)); }

inline void store16(std::uint8_t* at, std::uint16_t value) { store_native(at, __builtin_bswap16(value)); }
inline void store24(std::uint8_t* at, std::uint32_t value) {
  at[0] = static_cast<std::uint8_t>(value >> 16);
  store16(at + 1, static_cast<std::uint16_t>(value));
}
inline void store32(std::uint8_t* at, std::uint32_t value) { store_native(at, __builtin_bswap32(value)); }
inline void store64(std::uint8_t* at, std::uint64_t value) { store_native(at, __builtin_bswap64(value)); }

}  // namespace rocesniff::wire
