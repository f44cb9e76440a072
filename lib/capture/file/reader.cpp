#include "rocesniff/capture/file/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "rocesniff/base/text.h"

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
      stream_(naming(info_, 0, [&] { return open_stream(path, options.stream); })) {}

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
  const std::span<const std::uint8_t> unparsed(buffer_->data.get() + parsed_, filled_ - parsed_);
  if (!format_) format_ = Format::detect(unparsed);
  const std::size_t size = format_->parse(unparsed, run_);
  parsed_ += size;
  return size > 0;
}

bool Reader::read_more() {
  if (!buffer_ || filled_ == buffer_->size) make_room();
  const std::size_t size = stream_->read({buffer_->data.get() + filled_, buffer_->size - filled_});
  filled_ += size;
  return size > 0;
}

// Carries the unfinished record over to the start of a buffer that no batch refers to.
void Reader::make_room() {
  const std::size_t carried = filled_ - parsed_;
  const std::uint8_t* from = buffer_ ? buffer_->data.get() + parsed_ : nullptr;
  buffer_size_ = std::max(buffer_size_, 2 * carried);
  buffer_.reset();
  const auto free = std::find_if(buffers_.begin(), buffers_.end(), [this](const std::shared_ptr<Buffer>& buffer) {
    return buffer.use_count() == 1 && buffer->size == buffer_size_;
  });
  if (free != buffers_.end()) {
    buffer_ = *free;
  } else {
    buffer_ =
        std::make_shared<Buffer>(Buffer{std::make_unique_for_overwrite<std::uint8_t[]>(buffer_size_), buffer_size_});
    buffers_.push_back(buffer_);
  }
  if (carried > 0) std::memmove(buffer_->data.get(), from, carried);
  std::erase_if(buffers_, [this](const std::shared_ptr<Buffer>& buffer) { return buffer->size != buffer_size_; });
  parsed_ = 0;
  filled_ = carried;
}

void Reader::finish() {
  const bool cut_stream = std::exchange(stream_, nullptr)->cut_short();
  if (!format_ && info_.being_written) return;
  if (!format_ && cut_stream) throw Error("it is compressed, and cut short before its first packet");
  if (!format_) format_ = Format::detect({buffer_->data.get(), filled_});
  if (const std::optional<std::string> note = format_->finish()) warnings_.push_back(info_.name + ": " + *note);
  if ((cut_stream || parsed_ < filled_ || format_->within_record()) && !info_.being_written) {
    warnings_.push_back(fmt::format("{}: cut short: it ends in the middle of a record, after {}", info_.name,
                                    count_of(frames_given_, "whole frame")));
  }
}

}  // namespace rocesniff::capture
