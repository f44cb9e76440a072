#include "live/layout.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/report/columns.h"

namespace rocesniff::tool::live {

void add_wrapped(Lines& lines, const Line& line, std::size_t width, std::string_view indent) {
  std::string rest = line.text;
  width = std::max(width, indent.size() + 2);
  while (report::length_of(rest) > width) {
    const std::size_t end = report::offset_of(rest, width);
    const std::size_t space = rest.rfind(' ', end);
    const bool between_words = space != std::string::npos && space > indent.size();
    lines.push_back({rest.substr(0, between_words ? space : end), line.tone});
    rest = std::string(indent) + rest.substr(between_words ? space + 1 : end);
  }
  lines.push_back({rest, line.tone});
}

void print_lines(const Lines& lines) {
  std::string text;
  for (const Line& line : lines) text += line.text + '\n';
  if (const int error = write_all(STDOUT_FILENO, text.data(), text.size()); error != 0) {
    throw Error(fmt::format("cannot write to standard output: {}", errno_text(error)));
  }
}

}  // namespace rocesniff::tool::live
