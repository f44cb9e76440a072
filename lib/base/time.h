#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rocesniff {

// A time or a duration in nanoseconds. System time counts from 1970, UTC.
using Nanos = std::int64_t;

inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;
inline constexpr Nanos kMinute = 60 * kSecond;
inline constexpr Nanos kHour = 60 * kMinute;

constexpr double to_seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

Nanos system_now();
Nanos steady_now();
// CPU time used by all threads of this process.
Nanos process_cpu_time();

// "2026-01-02T03:04:05.123456789Z", with that many digits of the second.
std::string format_time(Nanos system_time, int digits = 9);
// RFC 3339, "2026-01-02 03:04[:05[.f]]", a date, "03:04[:05[.f]]" (its latest occurrence up to `now`) or seconds since
// 1970. UTC unless an offset is given. Throws UsageError.
Nanos parse_time(std::string_view text, Nanos now);

}  // namespace rocesniff
