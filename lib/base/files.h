#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "rocesniff/base/output.h"

namespace rocesniff {

// A whole file, such as one in sysfs. Empty, with errno set, if it cannot be read or is longer than `limit`.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 1 << 20);
std::optional<std::string> read_all(int fd, std::size_t limit);
// Writes everything, through interruptions and short writes. Returns 0 or the errno.
int write_all(int fd, const void* data, std::size_t size);
// As a WholeFile; "-" is standard output. Throws Error.
void write_file(const std::string& path, std::string_view text, unsigned mode = 0666, Content content = Content::kText);

}  // namespace rocesniff
