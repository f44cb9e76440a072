#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rocesniff/analysis/connection.h"

namespace rocesniff::serve {

// Names a connection by its ends, which unlike its id mean the same after a restart:
// "mlx5_0:1/10.0.0.1/0x000100/10.0.0.2/0x000200", then "/vlan7" and "/vni9" if it has them. An unknown QP is "?".
struct Ends {
  std::string port;
  analysis::Endpoint a;
  analysis::Endpoint b;
  std::optional<std::uint32_t> vlan;
  std::optional<std::uint32_t> vni;

  static Ends of(std::string port, const analysis::Connection& connection);
  // Throws UsageError.
  static Ends parse(std::string_view text);

  std::string to_string() const;
  // In either order. A QP that one side has not learned yet is no mismatch, as long as the other QP agrees.
  bool matches(const analysis::Connection& connection) const;
};

}  // namespace rocesniff::serve
