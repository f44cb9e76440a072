#include "rocesniff/capture/file/read_ahead.h"

#include <unistd.h>

#include <algorithm>

namespace rocesniff::capture {

ReadAhead::ReadAhead(PlainFile& file, Format& format, std::span<const std::uint8_t> unparsed,
                     const std::optional<Decoding>& decode)
    : file_(file), decode_(decode), format_(format), unparsed_(unparsed.begin(), unparsed.end()), start_(file.offset) {
  for (Chunk& each : chunks_) each.buffer = buffers_.take(kHeadroom + kChunkSize);
  helper_ = std::thread(&ReadAhead::help, this, decode);
}

ReadAhead::~ReadAhead() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  helper_.join();
}

DecodedRun* ReadAhead::next() {
  for (;; recycle_chunk()) {
    Chunk& current = chunk(taken_);
    if (!in_chunk_) await_chunk();
    if (current.state == State::kRefused) return nullptr;
    if (runs_given_ < current.run_count) return current.runs[runs_given_++].get();
    if (current.damage) std::rethrow_exception(current.damage);
  }
}

void ReadAhead::recycle_chunk() {
  Chunk& spent = chunk(taken_);
  spent.buffer.reset();
  spent.buffer = buffers_.take(kHeadroom + kChunkSize);
  file_.offset += kChunkSize;
  in_chunk_ = false;
  runs_given_ = 0;
  Lock lock(mutex_);
  spent.state = State::kEmpty;
  const bool worth_waking = claimed_ - ++taken_ <= chunks_.size() / 2;
  lock.unlock();
  if (worth_waking) changed_.notify_one();
}

void ReadAhead::await_chunk() {
  Lock lock(mutex_);
  for (const Chunk& wanted = chunk(taken_); wanted.state != State::kDone && wanted.state != State::kRefused;) {
    if (!work(lock, decode_)) changed_.wait(lock);
  }
  in_chunk_ = true;
}

void ReadAhead::help(std::optional<Decoding> decode) {
  Lock lock(mutex_);
  while (!stopping_) {
    if (!work(lock, decode)) changed_.wait(lock);
  }
}

// False if there is nothing to do for now.
bool ReadAhead::work(Lock& lock, std::optional<Decoding>& decode) {
  const State first_unparsed = parsed_ < claimed_ && !parsing_ ? chunk(parsed_).state : State::kEmpty;
  if (first_unparsed == State::kRefused) return false;
  if (first_unparsed == State::kShort || (first_unparsed == State::kRead && unparsed_.size() > kHeadroom)) {
    chunk(parsed_).state = State::kRefused;
  } else if (first_unparsed == State::kRead) {
    parse_and_decode_next(lock, decode);
  } else if (claimed_ < taken_ + chunks_.size()) {
    read_next(lock);
    return true;  // It may well be ours to parse.
  } else {
    return false;
  }
  changed_.notify_one();
  return true;
}

void ReadAhead::read_next(Lock& lock) {
  Chunk& next = chunk(claimed_);
  const off_t offset = start_ + static_cast<off_t>(claimed_++ * kChunkSize);
  lock.unlock();
  const ssize_t size = ::pread(file_.fd.get(), next.buffer->data() + kHeadroom, kChunkSize, offset);
  lock.lock();
  next.state = size == kChunkSize ? State::kRead : State::kShort;
}

void ReadAhead::parse_and_decode_next(Lock& lock, std::optional<Decoding>& decode) {
  Chunk& next = chunk(parsed_);
  parsing_ = true;
  lock.unlock();
  parse(next);
  lock.lock();
  parsing_ = next.damage != nullptr;  // Nothing beyond damage is parsed.
  ++parsed_;
  lock.unlock();
  for (std::size_t run = 0; run < next.run_count; ++run) next.runs[run]->decode(decode);
  lock.lock();
  next.state = State::kDone;
}

void ReadAhead::parse(Chunk& chunk) {
  std::span<std::uint8_t> rest(chunk.buffer->data() + kHeadroom - unparsed_.size(), unparsed_.size() + kChunkSize);
  std::copy(unparsed_.begin(), unparsed_.end(), rest.begin());
  chunk.run_count = 0;
  try {
    for (std::size_t size = 1; size > 0; rest = rest.subspan(size)) {
      if (chunk.run_count == chunk.runs.size()) chunk.runs.push_back(std::make_unique<DecodedRun>());
      DecodedRun& run = *chunk.runs[chunk.run_count];
      run.count = 0;
      size = format_.parse(rest, run);
      if (run.count > 0) ++chunk.run_count;
    }
    unparsed_.assign(rest.begin(), rest.end());
  } catch (const std::exception&) {
    chunk.damage = std::current_exception();
  }
}

}  // namespace rocesniff::capture
