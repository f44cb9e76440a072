#include "config_file.h"

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"

namespace rocesniff::service {
namespace {

void require_utf8(std::string_view line) {
  try {
    std::ignore = nlohmann::json(line).dump();
    if (line.find_first_of(std::string_view("\0\r", 2)) == std::string_view::npos) return;
  } catch (const nlohmann::json::type_error&) {  // It refuses all that is not UTF-8.
  }
  throw UsageError("this is not UTF-8 text with LF or CRLF line ends. Save the file as UTF-8");
}

// Undoes what pasting from a web page does, and drops a byte order mark.
std::string as_typed(std::string_view text) {
  static constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
      {"\ufeff", ""}, {"\u200b", ""}, {"\u00a0", " "}, {"\u201c", "\""}, {"\u201d", "\""}};
  std::string plain;
  for (std::string_view rest = text; !rest.empty();) {
    const auto* found = std::find_if(std::begin(kReplacements), std::end(kReplacements),
                                     [rest](const auto& pair) { return rest.starts_with(pair.first); });
    plain += found != std::end(kReplacements) ? found->second : rest.substr(0, 1);
    rest.remove_prefix(found != std::end(kReplacements) ? found->first.size() : 1);
  }
  return plain;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])}));
    }
  }
  return row.back();
}

const Setting& setting_named(std::string_view written) {
  constexpr std::size_t kLongestKeyShown = 60;
  written = written.substr(0, kLongestKeyShown);
  std::string key = lowercase(written.starts_with("--") ? written.substr(2) : written);
  std::replace(key.begin(), key.end(), '_', '-');
  if (const Setting* setting = find_setting(key)) return *setting;
  const std::span<const Setting> table = setting_table();
  const Setting& nearest = *std::min_element(table.begin(), table.end(), [&key](const Setting& a, const Setting& b) {
    return edit_distance(key, a.name) < edit_distance(key, b.name);
  });
  throw UsageError(fmt::format("there is no setting '{}'. {}", written,
                               edit_distance(key, nearest.name) <= 3
                                   ? fmt::format("Did you mean '{}'?", nearest.name)
                                   : "Write key = value, where the keys are the long flags of rocesniffd --help"));
}

bool starts_comment(std::string_view text) { return text.starts_with('#') || text.starts_with(';'); }

// Without its quotes, or the comment after it.
std::string value_in(std::string_view text) {
  if (text.starts_with('"') || text.starts_with('\'')) {
    const std::size_t close = text.find(text[0], 1);
    if (close == std::string_view::npos) throw UsageError("the quote is not closed");
    const std::string_view after = trim(text.substr(close + 1));
    if (!after.empty() && !starts_comment(after))
      throw UsageError("there is more after the closing quote. Give one value");
    return std::string(text.substr(1, close - 1));
  }
  if (starts_comment(text)) return "";
  const std::size_t comment = std::min({text.find(" #"), text.find("\t#"), text.find(" ;"), text.find("\t;")});
  return std::string(trim(text.substr(0, comment)));
}

// ["a", "b"], as TOML has it.
std::string list_in(std::string_view text) {
  std::string items = value_in(text);
  if (!items.starts_with('[') || !items.ends_with(']')) return items;
  std::erase_if(items, [](char c) { return c == '"' || c == '\''; });
  return items.substr(1, items.size() - 2);
}

Assignment parse_line(std::string_view line) {
  const std::size_t key_end = std::min(line.find_first_of("=: \t"), line.size());
  const Setting& setting = setting_named(line.substr(0, key_end));
  std::string_view rest = trim(line.substr(key_end));
  if (setting.value_name.empty() && (rest.empty() || starts_comment(rest))) return {&setting, "on"};
  if (!rest.starts_with('='))
    throw UsageError(fmt::format("the = is missing. Write {} = {}", setting.name,
                                 setting.value_name.empty() ? "on" : setting.value_name));
  rest = trim(rest.substr(1));
  return {&setting, setting.has(Setting::kList) ? list_in(rest) : value_in(rest)};
}

}  // namespace

Assignments parse_config(std::string_view content, const std::string& file_name) {
  const std::string text = as_typed(content);
  Assignments assignments;
  std::size_t number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    line = trim(line);
    try {
      require_utf8(line);
      if (line.empty() || starts_comment(line)) continue;
      assignments.push_back(parse_line(line));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}:{}: {}", file_name, number, error.what()));
    }
    assignments.back().origin = fmt::format("{}:{}: {}", file_name, number, assignments.back().setting->name);
  }
  return assignments;
}

Assignments read_config(const std::string& path) {
  const std::optional<std::string> content = read_file(path);
  if (!content)
    throw UsageError(fmt::format("cannot read {}: {}. Check the path given to --config", path, errno_text(errno)));
  Assignments assignments = parse_config(*content, path);
  for (const Setting& setting : setting_table()) {
    const Assignment* earlier = nullptr;
    for (const Assignment& each : assignments) {
      if (each.setting != &setting || setting.has(Setting::kRepeats)) continue;
      if (earlier != nullptr)
        log::warn("{} is set again, and overrides {} = {}", each.origin, earlier->origin, earlier->value);
      earlier = &each;
    }
  }
  return assignments;
}

}  // namespace rocesniff::service
