#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rocesniff/capture/file/buffer_pool.h"
#include "rocesniff/capture/file/byte_stream.h"
#include "rocesniff/capture/file/capture_notes.h"
#include "rocesniff/capture/file/decoded_run.h"
#include "rocesniff/wire/frame.h"

namespace rocesniff::capture {

class ReadAhead;

struct FileInfo {
  std::string name;            // For messages.
  bool thinned = false;        // The write budget kept only notable packets, so its gaps mean nothing.
  bool being_written = false;  // A ".part" file, which may well end in mid-record.
  bool pipe = false;           // More may come slowly: flush any output after each batch.
  CaptureNotes notes;          // Only a Merge reads them.
};

// From 1 to kBatchFrames consecutive frames of one file, all on one link. Their times are system times. A frame on a
// link that we cannot read is there too, with no captured bytes, so that numbers agree with Wireshark's.
struct FileBatch {
  std::span<const wire::Frame> frames;    // Valid until the next batch is asked for.
  std::span<const wire::Packet> packets;  // Theirs, if decoding was asked for.
  wire::Link link = wire::Link::kEthernet;
  std::uint64_t first_number = 1;   // Of frames[0], from 1, among all the frames that are being read.
  std::uint64_t first_in_file = 1;  // The same within its own file.
  const FileInfo* file = nullptr;
  bool blind_before = false;  // The file's notes say that frames may be missing before these, or among them.
  // A copy keeps the frames' bytes valid for longer. Drop it on the thread that reads, which then reuses the buffer.
  std::shared_ptr<const void> bytes;
};

struct ReaderOptions {
  std::size_t buffer_size = 256 << 10;  // Small enough to stay in the cache between the read and the decoder.
  bool read_ahead = false;              // On a second thread.
  std::optional<Decoding> decode;
  StreamOptions stream;
};

// One capture in any form that we know: a file, a FIFO, or "-" for standard input. Frames point into the read buffers.
// The file is not mapped, since that would turn a file cut under us into SIGBUS.
class Reader {
 public:
  // Opens it, but neither reads nor waits. Throws Error.
  explicit Reader(const std::string& path, const ReaderOptions& options = {});
  ~Reader();

  // Nothing at the end. It waits for a pipe only when it has no whole frame to give.
  // Throws Error if this is no capture, or on coming to damage after giving every frame before it.
  std::optional<FileBatch> next();
  // The time of the frame that next() will give first. Waits and throws as next() does.
  std::optional<Nanos> peek_time();

  const FileInfo& info() const { return info_; }
  // Each is given once.
  std::vector<std::string> take_warnings();

 private:
  bool parse_more();
  bool read_more();
  bool start_reading_ahead();
  void take_run_from_ahead();
  std::span<const std::uint8_t> unparsed() const;
  void carry_over(std::span<const std::uint8_t> bytes);
  void finish();

  FileInfo info_;
  std::size_t buffer_size_;
  bool may_read_ahead_;
  std::optional<Decoding> decode_;
  std::unique_ptr<ByteStream> stream_;  // Null once it has ended.
  std::unique_ptr<Format> format_;      // Null until the first bytes are in.
  std::unique_ptr<ReadAhead> read_ahead_;
  BufferPool buffers_;
  std::shared_ptr<Mapping> buffer_;
  std::size_t parsed_ = 0;  // Offsets into buffer_.
  std::size_t filled_ = 0;
  DecodedRun own_run_;
  const DecodedRun* run_ = nullptr;  // Parsed, and not given yet.
  std::uint64_t frames_given_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace rocesniff::capture
