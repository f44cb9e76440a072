#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "rocesniff/store/file_name.h"
#include "rocesniff/store/folder.h"

namespace rocesniff::store {

// The folder of rotating files: it names the new ones and deletes the old. Owned by the writer thread.
class Archive {
 public:
  // Takes over the files of earlier runs, and mends those that were left open. Throws Error.
  explicit Archive(const std::string& path);

  // Moves name.time on until nothing can be overwritten. On failure errno is set.
  Fd create(FileName& name) const;
  // Returns 0 or the errno, and never replaces a file.
  int rename(const FileName& from, const FileName& to) const;
  void discard(const FileName& name) const;
  // Gives a closed file its final name. Returns 0 or the errno; either way it now counts towards size().
  int keep(const FileName& open_name, std::uint64_t size);

  // Deletes the oldest files until the rest take no more than `size`.
  void shrink_to(std::uint64_t size);
  // Deletes old files for the sake of free space, but only if that yields all of `wanted`.
  bool free_up(std::uint64_t wanted);
  // Notices files that others deleted, and takes closed files out of the page cache.
  void tidy(Nanos steady_time);

  const Folder& folder() const { return folder_; }
  std::uint64_t size() const { return size_; }
  std::size_t count() const { return files_.size(); }

 private:
  struct Closed {
    std::string name;
    std::uint64_t size = 0;
    Nanos closed = 0;  // System time.
    bool cached = false;
  };

  void recover(const ListedFile& file);
  bool taken(FileName name) const;
  void delete_oldest();

  Folder folder_;
  std::deque<Closed> files_;  // Oldest first.
  std::uint64_t size_ = 0;
  Nanos next_tidy_ = 0;
};

}  // namespace rocesniff::store
