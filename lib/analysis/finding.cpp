#include "rocesniff/analysis/finding.h"

#include <algorithm>
#include <tuple>

namespace rocesniff::analysis {

static_assert(std::all_of(kKinds.begin(), kKinds.end(),
                          [](const KindInfo& info) { return &kKinds[index(info.kind)] == &info; }),
              "kKinds is indexed by Kind");

std::string_view name(Severity severity) {
  constexpr std::array<std::string_view, 3> kNames{"info", "warning", "error"};
  return kNames[static_cast<std::size_t>(severity)];
}

std::string_view name(Where where) {
  constexpr std::array<std::string_view, 3> kNames{"unknown", "before_capture", "after_capture"};
  return kNames[static_cast<std::size_t>(where)];
}

std::optional<Kind> parse_kind(std::string_view text) {
  for (const KindInfo& info : kKinds) {
    if (info.name == text) return info.kind;
  }
  return std::nullopt;
}

bool worse(const Finding& a, const Finding& b) {
  return std::tie(b.severity, a.kind, b.time_cost, b.count, a.id) <
         std::tie(a.severity, b.kind, a.time_cost, a.count, b.id);
}

}  // namespace rocesniff::analysis
