#include "rocesniff/storage/protocol.h"

#include <algorithm>

namespace rocesniff::storage {

const Protocol* protocol_named(std::string_view name) {
  if (name.empty()) return nullptr;
  for (const Protocol* protocol : kProtocols) {
    if (protocol->name == name || std::ranges::count(protocol->modules, name) != 0) return protocol;
  }
  return nullptr;
}

const Protocol* recognise(const Send& send) {
  for (const Protocol* protocol : kProtocols) {
    std::uint8_t state = 0;
    const auto message = protocol->decode(send, state);
    if (message && message->unmistakable) return protocol;
  }
  return nullptr;
}

}  // namespace rocesniff::storage
