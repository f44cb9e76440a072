#include "rocesniff/traffic/site.h"

#include <array>

#include "rocesniff/base/error.h"

namespace rocesniff::traffic {

wire::Bytes filler_payload(std::size_t length) {
  static const auto bytes = [] {
    std::array<std::uint8_t, 1 << 16> made{};
    std::uint32_t state = 1;
    for (std::uint8_t& byte : made) byte = static_cast<std::uint8_t>((state = state * 1'664'525 + 1'013'904'223) >> 24);
    return made;
  }();
  if (length > bytes.size()) throw Error("a payload cannot be longer than 65,536 bytes");
  return wire::Bytes(bytes).first(length);
}

}  // namespace rocesniff::traffic
