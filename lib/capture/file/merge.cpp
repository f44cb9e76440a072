#include "rocesniff/capture/file/merge.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"

namespace rocesniff::capture {
namespace {

// Beyond this many at once, files get small buffers and hold no descriptor.
constexpr std::size_t kComfortablyOpen = 16;
constexpr std::size_t kMostReadAhead = 2;
constexpr std::size_t kSmallBuffer = 16 << 10;
constexpr std::size_t kProbeBuffer = 1 << 10;

// The daemon renames its open file when it closes it, which may happen after we have listed the folder.
std::unique_ptr<Reader> open_by_any_name(const std::string& path, const ReaderOptions& options) {
  constexpr std::string_view kOpenSuffix = ".pcap.part";
  try {
    return std::make_unique<Reader>(path, options);
  } catch (const FileGone&) {
    if (!path.ends_with(kOpenSuffix)) throw;
    for (const char* suffix : {".pcap", ".thinned.pcap"}) {
      const std::string closed = path.substr(0, path.size() - kOpenSuffix.size()) + suffix;
      if (::access(closed.c_str(), F_OK) == 0) return std::make_unique<Reader>(closed, options);
    }
    throw;
  }
}

}  // namespace

struct Merge::Input {
  std::string path;
  FileInfo info;
  Nanos time = 0;        // Of its next frame.
  std::size_t rank = 0;  // Settles ties.
  std::unique_ptr<Reader> reader;
  FileBatch rest;  // Read, and not given yet.
  std::size_t next_gap = 0;
  Nanos gaps_end = 0;  // Of those before it.

  // Ends the batch where the next gap starts, so that the frames before it are judged in full.
  void mind_gaps(FileBatch& batch) {
    const std::vector<Gap>& gaps = info.notes.gaps;
    const Nanos first = batch.frames.front().time;
    for (; next_gap < gaps.size() && gaps[next_gap].from < first; ++next_gap) {
      gaps_end = std::max(gaps_end, gaps[next_gap].to);
      batch.blind_before = true;
    }
    batch.blind_before |= first <= gaps_end;
    if (next_gap == gaps.size()) return;
    const auto past = [from = gaps[next_gap].from](const wire::Frame& frame) { return frame.time > from; };
    batch.frames = {batch.frames.begin(), std::find_if(batch.frames.begin(), batch.frames.end(), past)};
  }

  static bool later(const Input* a, const Input* b) { return std::tie(a->time, a->rank) > std::tie(b->time, b->rank); }
};

std::vector<std::string> files_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code gone;
    if (entry->is_regular_file(gone) && !entry->path().filename().string().starts_with('.'))
      paths.push_back(entry->path());
  }
  if (error) throw Error(fmt::format("{}: cannot list the folder: {}", printable(folder), error.message()));
  std::sort(paths.begin(), paths.end());
  return paths;
}

Merge::Merge(const std::vector<std::string>& paths, MergeOptions options) : options_(std::move(options)) {
  if (!options_.warn) options_.warn = [](const std::string& message) { log::warn("{}", message); };
  if (std::count(paths.begin(), paths.end(), "-") > 1) throw UsageError("standard input (-) can be read only once");
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (path == "-" || !std::filesystem::is_directory(path, ignored)) {
      add(path, options_.listed);
      continue;
    }
    const std::size_t before = inputs_.size();
    for (const std::string& file : files_in(path)) add(file, true);
    if (inputs_.size() == before) throw Error(fmt::format("{}: there is no capture in this folder", printable(path)));
  }
}

Merge::~Merge() = default;

void Merge::add(const std::string& path, bool listed) {
  auto input = std::make_unique<Input>(Input{.path = path});
  try {
    if (is_pipe(path)) {
      input->reader = std::make_unique<Reader>(
          path, ReaderOptions{.decode = options_.decode, .stream = {.cancel_fd = options_.cancel_fd}});
    } else {
      input->time = open_by_any_name(path, {.buffer_size = kProbeBuffer})->peek_time().value_or(0);
    }
    inputs_.push_back(std::move(input));
  } catch (const Error& error) {
    if (!listed) throw;
    pass_over(path, error);
  }
}

void Merge::pass_over(const std::string& path, const Error& error) {
  if (dynamic_cast<const FileGone*>(&error) != nullptr) {
    options_.warn(fmt::format("{}: rotated away or deleted before it could be read", printable(path)));
    return;
  }
  // Notes and summaries lie beside captures, and are not worth a word.
  const std::string name = lowercase(std::filesystem::path(path).filename().string());
  if (name.find(".pcap") == std::string::npos && name.find(".cap") == std::string::npos) return;
  options_.warn(fmt::format("passing over {}", error.what()));
  damaged_ |= ::access(path.c_str(), R_OK) != 0;
}

