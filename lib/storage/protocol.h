#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "rocesniff/storage/message.h"
#include "rocesniff/wire/bytes.h"

namespace rocesniff::storage {

// The first packet of a SEND.
struct Send {
  wire::Bytes bytes;         // What was captured of its payload.
  std::uint32_t length = 0;  // Of its payload on the wire.
  bool only = true;          // No packet follows.
};

// To add a protocol, define one of these in a file of protocols/ and list it in kProtocols.
struct Protocol {
  std::string_view name;                    // As wire::service_of() has it.
  std::array<std::string_view, 2> modules;  // The kernel modules that own its QPs.
  bool followed = true;                     // If not, decode() need only know an unmistakable command.
  // Empty if it is no message of this protocol. `state` is the decoder's own, for one connection, and starts at 0.
  std::optional<Message> (*decode)(const Send& send, std::uint8_t& state) = nullptr;
};

extern const Protocol kNvmeOf, kNfs, kIser, kSmbDirect, kLustre;
inline constexpr std::array kProtocols{&kNvmeOf, &kNfs, &kIser, &kSmbDirect, &kLustre};

// By the name of a CM service or of a kernel module; null if it is no storage protocol's.
const Protocol* protocol_named(std::string_view name);
// The protocol of which this is unmistakably a command, or null.
const Protocol* recognise(const Send& send);

}  // namespace rocesniff::storage
