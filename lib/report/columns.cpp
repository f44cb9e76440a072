#include "rocesniff/report/columns.h"

#include <algorithm>

namespace rocesniff::report {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

// A cut takes the middle: the ends tell addresses and processes apart.
std::string fitted(const std::string& text, std::size_t width, bool right) {
  const std::size_t length = length_of(text);
  if (length <= width) return right ? std::string(width - length, ' ') + text : text + std::string(width - length, ' ');
  const std::size_t tail = (width - 1) / 2;
  return text.substr(0, offset_of(text, width - 1 - tail)) + '~' + text.substr(offset_of(text, length - tail));
}

std::size_t natural_width(const Column& column) {
  std::size_t width = length_of(column.heading);
  for (const std::string& cell : column.cells) width = std::max(width, length_of(cell));
  return width;
}

std::size_t least_width(const Column& column) {
  return column.least == 0 ? natural_width(column) : std::min(column.least, natural_width(column));
}

std::size_t table_width(const std::vector<Column>& columns, std::size_t (*width_of)(const Column&), std::size_t gap) {
  std::size_t total = 0;
  for (const Column& column : columns) total += width_of(column) + gap;
  return total - gap;
}

}  // namespace

std::size_t length_of(std::string_view text) {
  return static_cast<std::size_t>(std::count_if(text.begin(), text.end(), starts_character));
}

std::size_t offset_of(std::string_view text, std::size_t index) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (starts_character(text[at]) && index-- == 0) return at;
  }
  return text.size();
}

std::vector<std::string> lay_out(std::vector<Column> columns, std::size_t width) {
  while (table_width(columns, least_width, 1) > width) {
    const auto sparest = std::max_element(columns.begin(), columns.end(),
                                          [](const Column& a, const Column& b) { return a.spare < b.spare; });
    if (sparest->spare == 0) break;
    columns.erase(sparest);
  }
  const std::size_t gap = table_width(columns, natural_width, 2) <= width ? 2 : 1;
  std::size_t excess = std::max(table_width(columns, natural_width, gap), width) - width;

  std::vector<std::string> lines(columns.front().cells.size() + 1);
  for (const Column& column : columns) {
    const std::size_t cut = std::min(excess, natural_width(column) - least_width(column));
    const std::size_t own = natural_width(column) - cut;
    excess -= cut;
    for (std::size_t row = 0; row < lines.size(); ++row) {
      lines[row] += fitted(row == 0 ? column.heading : column.cells[row - 1], own, column.numeric);
      lines[row].append(gap, ' ');
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace rocesniff::report