Nanos Merge::start_time() {
  start();
  return start_time_;
}

void Merge::start() {
  if (std::exchange(started_, true)) return;
  for (const std::unique_ptr<Input>& input : inputs_) {
    if (input->reader) input->time = input->reader->peek_time().value_or(0);
  }
  std::stable_sort(inputs_.begin(), inputs_.end(), [](const auto& a, const auto& b) { return a->time < b->time; });
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i]->rank = i;
    if (start_time_ == 0) start_time_ = inputs_[i]->time;
  }
}

void Merge::admit_due_files() {
  while (admitted_ < inputs_.size()) {
    Input& input = *inputs_[admitted_];
    if (!open_.empty() && Input::later(&input, open_.front())) return;
    if (open_.size() == kMaxOverlapping) {
      throw Error(fmt::format("over {} of these files cover the same moment. Read fewer at once", kMaxOverlapping));
    }
    ++admitted_;
    if (!refill(input)) continue;
    open_.push_back(&input);
    std::push_heap(open_.begin(), open_.end(), Input::later);
  }
}

// False, with the file closed, if it has no more.
bool Merge::refill(Input& input) {
  input.rest = {};
  try {
    if (!input.reader) {
      input.info.notes = notes_in(read_notes_document(input.path));
      std::optional<Decoding> decode = options_.decode;
      if (decode && decode->options.local.identity() == wire::LocalIdentity{})
        decode->options.local = input.info.notes.local;
      const ReaderOptions frugal{.buffer_size = kSmallBuffer, .decode = decode, .stream = {.hold_descriptor = false}};
      const ReaderOptions ample{.read_ahead = options_.read_ahead && open_.size() < kMostReadAhead, .decode = decode};
      input.reader = open_by_any_name(input.path, open_.size() < kComfortablyOpen ? ample : frugal);
    }
    if (input.info.name.empty()) {
      missed_ += input.info.notes.missed();
      input.info.notes = std::exchange(input.info, input.reader->info()).notes;
      input.info.thinned |= input.info.notes.thinned;
    }
    if (std::optional<FileBatch> batch = input.reader->next()) {
      input.rest = std::move(*batch);
      input.time = input.rest.frames.front().time;
      return true;
    }
    for (const std::string& warning : input.reader->take_warnings()) options_.warn(warning);
  } catch (const FileGone& error) {
    pass_over(input.path, error);
  } catch (const Error& error) {
    damaged_ = true;
    options_.warn(error.what());
  }
  input.reader.reset();
  return false;
}

std::optional<FileBatch> Merge::next() {
  start();
  // Only now is the last batch done with, so only now may its reader move on.
  if (Input* last = std::exchange(current_, nullptr);
      last != nullptr && (!last->rest.frames.empty() || refill(*last))) {
    open_.push_back(last);
    std::push_heap(open_.begin(), open_.end(), Input::later);
  }
  admit_due_files();
  if (open_.empty()) return std::nullopt;
  std::pop_heap(open_.begin(), open_.end(), Input::later);
  current_ = open_.back();
  open_.pop_back();

  const Input* rival = admitted_ < inputs_.size() ? inputs_[admitted_].get() : nullptr;
  if (!open_.empty() && (rival == nullptr || Input::later(rival, open_.front()))) rival = open_.front();
  FileBatch& rest = current_->rest;
  std::size_t count = rival == nullptr ? rest.frames.size() : 1;
  for (; count < rest.frames.size(); ++count) {
    current_->time = rest.frames[count].time;
    if (Input::later(current_, rival)) break;
  }

  FileBatch batch = rest;
  batch.frames = rest.frames.first(count);
  current_->mind_gaps(batch);
  count = batch.frames.size();
  if (count < rest.frames.size()) current_->time = rest.frames[count].time;
  batch.packets = rest.packets.first(std::min(count, rest.packets.size()));
  batch.first_number = frames_given_ + 1;
  batch.file = &current_->info;
  frames_given_ += count;
  rest.frames = rest.frames.subspan(count);
  rest.packets = rest.packets.subspan(batch.packets.size());
  rest.first_in_file += count;
  return batch;
}

}  // namespace rocesniff::capture
