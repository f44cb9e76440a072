#include "rocesniff/store/writer/file_retention.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <set>
#include <vector>

#include "rocesniff/base/error.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/capture/file/capture_notes.h"
#include "rocesniff/store/record.h"

namespace rocesniff::store {
namespace {

struct WholePart {
  std::uint64_t size = kFileHeaderSize;
  std::uint64_t packets = 0;
};

// How far the file is whole; nothing if it cannot be read. A power cut can leave zeros at its end.
std::optional<WholePart> find_whole_part(int fd, std::uint64_t file_size) {
  WholePart whole;
  std::vector<std::uint8_t> buffer(kMiB);
  while (true) {
    const ssize_t length = pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(whole.size));
    if (length < 0) return std::nullopt;
    if (static_cast<std::size_t>(length) < sizeof(RecordHeader)) return whole;
    for (std::size_t at = 0; at + sizeof(RecordHeader) <= static_cast<std::size_t>(length);) {
      const RecordHeader header = RecordHeader::at(&buffer[at]);
      const bool sane = header.kept > 0 && header.kept <= header.wire_length && header.nanoseconds < kSecond;
      if (!sane || whole.size + header.record_size() > file_size) return whole;
      at += header.record_size();
      whole.size += header.record_size();
      ++whole.packets;
    }
  }
}

}  // namespace

FileRetention::FileRetention(const std::string& path, bool take_over) : folder_(path), take_over_(take_over) {
  if (!take_over) return;
  for (const ListedFile& file : list_files(path)) {
    if (!file.name.label.empty()) continue;
    if (file.name.open) {
      recover(file);
    } else {
      files_.push_back({file.name.to_string(), file.size + size_of_notes(file.name.to_string()), file.modified});
      size_ += files_.back().size;
    }
  }
  delete_stray_notes();
}

std::uint64_t FileRetention::size_of_notes(const std::string& name) const {
  struct stat info {};
  return fstatat(folder_.fd(), capture::notes_path_of(name).c_str(), &info, 0) == 0 ? info.st_size : 0;
}

void FileRetention::delete_notes(const std::string& name) const {
  unlinkat(folder_.fd(), capture::notes_path_of(name).c_str(), 0);
}

// Those whose file was removed, and not just compressed, and those that a killed daemon was writing.
void FileRetention::delete_stray_notes() const {
  std::set<std::string> names, wanted;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder_.path(), error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    name.starts_with('.') ? names.insert(name) : wanted.insert(capture::notes_path_of(name));
  }
  for (const std::string& name : names) {
    const std::size_t suffix = name.rfind(name.ends_with(".part") ? ".json.part" : ".json");
    if (wanted.contains(name) || suffix == std::string::npos || suffix == 0) continue;
    if (FileName::parse(name.substr(1, suffix - 1) + ".pcap")) unlinkat(folder_.fd(), name.c_str(), 0);
  }
}

void FileRetention::recover(const ListedFile& file) {
  const Fd fd(open(file.path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  const auto whole = fd ? find_whole_part(fd.get(), file.size) : std::nullopt;
  if (whole && whole->packets == 0) return discard(file.name);
  if (!whole || ftruncate(fd.get(), static_cast<off_t>(whole->size)) != 0) {
    return log::warn("cannot mend {}: {}. It is left as it is", file.path, errno_text(errno));
  }
  if (const int error = keep(file.name, whole->size)) {
    return log::warn("cannot give {} its final name: {}", file.path, errno_text(error));
  }
  log::info("recovered {} from {}, which was left open", count_of(whole->packets, "packet"), file.path);
}

bool FileRetention::taken(FileName name) const {
  for (const bool thinned : {false, true}) {
    for (const bool open : {false, true}) {
      name.thinned = thinned;
      name.open = open;
      struct stat info {};
      if (fstatat(folder_.fd(), name.to_string().c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0) return true;
    }
  }
  return false;
}

Fd FileRetention::create(FileName& name) const {
  while (taken(name)) name.time += kMicrosecond;
  return Fd(openat(folder_.fd(), name.to_string().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

int FileRetention::rename(const FileName& from, const FileName& to) const {
  const std::string old_name = from.to_string();
  const std::string new_name = to.to_string();
  const int fd = folder_.fd();
  if (renameat2(fd, old_name.c_str(), fd, new_name.c_str(), RENAME_NOREPLACE) == 0) return 0;
  if (errno != EINVAL && errno != ENOSYS) return errno;
  // NFS does not know that flag.
  if (faccessat(fd, new_name.c_str(), F_OK, 0) == 0) return EEXIST;
  return renameat(fd, old_name.c_str(), fd, new_name.c_str()) == 0 ? 0 : errno;
}

void FileRetention::discard(const FileName& name) const {
  unlinkat(folder_.fd(), name.to_string().c_str(), 0);
  delete_notes(name.to_string());
}

int FileRetention::keep(const FileName& open_name, std::uint64_t size) {
  FileName name = open_name;
  name.open = false;
  int error = rename(open_name, name);
  while (error == EEXIST) {
    name.time += kMicrosecond;
    error = rename(open_name, name);
  }
  if (error == ENOENT) {  // Someone deleted it.
    delete_notes(open_name.to_string());
    return 0;
  }
  const std::string kept = (error == 0 ? name : open_name).to_string();
  renameat(folder_.fd(), capture::notes_path_of(open_name.to_string()).c_str(), folder_.fd(),
           capture::notes_path_of(kept).c_str());
  files_.push_back({kept, size + size_of_notes(kept), system_now(), true});
  size_ += files_.back().size;
  return error;
}

void FileRetention::delete_oldest() {
  const Closed& oldest = files_.front();
  if (unlinkat(folder_.fd(), oldest.name.c_str(), 0) != 0 && errno != ENOENT) {
    log::warn("cannot delete {}/{}: {}. It no longer counts towards the disk budget", folder_.path(), oldest.name,
              errno_text(errno));
  }
  delete_notes(oldest.name);
  size_ -= oldest.size;
  files_.pop_front();
}

void FileRetention::shrink_to(std::uint64_t size) {
  while (size_ > size) delete_oldest();
}

bool FileRetention::free_up(std::uint64_t wanted) {
  // Whatever filled the disk may be the very trouble that the newest files explain.
  const Nanos old_enough = system_now() - 10 * kMinute;
  std::uint64_t found = 0;
  for (auto file = files_.begin(); found < wanted; ++file) {
    if (file == files_.end() || file->closed > old_enough) return false;
    found += file->size;
  }
  shrink_to(size_ - found);
  return true;
}

void FileRetention::tidy(Nanos steady_time) {
  constexpr Nanos kWrittenBack = 35 * kSecond;  // The kernel's own delay is 30 s.
  if (steady_time < next_tidy_) return;
  next_tidy_ = steady_time + 5 * kSecond + static_cast<Nanos>(files_.size()) * kMillisecond;
  const std::size_t removed = std::erase_if(files_, [this](const Closed& file) {
    const bool gone = faccessat(folder_.fd(), file.name.c_str(), F_OK, 0) != 0 && errno == ENOENT;
    if (gone) size_ -= file.size;
    return gone;
  });
  if (removed > 0 && take_over_) delete_stray_notes();
  for (Closed& file : files_) {
    if (!file.cached || system_now() - file.closed < kWrittenBack) continue;
    const Fd fd(openat(folder_.fd(), file.name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    posix_fadvise(fd.get(), 0, 0, POSIX_FADV_DONTNEED);
    file.cached = false;
  }
}

}  // namespace rocesniff::store
