#include "rocesniff/base/output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "rocesniff/base/error.h"
#include "rocesniff/base/fd.h"
#include "rocesniff/base/text.h"

namespace rocesniff {
namespace {

constexpr std::size_t kPcapHeaderSize = 24;

// Empty unless it is a regular file with something in it. One that cannot be read passes for binary.
std::string first_bytes(const std::string& path) {
  std::error_code absent;
  if (path == "-" || !std::filesystem::is_regular_file(path, absent)) return {};
  std::string start(std::min<std::uintmax_t>(std::filesystem::file_size(path, absent), 512), '\0');
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::ignore = read(file.get(), start.data(), start.size());
  return start;
}

bool is_binary(std::string_view start) { return start.find('\0') != std::string_view::npos; }

// A key's lines start with an address from the ranges that bundles use.
bool starts_as_key(std::string_view start) {
  for (const char* first : {"198.1[89].*", "239.25[45].*", "2001:db8:*", "ff0e::db8:*", "lid:*"}) {
    const std::string line(start.substr(0, start.find('\n')));
    if (fnmatch(first, line.c_str() + (line.starts_with("\ufeff") ? 3 : 0), 0) == 0) return true;
  }
  return false;
}

std::optional<Content> content_of(const std::string& path) {
  const std::string start = first_bytes(path);
  if (start.empty()) return std::nullopt;
  const std::filesystem::path name = std::filesystem::canonical(path).filename();
  constexpr const char* kDaemonsName = "*-p[0-9]*-[0-9]???????T[0-9]?????.[0-9]?????Z*";
  if (fnmatch(kDaemonsName, name.c_str(), 0) == 0) return Content::kOwn;
  if (name.string().ends_with(".tar.gz") || name.extension() == ".tgz") {
    if (!starts_as_key(start)) return Content::kBundle;
  }
  // Captures come in many forms, compressed too, and ERF has no magic number. All of them are binary.
  if (is_binary(start) || name.extension().string().starts_with(".pcap")) return Content::kCapture;
  return starts_as_key(start) ? Content::kKey : Content::kText;
}

std::string_view description_of(Content content) {
  switch (content) {
    case Content::kCapture: return "a capture or other binary data";
    case Content::kKey: return "a bundle's key";
    case Content::kBundle: return "an archive";
    case Content::kOwn: return "what the daemon saved";
    case Content::kText: break;
  }
  return "other text";
}

// Pipes and devices have none: they lose nothing by being written.
std::optional<std::pair<dev_t, ino_t>> identity_of(const std::string& path, int standard_fd) {
  struct stat info {};
  const int result = path == "-" ? fstat(standard_fd, &info) : stat(path.c_str(), &info);
  if (result != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return std::pair(info.st_dev, info.st_ino);
}

// Follows a link whose target does not exist yet, too.
std::filesystem::path place_of(std::filesystem::path path) {
  std::error_code ignored;
  path = std::filesystem::absolute(path, ignored);
  if (std::filesystem::is_symlink(path, ignored))
    path = path.parent_path() / std::filesystem::read_symlink(path, ignored);
  return std::filesystem::weakly_canonical(path, ignored);
}

bool same_output(const std::string& a, const std::string& b) {
  if (const auto identity = identity_of(a, STDOUT_FILENO)) return identity == identity_of(b, STDOUT_FILENO);
  std::error_code ignored;
  return a != "-" && b != "-" && !std::filesystem::exists(a, ignored) && place_of(a) == place_of(b);
}

}  // namespace

void check_outputs(const std::vector<OutputFile>& outputs, const std::vector<std::string>& inputs) {
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    if (output->path.empty()) continue;
    check_replaceable(*output);
    const std::string shown = output->path == "-" ? "standard output" : printable(output->path);
    const auto identity = identity_of(output->path, STDOUT_FILENO);
    const auto is_output = [&identity](const std::string& input) {
      return identity == identity_of(input, STDIN_FILENO);
    };
    if (identity && (is_output("-") || std::any_of(inputs.begin(), inputs.end(), is_output))) {
      throw UsageError(fmt::format("{} is one of the files to be read, and would be overwritten. Give {} another",
                                   shown, output->flag));
    }
    for (auto other = outputs.begin(); other != output; ++other) {
      if (other->path.empty() || !same_output(output->path, other->path)) continue;
      throw UsageError(fmt::format("{} and {} both name {}. Give each its own file", other->flag, output->flag, shown));
    }
  }
}

void check_replaceable(const OutputFile& output) {
  if (output.content == Content::kOwn) return;
  const std::optional<Content> held = content_of(output.path);
  if (!held || held == output.content || (held == Content::kText && output.content == Content::kCapture)) return;
  throw UsageError(fmt::format("{} would write over {}, which holds {}: name a new file, or delete that one first",
                               output.flag, printable(output.path), description_of(*held)));
}

void check_not_emptied(const std::string& path, std::uint64_t size) {
  if (size > kPcapHeaderSize) return;
  if (const std::string start = first_bytes(path); start.size() <= kPcapHeaderSize || !is_binary(start)) return;
  throw Error(fmt::format("there was no packet to write, so {} still holds its earlier capture", printable(path)));
}

}  // namespace rocesniff
