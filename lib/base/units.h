#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "rocesniff/base/time.h"

// Quantities as users type and read them. The parsers throw UsageError with an example of what would do.
namespace rocesniff {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

// "256M", "1GiB", "4 GB": all powers of 1024.
std::uint64_t parse_size(std::string_view text);
// "90s", "5m", "1.5h", "1h30m", "250ms"; a bare number is seconds.
Nanos parse_duration(std::string_view text);
// "10Gb/s" and "10Gbps" are bits; "100M" and "1GiB/s" are sizes a second. Returns bytes a second.
std::uint64_t parse_byte_rate(std::string_view text);
// "1000", "0x3e8", "1k", "2.5M": powers of 1000.
std::uint64_t parse_count(std::string_view text, std::uint64_t least = 0,
                          std::uint64_t most = std::numeric_limits<std::uint64_t>::max());
double parse_real(std::string_view text, double least, double most);
// on/off, yes/no, true/false, 1/0.
bool parse_switch(std::string_view text);

std::string format_size(std::uint64_t bytes);          // "1.5 GiB"
std::string format_duration(Nanos duration);           // "655 ms"
std::string format_bit_rate(double bytes_per_second);  // "12.5 Gb/s"

}  // namespace rocesniff
