#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "rocesniff/base/output.h"
#include "rocesniff/base/temporary_file.h"

namespace rocesniff {

// An output that gets its name only at finish(), and leaves nothing behind if that is never reached. "-" is standard
// output, and like pipes and devices is written in place. It keeps the rule of output.h. Every call throws Error if it
// fails.
class WholeFile {
 public:
  WholeFile(std::string path, unsigned mode, Content content);

  void write(const void* data, std::size_t size);
  void finish();

  // For callers that cannot throw: try_write() returns 0 or the errno, to be given to fail() later.
  int try_write(const void* data, std::size_t size);
  [[noreturn]] void fail(int error) const;

 private:
  std::string path_;
  Content content_;
  std::string target_;  // Where a link at `path_` leads.
  std::optional<TemporaryFile> temporary_;
  Fd in_place_;
  std::uint64_t size_ = 0;
};

}  // namespace rocesniff
