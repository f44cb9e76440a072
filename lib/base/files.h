#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace rocesniff {

// A whole file, such as one in sysfs. Empty, with errno set, if it cannot be read or is longer than `limit`.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 1 << 20);
std::optional<std::string> read_all(int fd, std::size_t limit);
// Writes everything, through interruptions and short writes. Returns 0 or the errno.
int write_all(int fd, const void* data, std::size_t size);
// Gives the file its name only once it is whole; "-" is standard output. Throws Error.
void write_file(const std::string& path, std::string_view content, unsigned mode = 0666);

}  // namespace rocesniff
