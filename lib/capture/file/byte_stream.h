#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "rocesniff/base/error.h"
#include "rocesniff/base/fd.h"

namespace rocesniff::capture {

// The file is not there, or no longer: rotation deletes files while they are being read.
class FileGone : public Error {
 public:
  using Error::Error;
};

// StreamOptions::cancel_fd became readable.
class ReadCancelled : public std::exception {};

// An open regular file, and where its next read starts.
struct PlainFile {
  Fd fd;
  off_t offset = 0;
};

class ByteStream {
 public:
  virtual ~ByteStream() = default;
  // Waits for at least one byte, and no more than that. Returns 0 at the end. Errors do not name the file.
  virtual std::size_t read(std::span<std::uint8_t> room) = 0;
  // It ended inside a compressed stream.
  virtual bool cut_short() const { return false; }
  // Null unless the rest of the stream can be read straight from a file.
  virtual PlainFile* plain_file() { return nullptr; }
};

struct StreamOptions {
  bool hold_descriptor = true;  // Otherwise a file is opened anew for each read, so that thousands can be merged.
  int cancel_fd = -1;           // Ends the wait for a pipe.
};

// Whether it can be read only once: "-", a FIFO or a device.
bool is_pipe(const std::string& path);
// The bytes of a file or pipe, unpacked if they start as gzip or zstd do. Opening never waits. Throws Error.
std::unique_ptr<ByteStream> open_stream(const std::string& path, const StreamOptions& options);

}  // namespace rocesniff::capture
