#include "rocesniff/serve/api/arguments.h"

#include <fmt/format.h>

#include <algorithm>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"

namespace rocesniff::serve {
namespace {

// A percent sign that starts no escape stands for itself.
std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool escape = text[i] == '%' && i + 2 < text.size();
    if (const auto byte = escape ? to_unsigned(fmt::format("0x{}", text.substr(i + 1, 2))) : std::nullopt) {
      plain += static_cast<char>(*byte);
      i += 2;
    } else {
      plain += text[i] == '+' ? ' ' : text[i];
    }
  }
  return plain;
}

}  // namespace

Arguments Arguments::from_query(std::string_view query) {
  Arguments arguments;
  for (const std::string_view pair : split(query, '&')) {
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    arguments.set(percent_decoded(pair.substr(0, equals)),
                  equals == std::string_view::npos ? "on" : percent_decoded(pair.substr(equals + 1)));
  }
  return arguments;
}

void Arguments::allow_only(std::initializer_list<std::string_view> names) const {
  for (const auto& entry : values_) {
    if (std::find(names.begin(), names.end(), entry.first) != names.end()) continue;
    throw UsageError(fmt::format("'{}' means nothing here. Try {}.", entry.first, fmt::join(names, ", ")));
  }
}

std::string Arguments::text(const std::string& name, const std::string& otherwise) const {
  return has(name) ? values_.at(name) : otherwise;
}

std::uint64_t Arguments::number(const std::string& name, std::uint64_t otherwise, std::uint64_t most) const {
  try {
    return has(name) ? parse_count(values_.at(name), 0, most) : otherwise;
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", name, error.what()));
  }
}

bool Arguments::flag(const std::string& name) const { return parse_switch(text(name, "off")); }

}  // namespace rocesniff::serve
