#pragma once

#include <memory>
#include <string>

#include "rocesniff/capture/source.h"

namespace rocesniff::capture {

// The frames of a file, a folder, a FIFO or "-" (standard input) as a source that is not live. Its clock is the
// frames' own. Throws Error if a file is no capture; a pipe is not waited for, so its faults come as the failure.
std::unique_ptr<Source> open_file_source(const std::string& path);

}  // namespace rocesniff::capture
