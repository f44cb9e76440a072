#include "bundle/tarball.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <numeric>

#include "rocesniff/base/error.h"
#include "rocesniff/base/fd.h"
#include "rocesniff/base/time.h"
#include "rocesniff/capture/file/merge.h"

namespace rocesniff::tool {
namespace {

constexpr std::size_t kTarBlock = 512;

// POSIX ustar.
std::string tar_header(const std::string& name, std::uint64_t size) {
  std::string header(kTarBlock, '\0');
  const auto put = [&header](std::size_t offset, const std::string& field) {
    header.replace(offset, field.size(), field);
  };
  put(0, name);
  put(100, "0000600");
  put(108, "0000000");
  put(116, "0000000");
  put(124, fmt::format("{:011o}", size));
  put(136, fmt::format("{:011o}", system_now() / kSecond));
  put(148, "        0");  // The checksum counts as spaces; then the type, a regular file.
  put(257, "ustar");
  put(263, "00");
  const auto add = [](unsigned sum, unsigned char byte) { return sum + byte; };
  put(148, fmt::format("{:06o}{}", std::accumulate(header.begin(), header.end(), 0U, add), '\0'));
  return header;
}

}  // namespace

void write_tarball(const std::string& folder, const std::string& top, const std::string& path) {
  const auto fail = [&path] {
    throw Error(fmt::format("cannot write {}: {}. Check the free space", path, errno_text(errno)));
  };
  std::unique_ptr<gzFile_s, int (*)(gzFile)> archive(
      gzdopen(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "wb"), gzclose);
  if (!archive) fail();
  const auto append = [&](std::string_view bytes) {
    if (!bytes.empty() && gzwrite(archive.get(), bytes.data(), bytes.size()) <= 0) fail();
  };

  for (const std::string& member_path : capture::files_in(folder)) {
    const std::uint64_t size = std::filesystem::file_size(member_path);
    if (size >> 33 != 0)
      throw Error("a file of 8 GiB or more does not fit a bundle. Extract the part that matters first");
    append(tar_header(top + "/" + std::filesystem::path(member_path).filename().string(), size));
    const Fd file(open(member_path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 1 << 16> chunk{};
    for (std::uint64_t left = size; left > 0;) {
      const ssize_t length = read(file.get(), chunk.data(), std::min<std::uint64_t>(left, chunk.size()));
      if (length <= 0) throw Error(fmt::format("cannot read {} to its end. Try again", member_path));
      append({chunk.data(), static_cast<std::size_t>(length)});
      left -= length;
    }
    append(std::string((kTarBlock - size % kTarBlock) % kTarBlock, '\0'));
  }
  append(std::string(2 * kTarBlock, '\0'));
  if (gzclose(archive.release()) != Z_OK) fail();
}

}  // namespace rocesniff::tool
