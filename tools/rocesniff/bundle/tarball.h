#pragma once

#include <string>

namespace rocesniff::tool {

// Throws Error if the file is too large for an archive.
void check_member_size(const std::string& path);

// Packs the files directly in `folder` into a new .tar.gz of mode 0600, under the folder name `top`. It records no
// owner. Throws Error.
void write_tarball(const std::string& folder, const std::string& top, const std::string& path);

}  // namespace rocesniff::tool
