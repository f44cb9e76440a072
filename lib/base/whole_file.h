#pragma once

#include <cstddef>
#include <string>

#include "rocesniff/base/fd.h"

namespace rocesniff {

// An output that is PATH.part until finish(), and is removed if that is never reached. "-" is standard output, and
// like pipes, devices and links is written in place. Every call throws Error if it fails.
class WholeFile {
 public:
  WholeFile(std::string path, unsigned mode);
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  static std::string part_path_of(const std::string& path) { return path + ".part"; }

  void write(const void* data, std::size_t size);
  void finish();

 private:
  [[noreturn]] void fail(int error) const;

  std::string path_;
  std::string part_path_;  // Empty if it is written in place, or finished.
  Fd file_;
};

}  // namespace rocesniff
