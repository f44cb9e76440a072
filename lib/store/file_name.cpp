#include "rocesniff/store/file_name.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <memory>
#include <tuple>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff::store {
namespace {

constexpr std::size_t kStampLength = std::string_view("20260102T030405.123456Z").size();
constexpr std::size_t kLongestDevice = 100;

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

std::optional<Nanos> parse_stamp(const std::string& stamp) {
  std::tm parts{};
  const char* fraction = strptime(stamp.c_str(), "%Y%m%dT%H%M%S.", &parts);
  if (fraction == nullptr || parts.tm_year < 70 || parts.tm_year > 300) return std::nullopt;
  const auto microseconds = to_unsigned(std::string_view(fraction).substr(0, 6));
  if (!microseconds) return std::nullopt;
  return timegm(&parts) * kSecond + static_cast<Nanos>(*microseconds) * kMicrosecond;
}

struct CloseFolder {
  void operator()(DIR* folder) const { closedir(folder); }
};

}  // namespace

std::optional<FileName> FileName::parse(std::string_view name) {
  FileName parsed;
  std::string_view rest = name;
  parsed.open = take_suffix(rest, ".part");
  if (!take_suffix(rest, ".pcap")) return std::nullopt;
  parsed.thinned = take_suffix(rest, ".thinned");
  if (const auto dash = rest.rfind('-'); !rest.ends_with('Z') && dash != std::string_view::npos) {
    parsed.label = rest.substr(dash + 1);
    rest = rest.substr(0, dash);
  }
  if (rest.size() <= kStampLength) return std::nullopt;
  const auto time = parse_stamp(std::string(rest.substr(rest.size() - kStampLength)));
  rest.remove_suffix(kStampLength + 1);
  const auto mark = rest.rfind("-p");
  if (!time || mark == std::string_view::npos) return std::nullopt;
  parsed.time = *time;
  parsed.device = rest.substr(0, mark);
  parsed.port = static_cast<int>(to_unsigned(rest.substr(mark + 2)).value_or(0));
  // What passes for ours may be deleted, so nothing short of the very same spelling will do.
  if (parsed.to_string() != name) return std::nullopt;
  return parsed;
}

std::string FileName::to_string() const {
  std::string safe = device.substr(0, kLongestDevice);
  for (char& c : safe) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-' && c != '.') c = '_';
  }
  if (safe.empty() || safe[0] == '.' || safe[0] == '-') safe.replace(0, 1, "_");
  std::string stamp = format_time(std::max<Nanos>(time, 0), 6);
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':'; });
  return fmt::format("{}-p{}-{}{}{}{}.pcap{}", safe, port, stamp, label.empty() ? "" : "-", label,
                     thinned ? ".thinned" : "", open ? ".part" : "");
}

std::string usual_dir() {
  for (const char* dir : {"captures", "/var/lib/rocesniffd"}) {
    struct stat info {};
    if (stat(dir, &info) == 0 && S_ISDIR(info.st_mode)) return dir;
  }
  throw Error("there is neither ./captures nor /var/lib/rocesniffd. Name the daemon's folder with --dir");
}

std::vector<ListedFile> list_files(const std::string& folder) {
  const std::unique_ptr<DIR, CloseFolder> listing(opendir(folder.c_str()));
  if (!listing && errno == ENOENT) return {};
  if (!listing) {
    throw Error(fmt::format("cannot list {}: {}. Give the daemon's --dir, as a user who may read it", folder,
                            errno_text(errno)));
  }
  std::vector<ListedFile> files;
  while (const dirent* entry = readdir(listing.get())) {
    const auto name = FileName::parse(entry->d_name);
    struct stat info {};
    if (!name || fstatat(dirfd(listing.get()), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (!S_ISREG(info.st_mode)) continue;
    files.push_back({folder + "/" + entry->d_name, *name, static_cast<std::uint64_t>(info.st_size),
                     info.st_mtim.tv_sec * kSecond + info.st_mtim.tv_nsec});
  }
  std::sort(files.begin(), files.end(), [](const ListedFile& a, const ListedFile& b) {
    return std::tie(a.name.time, a.path) < std::tie(b.name.time, b.path);
  });
  return files;
}

}  // namespace rocesniff::store
