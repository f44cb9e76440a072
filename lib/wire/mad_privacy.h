#pragma once

#include <cstddef>

#include "rocesniff/wire/mad.h"

namespace rocesniff::wire {

// Applications put what they like in a CM message's private data, and in any datagram to QP 0 or 1. This copies only
// the parts that this library decodes, and leaves zeros between them. Returns how many bytes of `out` are worth
// storing: none if it is no MAD that we know.
std::size_t copy_decoded_parts(Bytes mad, MadBytes& out);

}  // namespace rocesniff::wire
