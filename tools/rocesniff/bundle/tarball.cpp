#include "bundle/tarball.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <memory>

#include "rocesniff/base/error.h"
#include "rocesniff/base/time.h"
#include "rocesniff/capture/file/merge.h"

namespace rocesniff::tool {

void write_tarball(const std::string& folder, const std::string& top, WholeFile& out) {
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_write_new(), archive_write_free);
  const auto check = [&](la_ssize_t result) {
    if (result < 0) out.fail(archive_errno(tar.get()));
  };
  const auto write_out = [](archive* from, void* file, const void* data, std::size_t size) -> la_ssize_t {
    const int error = static_cast<WholeFile*>(file)->try_write(data, size);
    if (error != 0) archive_set_error(from, error, "write");
    return error != 0 ? -1 : static_cast<la_ssize_t>(size);
  };
  check(archive_write_set_format_pax_restricted(tar.get()));
  check(archive_write_add_filter_gzip(tar.get()));
  check(archive_write_set_bytes_in_last_block(tar.get(), 1));
  check(archive_write_open(tar.get(), &out, nullptr, write_out, nullptr));

  for (const std::filesystem::path path : capture::files_in(folder)) {
    const std::uint64_t size = std::filesystem::file_size(path);
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), (top / path.filename()).c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0600);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
    archive_entry_set_mtime(entry.get(), system_now() / kSecond, 0);
    check(archive_write_header(tar.get(), entry.get()));
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 1 << 16> chunk{};
    for (std::uint64_t left = size; left > 0;) {
      const ssize_t length = read(file.get(), chunk.data(), std::min<std::uint64_t>(left, chunk.size()));
      if (length <= 0) throw Error(fmt::format("cannot read {} to its end. Try again", path.string()));
      check(archive_write_data(tar.get(), chunk.data(), length));
      left -= length;
    }
  }
  check(archive_write_close(tar.get()));
}

}  // namespace rocesniff::tool
