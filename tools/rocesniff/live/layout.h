#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Lines of a given width. Their text must have been through printable().
namespace rocesniff::tool::live {

inline constexpr std::size_t kAnyWidth = 1 << 16;

enum class Tone { kPlain, kHeading, kSelected, kQuiet, kWarning, kError };

struct Line {
  std::string text;
  Tone tone = Tone::kPlain;
};
using Lines = std::vector<Line>;

// Breaks at spaces, and starts later lines with `indent`.
void add_wrapped(Lines& lines, const Line& line, std::size_t width, std::string_view indent = "  ");
// To standard output, at once. Throws Error.
void print_lines(const Lines& lines);

}  // namespace rocesniff::tool::live
