#include "rocesniff/capture/file/read_ahead.h"

#include <unistd.h>

namespace rocesniff::capture {

ReadAhead::ReadAhead(PlainFile& file) : file_(file), start_(file.offset), helper_([this] { help(); }) {}

ReadAhead::~ReadAhead() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  work_.notify_one();
  helper_.join();
}

void ReadAhead::give(std::shared_ptr<Mapping> buffer) {
  std::unique_lock lock(mutex_);
  chunks_[given_++ % chunks_.size()] = {std::move(buffer)};
  const bool worth_waking = given_ - claimed_ >= chunks_.size() / 2;
  lock.unlock();
  if (worth_waking) work_.notify_one();
}

std::shared_ptr<Mapping> ReadAhead::take() {
  std::unique_lock lock(mutex_);
  Chunk& chunk = chunks_[taken_ % chunks_.size()];
  while (chunk.state == State::kWaiting && claimed_ < given_) fill_next(lock);
  filled_.wait(lock, [&chunk] { return chunk.state != State::kWaiting; });
  if (chunk.state == State::kShort) return nullptr;
  ++taken_;
  file_.offset += kChunkSize;
  return std::move(chunk.buffer);
}

void ReadAhead::help() {
  std::unique_lock lock(mutex_);
  for (;;) {
    work_.wait(lock, [this] { return stopping_ || claimed_ < given_; });
    if (stopping_) return;
    fill_next(lock);
    filled_.notify_one();
  }
}

void ReadAhead::fill_next(std::unique_lock<std::mutex>& lock) {
  Chunk& chunk = chunks_[claimed_ % chunks_.size()];
  const off_t offset = start_ + static_cast<off_t>(claimed_++ * kChunkSize);
  lock.unlock();
  const ssize_t size = ::pread(file_.fd.get(), chunk.buffer->data() + kHeadroom, kChunkSize, offset);
  lock.lock();
  chunk.state = size == kChunkSize ? State::kWhole : State::kShort;
}

}  // namespace rocesniff::capture
