#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Tables for a terminal. Their text must have been through printable().
namespace rocesniff::report {

struct Column {
  std::string heading;
  std::vector<std::string> cells;
  bool numeric = false;
  int spare = 0;          // Where room is short, columns go: the highest of these first, and 0 never.
  std::size_t least = 0;  // If not 0, it may be cut down to this width.
};

// In characters of UTF-8.
std::size_t length_of(std::string_view text);
// The first byte of the character with this index.
std::size_t offset_of(std::string_view text, std::size_t index);
// The heading, then a line for each row.
std::vector<std::string> lay_out(std::vector<Column> columns, std::size_t width);

}  // namespace rocesniff::report
