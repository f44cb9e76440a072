#include "rocesniff/serve/api/filter.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

constexpr std::string_view kFillerWords[] = {"",   "qp", "pid", "udp", "source", "port", "path", "from",
                                             "to", "on", "?",   "->",  "<->",    "→",    "↔",    "·"};
constexpr std::string_view kPathPrefix = "path:";

// Without the punctuation of a sentence that it was copied from.
std::string bare_word(std::string_view word) { return lowercase(word.substr(0, word.find_last_not_of(",;") + 1)); }

}  // namespace

Filter::Filter(std::string_view text) {
  std::string spaced(text);
  std::replace(spaced.begin(), spaced.end(), '\t', ' ');  // A table's row is copied with tabs.
  for (const std::string_view typed : split(spaced, ' ')) {
    const std::string word = bare_word(typed);
    if (std::find(std::begin(kFillerWords), std::end(kFillerWords), word) != std::end(kFillerWords)) continue;
    if (words_.size() == kMostWords) throw UsageError(fmt::format("a filter takes {} words at most.", kMostWords));
    Word& added = words_.emplace_back(Word{word, wire::Network::parse(word), to_unsigned(word)});
    if (!word.starts_with("0x")) added.source_port = added.number;
    if (word.starts_with(kPathPrefix)) added.source_port = to_unsigned(word.substr(kPathPrefix.size()));
  }
}

bool Filter::matches(std::span<const analysis::Endpoint> ends, const host::Owner* owner,
                     std::initializer_list<std::string_view> names, std::span<const std::uint16_t> source_ports) const {
  return std::all_of(words_.begin(), words_.end(), [&](const Word& word) {
    return std::find(source_ports.begin(), source_ports.end(), word.source_port) != source_ports.end() ||
           std::any_of(names.begin(), names.end(), [&word](std::string_view name) { return word.is_in(name); }) ||
           std::any_of(ends.begin(), ends.end(), [&word](const auto& end) { return word.matches(end); }) ||
           (owner != nullptr && word.matches(*owner));
  });
}

bool Filter::Word::is_in(std::string_view name) const {
  const auto same = [](unsigned char found, unsigned char wanted) { return std::tolower(found) == wanted; };
  return !number && !network && std::search(name.begin(), name.end(), text.begin(), text.end(), same) != name.end();
}

bool Filter::Word::matches(const analysis::Endpoint& end) const {
  if (network) return network->contains(end.address);
  if (number) return end.qp == *number;
  return text.find_first_of(".:") != std::string::npos && is_in(end.address.to_string());
}

bool Filter::Word::matches(const host::Owner& owner) const {
  if (number) return (owner.pid != 0 && owner.pid == *number) || owner.slurm_job == text;
  return is_in(owner.to_string()) || is_in(owner.pod) || is_in(owner.cgroup);
}

}  // namespace rocesniff::serve
