#pragma once

#include "rocesniff/wire/mad.h"

namespace rocesniff::wire {

// Applications put what they like in a CM message's private data, and in any datagram to QP 0 or 1. This copies only
// the parts that this library decodes, and leaves zeros between them. False if it does not start as a MAD does.
bool copy_decoded_parts(Bytes mad, MadBytes& out);

}  // namespace rocesniff::wire
