#pragma once

#include <memory>

#include "rocesniff/capture/file/byte_stream.h"

namespace rocesniff::capture {

// Unpacks `stream` if its first bytes say gzip or zstd, and otherwise passes it through.
std::unique_ptr<ByteStream> decompressed(std::unique_ptr<ByteStream> stream);

}  // namespace rocesniff::capture
