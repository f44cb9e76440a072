#include "rocesniff/base/units.h"

#include <gtest/gtest.h>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff {
namespace {

TEST(Units, Sizes) {
  EXPECT_EQ(parse_size("256M"), 268435456U);
  EXPECT_EQ(parse_size("1GiB"), 1073741824U);
  EXPECT_EQ(parse_size(" 1.5 kb"), 1536U);
  EXPECT_EQ(parse_size("010"), 10U);
  for (const char* bad : {"", "-1", "M", "1,5G", "1e3", "1.2.3", "9999999999T", "1Q"}) {
    EXPECT_THROW(parse_size(bad), UsageError) << bad;
  }
  EXPECT_EQ(format_size(1536), "1.5 KiB");
}

TEST(Units, Durations) {
  EXPECT_EQ(parse_duration("90"), 90 * kSecond);
  EXPECT_EQ(parse_duration("1h30m"), 90 * kMinute);
  EXPECT_EQ(parse_duration("0.25 ms"), 250'000);
  for (const char* bad : {"", "s", "5x", "1h30", "-2s", "999999999d"})
    EXPECT_THROW(parse_duration(bad), UsageError) << bad;
  EXPECT_EQ(format_duration(655'360'000), "655 ms");
}

TEST(Units, RatesTellBitsFromBytes) {
  EXPECT_EQ(parse_byte_rate("10Gb/s"), 1'250'000'000U);
  EXPECT_EQ(parse_byte_rate("8 Mbps"), 1'000'000U);
  EXPECT_EQ(parse_byte_rate("1GB/s"), 1073741824U);
  EXPECT_EQ(parse_byte_rate("1M"), 1048576U);
  EXPECT_EQ(format_bit_rate(1.25e9), "10 Gb/s");
}

TEST(Units, Counts) {
  EXPECT_EQ(parse_count("0x12a"), 298U);
  EXPECT_EQ(parse_count("2.5M"), 2'500'000U);
  for (const char* bad : {"", "-1", "1.5", "1.000", "1,000"}) EXPECT_THROW(parse_count(bad), UsageError) << bad;
  EXPECT_THROW(parse_count("9", 0, 8), UsageError);
}

TEST(Units, Reals) {
  EXPECT_EQ(parse_real("-2.5", -10, 10), -2.5);
  for (const char* bad : {"-1", "11", "1,5", "nan", ""}) EXPECT_THROW(parse_real(bad, 0, 10), UsageError) << bad;
}

TEST(Time, FormatsAndParses) {
  const Nanos time = 1'767'323'045'123'456'789;  // date -ud @1767323045
  EXPECT_EQ(format_time(time), "2026-01-02T03:04:05.123456789Z");
  EXPECT_EQ(format_time(time, 0), "2026-01-02T03:04:05Z");
  for (const char* text : {"2026-01-02T03:04:05.123456789Z", "2026-01-02 04:04:05.123456789+01:00",
                           "03:04:05.123456789", "1767323045.123456789"}) {
    EXPECT_EQ(parse_time(text, time + 23 * kHour), time) << text;
  }
  for (const char* bad : {"", "yesterday", "2026-02-30", "01/02/2026"})
    EXPECT_THROW(parse_time(bad, time), UsageError) << bad;
}

TEST(Text, StaysText) {
  EXPECT_EQ(printable("µs \x1b[2J\n\xff\xc2\x9b"), "µs \\x1b[2J\\x0a\\xff\\xc2\\x9b");
  EXPECT_EQ(shell_quoted("mlx5_0"), "mlx5_0");
  EXPECT_EQ(shell_quoted("a'; rm"), "'a'\\''; rm'");
  EXPECT_EQ(count_of(1234567, "packet"), "1,234,567 packets");
}

}  // namespace
}  // namespace rocesniff
