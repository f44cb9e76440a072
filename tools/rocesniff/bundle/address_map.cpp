#include "bundle/address_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/wire/bytes.h"

namespace rocesniff::tool {
namespace {

constexpr std::uint16_t kFirstMulticastLid = 0xc000;
constexpr std::uint32_t kHostNumbers = 1 << 17;

}  // namespace

AddressMap::AddressMap(const std::string& key_file) {
  if (std::error_code absent; key_file == "-" || !std::filesystem::is_regular_file(key_file, absent)) return;
  const std::optional<std::string> content = read_file(key_file, 16 * kMiB);
  if (!content) throw Error(fmt::format("cannot read the key {}: {}", key_file, errno_text(errno)));
  key_ = *content;
  std::size_t number = 0;
  for (std::string_view line : split(std::string_view(key_).substr(key_.starts_with("\ufeff") ? 3 : 0), '\n')) {
    ++number;
    line = trim(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    const std::size_t space = std::min(line.find_first_of(" \t"), line.size());
    const auto mapped = wire::Address::parse(line.substr(0, space));
    const auto original = wire::Address::parse(trim(line.substr(space)));
    if (!mapped || !original || mapped->is_lid() != original->is_lid() ||
        addresses_.try_emplace(*original, *mapped).first->second != *mapped) {
      throw UsageError(fmt::format(
          "{}:{}: a key's line is the new address and then the real one, which has one line only", key_file, number));
    }
    if (mapped->is_lid()) lids_ = std::max(lids_, mapped->lid());
    if (!mapped->is_lid()) hosts_ = std::max(hosts_, wire::load32(&mapped->bytes[12]) % kHostNumbers);
  }
  if (!key_.empty() && !key_.ends_with('\n')) key_ += '\n';
}

wire::Address AddressMap::map(const wire::Address& address) {
  if (address.is_unspecified() || (address.is_lid() && (address.lid() == 0 || address.lid() >= kFirstMulticastLid)))
    return address;
  const auto [entry, fresh] = addresses_.try_emplace(address);
  wire::Address& mapped = entry->second;
  if (!fresh) return mapped;
  if (address.is_lid()) {
    mapped = wire::Address::from_lid(++lids_);
  } else {
    if (++hosts_ >= kHostNumbers - 1)
      throw Error("the capture has too many addresses to map. Extract the part that matters first");
    const char* base = address.is_ipv4() ? "198.18.0.0" : "2001:db8::";
    if (address.is_multicast()) base = address.is_ipv4() ? "239.254.0.0" : "ff0e::db8:0:0";
    mapped = *wire::Address::parse(base);
    for (int i = 0; i < 3; ++i) mapped.bytes[15 - i] |= static_cast<std::uint8_t>(hosts_ >> 8 * i);
  }
  key_ += fmt::format("{} {}\n", mapped.to_string(), address.to_string());
  return mapped;
}

}  // namespace rocesniff::tool
