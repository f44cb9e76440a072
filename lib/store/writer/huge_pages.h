#pragma once

#include <sys/types.h>

#include "rocesniff/base/fd.h"

namespace rocesniff::store {

// On tmpfs, most of a write's time goes into getting pages one by one. Having the kernel back each 2 MiB of the file
// with a huge page first (Linux 6.1) makes writing more than twice as cheap. The file's size and bytes stay as they
// are.
class HugePages {
 public:
  static constexpr off_t kSize = 2 << 20;

  // Of no use unless `fd` is a file on tmpfs.
  explicit HugePages(int fd);

  bool usable() const { return static_cast<bool>(file_); }
  // `offset` is a multiple of kSize, and its first byte has been written. After one refusal it is no longer usable.
  void back(off_t offset);

 private:
  Fd file_;  // Mapping needs a descriptor that can read.
};

}  // namespace rocesniff::store
