#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Text in columns of a given width. It must have been through printable().
namespace rocesniff::tool::live {

inline constexpr std::size_t kAnyWidth = 1 << 16;

enum class Tone { kPlain, kHeading, kSelected, kQuiet, kWarning, kError };

struct Line {
  std::string text;
  Tone tone = Tone::kPlain;
};
using Lines = std::vector<Line>;

struct Column {
  std::string heading;
  std::vector<std::string> cells;
  bool numeric = false;
  int spare = 0;          // Where room is short, columns go: the highest of these first, and 0 never.
  std::size_t least = 0;  // If not 0, it may be cut down to this width.
};

// The heading, then a line for each row.
std::vector<std::string> lay_out(std::vector<Column> columns, std::size_t width);
// Breaks at spaces, and starts later lines with `indent`.
void add_wrapped(Lines& lines, const Line& line, std::size_t width, std::string_view indent = "  ");
// To standard output, at once. Throws Error.
void print_lines(const Lines& lines);

}  // namespace rocesniff::tool::live
