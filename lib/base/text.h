#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rocesniff {

// Valid UTF-8 that a terminal shows as it is: control characters and invalid bytes become \xNN.
std::string printable(std::string_view text);
// One word for a POSIX shell, for commands that we suggest.
std::string shell_quoted(std::string_view text);

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

// Decimal, or hexadecimal after 0x. A leading zero does not mean octal.
std::optional<std::uint64_t> to_unsigned(std::string_view text);
// "1 packet", "1,024 packets".
std::string count_of(std::uint64_t count, std::string_view noun);
std::string with_commas(std::uint64_t number);

}  // namespace rocesniff
