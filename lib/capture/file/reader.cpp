#include "rocesniff/capture/file/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "rocesniff/base/text.h"
#include "rocesniff/capture/file/read_ahead.h"

namespace rocesniff::capture {
namespace {

FileInfo describe_file(const std::string& path) {
  const std::string file_name = std::filesystem::path(path).filename();
  return {
      .name = path == "-" ? "standard input" : printable(path),
      .thinned = file_name.find(".thinned.") != std::string::npos,
      .being_written = file_name.ends_with(".part"),
      .pipe = is_pipe(path),
  };
}

// Lower layers know the cause; this adds the object.
template <typename Action>
auto naming(const FileInfo& file, std::uint64_t frames_given, const Action& action) {
  try {
    return action();
  } catch (const FileGone& error) {
    throw FileGone(fmt::format("{}: {}", file.name, error.what()));
  } catch (const Error& error) {
    if (frames_given == 0) throw Error(fmt::format("{}: {}", file.name, error.what()));
    throw Error(fmt::format("{}: cannot read beyond frame {}: {}", file.name, frames_given, error.what()));
  }
}

}  // namespace

Reader::Reader(const std::string& path, const ReaderOptions& options)
    : info_(describe_file(path)),
      buffer_size_(options.buffer_size),
      may_read_ahead_(options.read_ahead),
      stream_(naming(info_, 0, [&] { return open_stream(path, options.stream); })) {}

Reader::~Reader() = default;

std::optional<FileBatch> Reader::next() {
  if (!peek_time()) return std::nullopt;
  const std::size_t count = std::exchange(run_.count, 0);
  const std::uint64_t first = frames_given_ + 1;
  frames_given_ += count;
  return FileBatch{{run_.frames.data(), count}, run_.link, first, first, &info_, buffer_};
}

std::optional<Nanos> Reader::peek_time() {
  const auto fill_run = [this] {
    while (stream_ && run_.count == 0) {
      if (!parse_more() && !read_more()) finish();
    }
    return run_.count > 0;
  };
  return naming(info_, frames_given_, fill_run) ? std::optional(run_.frames[0].time) : std::nullopt;
}

std::vector<std::string> Reader::take_warnings() { return std::exchange(warnings_, {}); }

bool Reader::parse_more() {
  if (!format_ && filled_ < Format::kProbeSize) return false;
  const std::span<const std::uint8_t> unparsed(buffer_->data() + parsed_, filled_ - parsed_);
  if (!format_) format_ = Format::detect(unparsed);
  const std::size_t size = format_->parse(unparsed, run_);
  parsed_ += size;
  return size > 0;
}

bool Reader::read_more() {
  if (!buffer_ || filled_ == buffer_->size()) {
    if (buffer_ && may_read_ahead_ && take_chunk()) return true;
    buffer_size_ = std::max(buffer_size_, 2 * (filled_ - parsed_));
    carry_over(free_buffer(buffer_size_), 0);
  }
  const std::size_t size = stream_->read({buffer_->data() + filled_, buffer_->size() - filled_});
  filled_ += size;
  return size > 0;
}

bool Reader::take_chunk() {
  const std::size_t unfinished = filled_ - parsed_;
  if (PlainFile* file = stream_->plain_file(); file != nullptr && unfinished <= ReadAhead::kHeadroom) {
    if (!read_ahead_) read_ahead_ = std::make_unique<ReadAhead>(*file);
    while (read_ahead_->wants_buffer()) read_ahead_->give(free_buffer(ReadAhead::kBufferSize));
    if (std::shared_ptr<Mapping> chunk = read_ahead_->take()) {
      carry_over(std::move(chunk), ReadAhead::kHeadroom - unfinished);
      filled_ += ReadAhead::kChunkSize;
      return true;
    }
  }
  read_ahead_.reset();
  may_read_ahead_ = false;
  return false;
}

// One that neither we nor any batch refers to.
std::shared_ptr<Mapping> Reader::free_buffer(std::size_t size) {
  std::erase_if(buffers_, [size](const std::shared_ptr<Mapping>& buffer) { return buffer->size() != size; });
  for (const std::shared_ptr<Mapping>& buffer : buffers_) {
    if (buffer.use_count() == 1) return buffer;
  }
  return buffers_.emplace_back(std::make_shared<Mapping>(size, Mapping::Pages::kOrdinary));
}

// Goes on in `buffer`, with the unfinished record at `offset`.
void Reader::carry_over(std::shared_ptr<Mapping> buffer, std::size_t offset) {
  const std::size_t unfinished = filled_ - parsed_;
  if (unfinished > 0) std::memcpy(buffer->data() + offset, buffer_->data() + parsed_, unfinished);
  buffer_ = std::move(buffer);
  parsed_ = offset;
  filled_ = offset + unfinished;
}

void Reader::finish() {
  const bool cut_stream = std::exchange(stream_, nullptr)->cut_short();
  if (!format_ && info_.being_written) return;
  if (!format_ && cut_stream) throw Error("it is compressed, and cut short before its first packet");
  if (!format_) format_ = Format::detect({buffer_->data(), filled_});
  if (const std::optional<std::string> note = format_->finish()) warnings_.push_back(info_.name + ": " + *note);
  if ((cut_stream || parsed_ < filled_ || format_->within_record()) && !info_.being_written) {
    warnings_.push_back(fmt::format("{}: cut short: it ends in the middle of a record, after {}", info_.name,
                                    count_of(frames_given_, "whole frame")));
  }
}

}  // namespace rocesniff::capture
