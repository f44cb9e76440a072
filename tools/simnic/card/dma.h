#pragma once

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include <cstdint>
#include <cstring>

// A card writes to memory, and not into some core's cache. So do these, where the processor can: the program then pays
// for its misses, and the card's speed does not depend on how far apart the two cores are.
namespace rocesniff::simnic::dma {

inline constexpr std::size_t kLine = 64;

struct alignas(kLine) Line {
  std::uint8_t bytes[kLine];
};

// Both are aligned to a line. Such writes may be seen in any order, up to the next fence().
inline void write_line(std::uint8_t* to, const std::uint8_t* from) {
#if defined(__x86_64__)
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i)
    _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i, _mm_load_si128(reinterpret_cast<const __m128i*>(from) + i));
#else
  std::memcpy(to, from, kLine);
#endif
}

inline void fence() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

// `from` is aligned to a line. What does not fill one goes through the cache.
inline void write(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  std::size_t done = 0;
  if (reinterpret_cast<std::uintptr_t>(to) % kLine == 0) {
    for (; done + kLine <= size; done += kLine) write_line(to + done, from + done);
  }
  if (done < size) std::memcpy(to + done, from + done, size - done);
}

}  // namespace rocesniff::simnic::dma
