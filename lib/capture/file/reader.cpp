#include "rocesniff/capture/file/reader.h"

#include <fmt/core.h>

#include <algorithm>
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
      decode_(options.decode),
      stream_(naming(info_, 0, [&] { return open_stream(path, options.stream); })) {}

Reader::~Reader() = default;

std::optional<FileBatch> Reader::next() {
  if (!peek_time()) return std::nullopt;
  const DecodedRun& run = *std::exchange(run_, nullptr);
  const std::uint64_t first = frames_given_ + 1;
  frames_given_ += run.count;
  return FileBatch{.frames = {run.frames.data(), run.count},
                   .packets = {run.packets.data(), run.decoded ? run.count : 0},
                   .link = run.link,
                   .first_number = first,
                   .first_in_file = first,
                   .file = &info_,
                   .bytes = read_ahead_ ? read_ahead_->buffer() : buffer_};
}

std::optional<Nanos> Reader::peek_time() {
  const auto fill_run = [this] {
    while (stream_ && run_ == nullptr) {
      if (read_ahead_) {
        take_run_from_ahead();
      } else if (!parse_more() && !start_reading_ahead() && !read_more()) {
        finish();
      }
    }
    return run_ != nullptr;
  };
  return naming(info_, frames_given_, fill_run) ? std::optional(run_->frames[0].time) : std::nullopt;
}

std::vector<std::string> Reader::take_warnings() { return std::exchange(warnings_, {}); }

std::span<const std::uint8_t> Reader::unparsed() const {
  return {buffer_ ? buffer_->data() + parsed_ : nullptr, filled_ - parsed_};
}

bool Reader::parse_more() {
  if (!format_ && filled_ < Format::kProbeSize) return false;
  if (!format_) format_ = Format::detect(unparsed());
  own_run_.count = 0;
  const std::size_t size = format_->parse(unparsed(), own_run_);
  parsed_ += size;
  own_run_.decode(decode_);
  if (own_run_.count > 0) run_ = &own_run_;
  return size > 0 || own_run_.count > 0;
}

bool Reader::read_more() {
  if (!buffer_ || filled_ == buffer_->size()) carry_over(unparsed());
  const std::size_t size = stream_->read({buffer_->data() + filled_, buffer_->size() - filled_});
  filled_ += size;
  return size > 0;
}

// A file that does not fill one buffer is not worth a thread.
bool Reader::start_reading_ahead() {
  if (!format_ || filled_ < buffer_->size() || !std::exchange(may_read_ahead_, false)) return false;
  PlainFile* file = stream_->plain_file();
  if (file != nullptr) read_ahead_ = std::make_unique<ReadAhead>(*file, *format_, unparsed(), decode_);
  return file != nullptr;
}

void Reader::take_run_from_ahead() {
  run_ = read_ahead_->next();
  if (run_ != nullptr) return;
  carry_over(read_ahead_->unparsed());
  read_ahead_.reset();
}

// Goes on in another buffer, which starts with `bytes`.
void Reader::carry_over(std::span<const std::uint8_t> bytes) {
  buffer_size_ = std::max(buffer_size_, 2 * bytes.size());
  std::shared_ptr<Mapping> buffer = buffers_.take(buffer_size_);
  std::copy(bytes.begin(), bytes.end(), buffer->data());
  buffer_ = std::move(buffer);
  parsed_ = 0;
  filled_ = bytes.size();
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
