#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "rocesniff/store/file_name.h"
#include "rocesniff/store/folder.h"

namespace rocesniff::store {

// The folder of rotating files: it names the new ones and deletes the old. Owned by the writer thread.
class FileRetention {
 public:
  // With `take_over`, the files of earlier runs count and can be deleted, and those that were left open are mended.
  // Throws Error.
  FileRetention(const std::string& path, bool take_over);

  // Moves name.time on until nothing can be overwritten. On failure errno is set.
  Fd create(FileName& name) const;
  // Returns 0 or the errno, and never replaces a file.
  int rename(const FileName& from, const FileName& to) const;
  // With its notes.
  void discard(const FileName& name) const;
  std::string path_of(const std::string& name) const { return folder_.path() + "/" + name; }
  // Gives a closed file its final name. Returns 0 or the errno; either way it now counts towards size().
  int keep(const FileName& open_name, std::uint64_t size);

  // Deletes the oldest files until the rest take no more than `size`.
  void shrink_to(std::uint64_t size);
  // Deletes old files for the sake of free space, but only if that yields all of `wanted`.
  bool free_up(std::uint64_t wanted);
  // Notices files that others deleted, and takes closed files out of the page cache.
  void tidy(Nanos steady_time);

  const Folder& folder() const { return folder_; }
  bool takes_over() const { return take_over_; }
  std::uint64_t size() const { return size_; }
  std::size_t count() const { return files_.size(); }

 private:
  struct Closed {
    std::string name;
    std::uint64_t size = 0;  // With its notes.
    Nanos closed = 0;        // System time.
    bool cached = false;
  };

  void recover(const ListedFile& file);
  bool taken(FileName name) const;
  void delete_oldest();
  std::uint64_t size_of_notes(const std::string& name) const;
  void delete_notes(const std::string& name) const;
  void delete_stray_notes() const;

  Folder folder_;
  bool take_over_;
  std::deque<Closed> files_;  // Oldest first.
  std::uint64_t size_ = 0;
  Nanos next_tidy_ = 0;
};

}  // namespace rocesniff::store
