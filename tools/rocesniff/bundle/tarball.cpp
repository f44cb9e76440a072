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

// POSIX ustar. Numbers are octal, and end in a zero byte.
std::string tar_header(const std::string& name, std::uint64_t size) {
  std::string header(kTarBlock, '\0');
  const auto put = [&](std::size_t offset, std::size_t width, const std::string& field) {
    if (field.size() > width) throw Error(fmt::format("{}: its name or size does not fit a tar header", name));
    header.replace(offset, field.size(), field);
  };
  put(0, 100, name);
  put(100, 7, "0000600");
  put(108, 7, "0000000");  // Owner.
  put(116, 7, "0000000");  // Group.
  put(124, 11, fmt::format("{:011o}", size));
  put(136, 11, fmt::format("{:011o}", system_now() / kSecond));
  put(148, 8, "        ");  // The checksum counts itself as spaces.
  put(156, 1, "0");         // A regular file.
  put(257, 5, "ustar");
  put(263, 2, "00");
  const auto add = [](unsigned sum, unsigned char byte) { return sum + byte; };
  put(148, 7, fmt::format("{:06o}{}", std::accumulate(header.begin(), header.end(), 0U, add), '\0'));
  return header;
}

}  // namespace

void check_member_size(const std::string& path) {
  constexpr std::uint64_t kElevenOctalDigits = 077'777'777'777;
  if (std::filesystem::file_size(path) <= kElevenOctalDigits) return;
  throw Error(
      fmt::format("{}: a bundle holds no file of 8 GiB or more. Cut out what matters with rocesniff extract", path));
}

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
