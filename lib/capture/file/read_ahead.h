#pragma once

#include <array>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "rocesniff/capture/file/buffer_pool.h"
#include "rocesniff/capture/file/byte_stream.h"
#include "rocesniff/capture/file/decoded_run.h"

namespace rocesniff::capture {

// Reads, parses and decodes the next few chunks of a file on two threads: a helper, and the one that calls these
// methods, which works rather than wait. Whichever copies a chunk out of the page cache goes on to parse and decode
// it, while it is still in that core's cache. Only parsing has to be done in order.
class ReadAhead {
 public:
  // The most of one record that can be carried from a chunk into the next.
  static constexpr std::size_t kHeadroom = 72 << 10;

  // `unparsed` is the start of a record, which the file's next bytes continue. Until it is destroyed, nobody else may
  // use `file` or `format`.
  ReadAhead(PlainFile& file, Format& format, std::span<const std::uint8_t> unparsed,
            const std::optional<Decoding>& decode);
  ~ReadAhead();

  // Valid until the next call. Null at a huge record, or when no whole chunk is left: then go on in the ordinary way,
  // which also finds the error, if it was one. Throws what the format throws.
  DecodedRun* next();
  // The buffer of the last run.
  const std::shared_ptr<Mapping>& buffer() const { return chunk(taken_).buffer; }
  // Once next() has given null: what has been taken from the file and not parsed.
  std::span<const std::uint8_t> unparsed() const { return unparsed_; }

 private:
  static constexpr std::size_t kChunkSize = 256 << 10;

  enum class State { kEmpty, kRead, kShort, kDone, kRefused };
  struct Chunk {
    std::shared_ptr<Mapping> buffer;
    std::vector<std::unique_ptr<DecodedRun>> runs;
    std::size_t run_count = 0;
    std::exception_ptr damage;  // After its runs.
    State state = State::kEmpty;
  };
  using Lock = std::unique_lock<std::mutex>;

  Chunk& chunk(std::size_t number) { return chunks_[number % chunks_.size()]; }
  const Chunk& chunk(std::size_t number) const { return chunks_[number % chunks_.size()]; }
  void recycle_chunk();
  void await_chunk();
  void help(std::optional<Decoding> decode);
  bool work(Lock& lock, std::optional<Decoding>& decode);
  void read_next(Lock& lock);
  void parse_and_decode_next(Lock& lock, std::optional<Decoding>& decode);
  void parse(Chunk& chunk);

  // The calling thread's.
  PlainFile& file_;
  std::optional<Decoding> decode_;
  BufferPool buffers_;
  bool in_chunk_ = false;
  std::size_t runs_given_ = 0;

  // Of whichever thread is parsing.
  Format& format_;
  std::vector<std::uint8_t> unparsed_;

  const off_t start_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Chunk, 8> chunks_;
  std::size_t taken_ = 0;  // These three count chunks.
  std::size_t parsed_ = 0;
  std::size_t claimed_ = 0;
  bool parsing_ = false;
  bool stopping_ = false;
  std::thread helper_;
};

}  // namespace rocesniff::capture
