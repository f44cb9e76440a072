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
// A number, decimal or hexadecimal, matches a QP, a PID, a job or a UDP source port, and `path:N` only the last.
// Anything else matches part of a name or an address. Words that the views put between values, such as "QP", are passed
// over.
class Filter {
 public:
  static constexpr std::size_t kMostWords = 8;

  // Throws UsageError.
  explicit Filter(std::string_view text);

  bool empty() const { return words_.empty(); }
  bool matches(std::span<const analysis::Endpoint> ends, const host::Owner* owner,
               std::initializer_list<std::string_view> names, std::span<const std::uint16_t> source_ports = {}) const;

 private:
  struct Word {
    std::string text;
    std::optional<wire::Network> network;
    std::optional<std::uint64_t> number;
    std::optional<std::uint64_t> source_port;

    bool is_in(std::string_view name) const;
    bool matches(const analysis::Endpoint& end) const;
    bool matches(const host::Owner& owner) const;
  };

  std::vector<Word> words_;
};

}  // namespace rocesniff::serve
