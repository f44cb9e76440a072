#include "explain/log_time.h"

#include <algorithm>
#include <cctype>
#include <ctime>
#include <string>

#include "rocesniff/base/text.h"

namespace rocesniff::tool {
namespace {

// In `shape`, '0' stands for any digit.
bool has_shape(std::string_view text, std::string_view shape) {
  const auto fits = [](unsigned char wanted, unsigned char c) {
    return wanted == '0' ? std::isdigit(c) != 0 : wanted == c;
  };
  return text.size() >= shape.size() && std::equal(shape.begin(), shape.end(), text.begin(), fits);
}

bool ends_in_shape(std::string_view text, std::string_view shape) {
  return text.size() >= shape.size() && has_shape(text.substr(text.size() - shape.size()), shape);
}

bool parse_whole(std::string_view text, const char* layout, std::tm& fields) {
  const std::string copy(text);
  const char* rest = strptime(copy.c_str(), layout, &fields);
  return rest != nullptr && *rest == '\0';
}

// The date that `before` ends in. It leaves tm_year alone if there is no year.
bool read_date(std::string_view before, std::tm& fields) {
  const auto last = [&](std::size_t size) { return before.substr(before.size() - size); };
  if (ends_in_shape(before, "0000-00-00")) return parse_whole(last(10), "%Y-%m-%d", fields);
  if (ends_in_shape(before, "0000/00/00")) return parse_whole(last(10), "%Y/%m/%d", fields);
  if (before.size() >= 6 && std::isalpha(static_cast<unsigned char>(last(6)[0])) != 0 && last(6)[3] == ' ' &&
      parse_whole(last(6), "%b %d", fields)) {
    return true;
  }
  // A severity letter, then YYYYMMDD or MMDD. PyTorch does not pad the month.
  const std::size_t letter = before.find_last_not_of("0123456789");
  if (letter == before.npos || std::string_view("IWEF").find(before[letter]) == before.npos) return false;
  const std::string digits(before.substr(letter + 1));
  if (digits.size() == 8) return parse_whole(digits, "%Y%m%d", fields);
  return (digits.size() == 3 || digits.size() == 4) &&
         parse_whole(digits.size() == 3 ? "0" + digits : digits, "%m%d", fields);
}

// `after` is what follows the seconds.
std::optional<Nanos> to_system_time(std::tm fields, std::string_view after) {
  Nanos fraction = 0;
  if (has_shape(after, ".0") || has_shape(after, ",0")) {
    after.remove_prefix(1);
    for (Nanos scale = kSecond / 10; has_shape(after, "0"); scale /= 10, after.remove_prefix(1)) {
      fraction += (after[0] - '0') * scale;
    }
  }
  if (has_shape(after, " +0000") || has_shape(after, " -0000") || after.starts_with(" UTC")) after.remove_prefix(1);
  std::tm zone{};
  const bool zoned =
      after.starts_with("UTC") ||
      (!after.starts_with(' ') && strptime(std::string(after.substr(0, 6)).c_str(), "%z", &zone) != nullptr);
  fields.tm_isdst = -1;
  const std::time_t seconds = zoned ? timegm(&fields) - zone.tm_gmtoff : std::mktime(&fields);
  constexpr std::time_t kYear2200 = 7'258'118'400;
  if (seconds <= 0 || seconds > kYear2200) return std::nullopt;
  return seconds * kSecond + fraction;
}

std::optional<Nanos> calendar_time(std::string_view before, std::string_view clock, Nanos now) {
  constexpr int kNoYear = -1;
  std::tm fields{.tm_year = kNoYear};
  if (!read_date(before, fields) || !parse_whole(clock.substr(0, 8), "%H:%M:%S", fields)) return std::nullopt;
  const std::string_view after = clock.substr(8);
  if (fields.tm_year == kNoYear && has_shape(after, " 0000]")) parse_whole(after.substr(1, 4), "%Y", fields);
  if (fields.tm_year != kNoYear) return to_system_time(fields, after);

  const Nanos latest = now + 24 * kHour;
  const std::time_t seconds = latest / kSecond;
  std::tm today{};
  fields.tm_year = gmtime_r(&seconds, &today)->tm_year;
  if (to_system_time(fields, after) > latest) --fields.tm_year;
  return to_system_time(fields, after);
}

}  // namespace

std::optional<Nanos> find_log_time(std::string_view line, Nanos now) {
  for (std::size_t colon = line.find(':', 4); colon != line.npos; colon = line.find(':', colon + 1)) {
    const std::string_view clock = line.substr(colon - 2);
    if (!has_shape(clock, "00:00:00")) continue;
    if (const std::optional<Nanos> time = calendar_time(line.substr(0, colon - 3), clock, now)) return time;
  }
  for (std::size_t bracket = line.find("[1"); bracket != line.npos; bracket = line.find("[1", bracket + 1)) {
    if (!has_shape(line.substr(bracket), "[0000000000.000000]")) continue;
    return parse_time(line.substr(bracket + 1, 17), now);
  }
  return std::nullopt;
}

}  // namespace rocesniff::tool
