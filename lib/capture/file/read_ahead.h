#pragma once

#include <array>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <thread>

#include "rocesniff/base/mapping.h"
#include "rocesniff/capture/file/byte_stream.h"

namespace rocesniff::capture {

// Copying a file out of the page cache costs more than all that we then do with it. So a helper thread fills the next
// few buffers, and the one thread that calls these methods fills some too rather than wait.
class ReadAhead {
 public:
  static constexpr std::size_t kChunkSize = 256 << 10;
  // Before each chunk, for the start of a record that began in the one before.
  static constexpr std::size_t kHeadroom = 72 << 10;
  static constexpr std::size_t kBufferSize = kHeadroom + kChunkSize;

  explicit ReadAhead(PlainFile& file);
  ~ReadAhead();

  bool wants_buffer() const { return given_ - taken_ < chunks_.size(); }
  void give(std::shared_ptr<Mapping> buffer);
  // The oldest buffer given, with the file's next chunk in it. Null if there is no whole chunk: then read the rest of
  // the file in the ordinary way, which also finds the error, if it was one.
  std::shared_ptr<Mapping> take();

 private:
  enum class State { kWaiting, kWhole, kShort };
  struct Chunk {
    std::shared_ptr<Mapping> buffer;
    State state = State::kWaiting;
  };

  void help();
  void fill_next(std::unique_lock<std::mutex>& lock);

  PlainFile& file_;
  const off_t start_;
  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable filled_;
  std::array<Chunk, 8> chunks_;
  std::size_t given_ = 0;  // These three count chunks.
  std::size_t claimed_ = 0;
  std::size_t taken_ = 0;
  bool stopping_ = false;
  std::thread helper_;
};

}  // namespace rocesniff::capture
