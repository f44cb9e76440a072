#include "rocesniff/base/time.h"

#include <fmt/core.h>

#include <ctime>
#include <limits>
#include <optional>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff {
namespace {

constexpr Nanos kDay = 24 * kHour;
constexpr std::time_t kLastSecond = std::numeric_limits<Nanos>::max() / kSecond - 2 * kDay / kSecond;

Nanos read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

Nanos take_fraction(const char*& rest) {
  if (*rest != '.') return 0;
  Nanos fraction = 0;
  Nanos scale = kSecond;
  while (*++rest >= '0' && *rest <= '9') fraction += (*rest - '0') * (scale /= 10);
  return fraction;
}

std::optional<Nanos> parse_calendar(const std::string& text, const char* layout, Nanos now) {
  std::tm fields{};
  const std::time_t today = now / kSecond;
  gmtime_r(&today, &fields);
  fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
  const char* rest = strptime(text.c_str(), layout, &fields);
  if (rest == nullptr) return std::nullopt;
  const Nanos fraction = take_fraction(rest);
  std::tm zone{};
  if (*rest != '\0' && ((rest = strptime(rest, " %z", &zone)) == nullptr || *rest != '\0')) return std::nullopt;
  const int day = fields.tm_mday;
  const std::time_t seconds = timegm(&fields) - zone.tm_gmtoff;
  if (seconds < 0 || seconds > kLastSecond || fields.tm_mday != day) return std::nullopt;
  const Nanos time = seconds * kSecond + fraction;
  const bool dated = layout[1] == 'Y';
  return dated ? time : now - ((now - time) % kDay + kDay) % kDay;
}

}  // namespace

Nanos system_now() { return read_clock(CLOCK_REALTIME); }
Nanos steady_now() { return read_clock(CLOCK_MONOTONIC); }
Nanos process_cpu_time() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

std::string format_time(Nanos system_time, int digits) {
  const Nanos fraction = (system_time % kSecond + kSecond) % kSecond;
  const std::time_t seconds = system_time / kSecond - (system_time % kSecond < 0 ? 1 : 0);
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  char calendar[32];
  std::strftime(calendar, sizeof calendar, "%Y-%m-%dT%H:%M:%S", &fields);
  return calendar + fmt::format(".{:09}", fraction).substr(0, digits > 0 ? digits + 1 : 0) + "Z";
}

Nanos parse_time(std::string_view text, Nanos now) {
  const std::string word(trim(text));
  for (const char* layout : {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d",
                             "%H:%M:%S", "%H:%M"}) {
    if (const std::optional<Nanos> time = parse_calendar(word, layout, now)) return *time;
  }
  const std::string whole = word.substr(0, word.find('.'));
  const char* rest = word.c_str() + whole.size();
  const Nanos fraction = take_fraction(rest);
  const std::optional<std::uint64_t> seconds = to_unsigned(whole);
  if (seconds && *seconds <= kLastSecond && *rest == '\0') return static_cast<Nanos>(*seconds) * kSecond + fraction;
  throw UsageError(fmt::format(
      "'{}' is not a time. Write 2026-01-02T03:04:05Z, 03:04:05 (UTC, or add +01:00) or seconds since 1970", word));
}

}  // namespace rocesniff
