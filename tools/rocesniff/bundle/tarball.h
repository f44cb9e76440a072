#pragma once

#include <string>

#include "rocesniff/base/whole_file.h"

namespace rocesniff::tool {

// Packs the files directly in `folder` as a .tar.gz, under the folder name `top`. It records no owner. Throws Error.
void write_tarball(const std::string& folder, const std::string& top, WholeFile& out);

}  // namespace rocesniff::tool
