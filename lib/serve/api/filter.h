#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/host/qp_owners.h"

namespace rocesniff::serve {

// What users type to find a connection or a finding: words that must all match. An address or a network matches an end.
// A number, decimal or hexadecimal, matches a QP, a PID or a job. Anything else matches part of a name or an address.
class Filter {
 public:
  static constexpr std::size_t kMostWords = 8;

  // Throws UsageError.
  explicit Filter(std::string_view text);

  bool empty() const { return words_.empty(); }
  bool matches(std::span<const analysis::Endpoint> ends, const host::Owner* owner,
               std::initializer_list<std::string_view> names) const;

 private:
  struct Word {
    std::string text;
    std::optional<wire::Network> network;
    std::optional<std::uint64_t> number;

    bool is_in(std::string_view name) const;
    bool matches(const analysis::Endpoint& end) const;
    bool matches(const host::Owner& owner) const;
  };

  std::vector<Word> words_;
};

}  // namespace rocesniff::serve
