#pragma once

#include <map>
#include <string>

#include "rocesniff/wire/address.h"

namespace rocesniff::tool {

// Which address becomes which: one from the ranges kept for benchmarks (RFC 2544) and documentation (RFC 3849), in
// order of appearance.
class AddressMap {
 public:
  // Goes on from a key that an earlier bundle wrote, if that file exists. Throws Error.
  explicit AddressMap(const std::string& key_file);

  // Throws Error if there are too many.
  wire::Address map(const wire::Address& address);
  // The earlier key, and then a line for each new address: what it became, and what it was.
  const std::string& key() const { return key_; }

 private:
  std::map<wire::Address, wire::Address> addresses_;
  std::uint32_t hosts_ = 0;
  std::uint16_t lids_ = 0;
  std::string key_;
};

}  // namespace rocesniff::tool
