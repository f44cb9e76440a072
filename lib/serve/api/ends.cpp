#include "rocesniff/serve/api/ends.h"

#include <fmt/core.h>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

using analysis::Endpoint;

constexpr std::string_view kVlanPrefix = "vlan";
constexpr std::string_view kVniPrefix = "vni";
constexpr std::uint16_t kVlanMask = 0xfff;
constexpr std::uint32_t kHighest24Bits = 0xffffff;

std::optional<std::uint32_t> vlan_of(const analysis::Traffic& traffic) {
  return traffic.vlan_tci ? std::optional<std::uint32_t>(*traffic.vlan_tci & kVlanMask) : std::nullopt;
}

std::optional<Endpoint> parse_end(std::string_view address_text, std::string_view qp_text) {
  const std::optional<wire::Address> address = wire::Address::parse(address_text);
  if (!address) return std::nullopt;
  if (qp_text == "?") return Endpoint{*address};
  const std::optional<std::uint64_t> qp = to_unsigned(qp_text);
  if (!qp || *qp > kHighest24Bits) return std::nullopt;
  return Endpoint{*address, static_cast<std::uint32_t>(*qp)};
}

// The number in a last part such as "vlan7", which is then removed.
std::optional<std::uint32_t> take_last(std::vector<std::string_view>& parts, std::string_view prefix) {
  if (parts.empty() || !parts.back().starts_with(prefix)) return std::nullopt;
  const std::optional<std::uint64_t> number = to_unsigned(parts.back().substr(prefix.size()));
  if (!number || *number > kHighest24Bits) return std::nullopt;
  parts.pop_back();
  return static_cast<std::uint32_t>(*number);
}

std::string end_in_name(const Endpoint& end) {
  return fmt::format("{}/{}", end.address.to_string(), end.qp ? wire::format_qp(*end.qp) : "?");
}

bool may_be(const Endpoint& one, const Endpoint& other) {
  return one.address == other.address && (!one.qp || !other.qp || one.qp == other.qp);
}

}  // namespace

Ends Ends::of(std::string port, const analysis::Connection& connection) {
  const std::optional<std::uint32_t> vlan = vlan_of(connection.a_to_b);
  return {std::move(port), connection.a, connection.b, vlan ? vlan : vlan_of(connection.b_to_a), connection.vni};
}

Ends Ends::parse(std::string_view text) {
  std::vector<std::string_view> parts = split(text, '/');
  const std::optional<std::uint32_t> vni = take_last(parts, kVniPrefix);
  const std::optional<std::uint32_t> vlan = take_last(parts, kVlanPrefix);
  if (parts.size() == 5) {
    const std::optional<Endpoint> a = parse_end(parts[1], parts[2]);
    const std::optional<Endpoint> b = parse_end(parts[3], parts[4]);
    if (a && b) return {std::string(parts[0]), *a, *b, vlan, vni};
  }
  throw UsageError(fmt::format(
      "'{}' does not name a connection by its ends, as mlx5_0:1/10.0.0.1/0x000100/10.0.0.2/0x000200 does.", text));
}

std::string Ends::to_string() const {
  std::string text = fmt::format("{}/{}/{}", port, end_in_name(a), end_in_name(b));
  if (vlan) text += fmt::format("/{}{}", kVlanPrefix, *vlan);
  if (vni) text += fmt::format("/{}{}", kVniPrefix, *vni);
  return text;
}

bool Ends::matches(const analysis::Connection& connection) const {
  const auto in_order = [this](const Endpoint& first, const Endpoint& second) {
    return may_be(a, first) && may_be(b, second) && ((a.qp && first.qp) || (b.qp && second.qp));
  };
  if (vni && vni != connection.vni) return false;
  if (vlan && vlan != vlan_of(connection.a_to_b) && vlan != vlan_of(connection.b_to_a)) return false;
  return in_order(connection.a, connection.b) || in_order(connection.b, connection.a);
}

}  // namespace rocesniff::serve
