#include "rocesniff/capture/file/file_source.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "rocesniff/base/system.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/wakeup.h"
#include "rocesniff/capture/file/merge.h"

namespace rocesniff::capture {
namespace {

// Reading can wait on a disk or a pipe and poll() must not, so a thread of its own reads ahead into a ring of slots.
class FileSource final : public Source {
 public:
  explicit FileSource(const std::string& path)
      : cancel_(::eventfd(0, EFD_CLOEXEC)),
        merge_({path}, {.warn = [this](const std::string& message) { note(message); },
                        .read_ahead = false,
                        .cancel_fd = cancel_.get()}),
        info_{.device = path == "-" ? "pipe" : "file",
              .description = "reading " + (path == "-" ? "standard input" : printable(path))},
        thread_([this] { read_all(); }) {}

  ~FileSource() override {
    stop_reading();
    thread_.join();
  }

  Poll poll(std::span<wire::Frame> frames) override {
    const bool finished = finished_.load(std::memory_order_acquire);
    if (polled_ == filled_.load(std::memory_order_acquire)) return {.ended = finished, .now = now_};
    const Slot& slot = slots_[polled_ % kSlots];
    const std::span<const wire::Frame> left = std::span(slot.frames).subspan(taken_);
    const std::size_t count = std::min(left.size(), frames.size());
    for (std::size_t i = 0; i < count; ++i) {
      frames[i] = left[i];
      now_ = std::max(now_, left[i].time);
    }
    taken_ = count < left.size() ? taken_ + count : 0;
    if (taken_ == 0) ++polled_;
    return {.count = count, .token = polled_, .link = slot.link, .blind_before = slot.blind, .now = now_};
  }

  // A token is the number of slots that were used up by then.
  void release(std::uint64_t token) override {
    released_.store(token, std::memory_order_release);
    if (filled_.load(std::memory_order_relaxed) - token <= kSlots / 2) room_.ring();
  }

  void arm() override { frames_.arm(); }
  void woke() override { frames_.disarm(); }
  int wait_fd() const override { return frames_.fd(); }
  const SourceInfo& info() const override { return info_; }

  SourceHealth service() override {
    const std::scoped_lock lock(messages_mutex_);
    return {.failure = failure_, .mode = "full", .dropped = 0, .warnings = std::exchange(warnings_, {})};
  }

  void detach() override { stop_reading(); }

 private:
  static constexpr std::size_t kSlots = 64;

  struct Slot {
    std::vector<wire::Frame> frames;
    wire::Link link = wire::Link::kEthernet;
    bool blind = false;
    std::shared_ptr<const void> bytes;
  };

  void stop_reading() {
    stopping_.store(true, std::memory_order_release);
    ::eventfd_write(cancel_.get(), 1);
    room_.ring();
  }

  void note(const std::string& message) {
    const std::scoped_lock lock(messages_mutex_);
    warnings_.push_back(message);
  }

  void fail(const std::string& message) {
    const std::scoped_lock lock(messages_mutex_);
    failure_ = message;
  }

  void read_all() {
    block_signals_in_this_thread();
    name_this_thread("file-reader");
    try {
      while (wait_for_room() && fill_slot()) frames_.ring();
      if (merge_.damaged()) fail("the capture could not be read to its end");
    } catch (const ReadCancelled&) {  // NOLINT(bugprone-empty-catch): we were asked to stop.
    } catch (const std::exception& error) {
      fail(error.what());
    }
    finished_.store(true, std::memory_order_release);
    frames_.ring();
  }

  bool wait_for_room() {
    const auto stopping = [this] { return stopping_.load(std::memory_order_acquire); };
    const auto full = [this] {
      return filled_.load(std::memory_order_relaxed) - released_.load(std::memory_order_acquire) == kSlots;
    };
    while (full() && !stopping()) {
      room_.arm();
      // release() rings only once half the slots are free; the timeout is for a consumer that holds on to more.
      if (full() && !stopping()) room_.wait(10 * kMillisecond);
      room_.disarm();
    }
    return !stopping();
  }

  bool fill_slot() {
    // Letting go of buffers at once has the reader reuse the few that are still in the cache.
    for (const std::uint64_t released = released_.load(std::memory_order_acquire); emptied_ < released; ++emptied_) {
      slots_[emptied_ % kSlots].bytes.reset();
    }
    std::optional<FileBatch> batch = merge_.next();
    if (!batch) return false;
    const std::uint64_t filled = filled_.load(std::memory_order_relaxed);
    Slot& slot = slots_[filled % kSlots];
    slot.frames.assign(batch->frames.begin(), batch->frames.end());
    slot.link = batch->link;
    slot.blind = std::exchange(after_thinned_, batch->file->thinned) || batch->file->thinned || batch->blind_before;
    slot.bytes = std::move(batch->bytes);
    filled_.store(filled + 1, std::memory_order_release);
    return true;
  }

  std::mutex messages_mutex_;
  std::vector<std::string> warnings_;
  std::string failure_;

  Fd cancel_;
  Merge merge_;
  SourceInfo info_;
  std::array<Slot, kSlots> slots_;
  Wakeup frames_;
  Wakeup room_;
  std::atomic<std::uint64_t> filled_{0};
  std::atomic<std::uint64_t> released_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> finished_{false};

  // The reading thread's.
  std::uint64_t emptied_ = 0;
  bool after_thinned_ = false;

  // The capture thread's.
  std::uint64_t polled_ = 0;
  std::size_t taken_ = 0;  // Frames already given from the slot at polled_.
  Nanos now_ = 0;

  std::thread thread_;  // Last, since it uses all the rest.
};

}  // namespace

std::unique_ptr<Source> open_file_source(const std::string& path) { return std::make_unique<FileSource>(path); }

}  // namespace rocesniff::capture
