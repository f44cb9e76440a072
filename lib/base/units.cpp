#include "rocesniff/base/units.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

constexpr double kLargestQuantity = 4e18;  // Two of them still add up inside an int64_t.

// Takes a leading number that has no sign and no exponent.
std::optional<double> take_number(std::string_view& text) {
  const std::size_t length = std::min(text.find_first_not_of("0123456789."), text.size());
  double value = 0;
  const std::from_chars_result parsed = std::from_chars(text.data(), text.data() + length, value);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + length) return std::nullopt;
  text = trim(text.substr(length));
  return value;
}

// A number, then perhaps k, m, g or t in powers of `base`, then one of the endings.
std::optional<double> prefixed(std::string_view text, double base, std::initializer_list<std::string_view> endings) {
  const std::string lower = lowercase(trim(text));
  std::string_view rest = lower;
  std::optional<double> value = take_number(rest);
  if (!value) return std::nullopt;
  if (const std::size_t power = rest.empty() ? rest.npos : std::string_view("kmgt").find(rest[0]); power != rest.npos) {
    *value *= std::pow(base, static_cast<double>(power + 1));
    rest.remove_prefix(1);
  }
  for (const std::string_view ending : endings) {
    if (rest == ending && *value <= kLargestQuantity) return value;
  }
  return std::nullopt;
}

std::string three_digits(double value, std::span<const Unit> ascending) {
  const Unit* unit = &ascending.front();
  for (const Unit& larger : ascending) {
    if (std::abs(value) >= larger.scale * 0.9995) unit = &larger;
  }
  value /= unit->scale;
  return std::abs(value) >= 100 ? fmt::format("{:.0f} {}", value, unit->name)
                                : fmt::format("{:.3g} {}", value, unit->name);
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  if (const std::optional<double> bytes = prefixed(text, 1024, {"", "b", "i", "ib"})) return std::llround(*bytes);
  throw UsageError(fmt::format("'{}' is not a size. Write it like 4096, 256M or 1GiB", text));
}

Nanos parse_duration(std::string_view text) {
  static constexpr Unit kUnits[] = {{"ns", 1},    {"us", 1e3}, {"µs", 1e3},   {"ms", 1e6},   {"s", 1e9},
                                    {"sec", 1e9}, {"m", 6e10}, {"min", 6e10}, {"h", 3.6e12}, {"d", 8.64e13}};
  const std::string lower = lowercase(trim(text));
  std::string_view rest = lower;
  double total = 0;
  for (bool first = true; const std::optional<double> number = take_number(rest); first = false) {
    const std::string_view name = rest.substr(0, rest.find_first_of("0123456789 "));
    double scale = first && rest.empty() ? 1e9 : 0;
    for (const Unit& unit : kUnits) scale = unit.name == name ? unit.scale : scale;
    total += *number * scale;
    if (scale == 0 || total > kLargestQuantity) break;
    rest = trim(rest.substr(name.size()));
    if (rest.empty()) return std::llround(total);
  }
  throw UsageError(fmt::format("'{}' is not a duration. Write it like 250ms, 90s, 5m or 2h", text));
}

std::uint64_t parse_byte_rate(std::string_view text) {
  // Only the case of the b tells Gb/s from GB/s.
  const bool bytes = text.find('B') != std::string_view::npos && lowercase(text).find("bit") == std::string::npos;
  if (const std::optional<double> bits = prefixed(text, 1000, {"b", "b/s", "bps", "bit", "bit/s"}); bits && !bytes) {
    return std::llround(*bits / 8);
  }
  if (const std::optional<double> size = prefixed(text, 1024, {"", "b", "i", "ib", "/s", "b/s", "ib/s", "bps"})) {
    return std::llround(*size);
  }
  throw UsageError(fmt::format("'{}' is not a rate. Write bits like 10Gb/s, or bytes a second like 100M", text));
}

std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
  std::optional<std::uint64_t> count = to_unsigned(trim(text));
  // "1.000" may be a thousand, so a point counts only before a prefix.
  if (const std::optional<double> scaled = prefixed(text, 1000, {""});
      !count && scaled && trim(text).back() > '9' && std::abs(*scaled - std::round(*scaled)) < 1e-3) {
    count = std::llround(*scaled);
  }
  if (!count) throw UsageError(fmt::format("'{}' is not a whole number. Write it like 250, 0xfa or 10k", text));
  if (*count < least) throw UsageError(fmt::format("{} is too small: the least is {}", *count, least));
  if (*count > most) throw UsageError(fmt::format("{} is too large: the most is {}", *count, most));
  return *count;
}

double parse_real(std::string_view text, double least, double most) {
  std::string_view rest = trim(text);
  const bool negative = rest.starts_with('-');
  if (negative) rest.remove_prefix(1);
  std::optional<double> value = take_number(rest);
  if (value && negative) value = -*value;
  if (value && rest.empty() && *value >= least && *value <= most) return *value;
  throw UsageError(fmt::format("'{}' is not a number from {} to {}", text, least, most));
}

bool parse_switch(std::string_view text) {
  const std::string word = lowercase(trim(text));
  if (word == "on" || word == "yes" || word == "true" || word == "1") return true;
  if (word == "off" || word == "no" || word == "false" || word == "0") return false;
  throw UsageError(fmt::format("'{}' is neither on nor off", text));
}

std::string format_size(std::uint64_t bytes) {
  static constexpr Unit kUnits[] = {{"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
  return three_digits(static_cast<double>(bytes), kUnits);
}

std::string format_duration(Nanos duration) {
  static constexpr Unit kUnits[] = {{"ns", 1}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 6e10}, {"h", 3.6e12}};
  return duration == 0 ? "0 s" : three_digits(static_cast<double>(duration), kUnits);
}

std::string format_bit_rate(double bytes_per_second) {
  static constexpr Unit kUnits[] = {{"b/s", 1}, {"kb/s", 1e3}, {"Mb/s", 1e6}, {"Gb/s", 1e9}, {"Tb/s", 1e12}};
  return three_digits(bytes_per_second * 8, kUnits);
}

}  // namespace rocesniff
