#include "rocesniff/capture/file/decompress.h"

#include <fmt/core.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <new>
#include <vector>

namespace rocesniff::capture {
namespace {

class Codec {
 public:
  struct Step {
    std::size_t consumed = 0;
    std::size_t produced = 0;
    bool at_boundary = false;  // The input could end here.
    const char* error = nullptr;
  };

  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;
  virtual Step unpack(std::span<std::uint8_t> in, std::span<std::uint8_t> out) = 0;
};

class Gzip final : public Codec {
 public:
  Gzip() {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&state_, MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&state_); }

  Step unpack(std::span<std::uint8_t> in, std::span<std::uint8_t> out) override {
    if (between_members_) {
      // Members may follow each other, as after `cat`. Zeros there are padding.
      if (in.empty() || in[0] == 0) return {.consumed = std::min<std::size_t>(in.size(), 1), .at_boundary = true};
      inflateReset(&state_);
    }
    state_.next_in = in.data();
    state_.avail_in = static_cast<uInt>(in.size());
    state_.next_out = out.data();
    state_.avail_out = static_cast<uInt>(out.size());
    const int result = inflate(&state_, Z_SYNC_FLUSH);
    between_members_ = result == Z_STREAM_END;
    Step step{in.size() - state_.avail_in, out.size() - state_.avail_out, between_members_};
    if (result < 0 && result != Z_BUF_ERROR) step.error = state_.msg != nullptr ? state_.msg : zError(result);
    return step;
  }

 private:
  z_stream state_{};
  bool between_members_ = false;
};

class Zstd final : public Codec {
 public:
  Zstd() : state_(ZSTD_createDStream()) {
    if (state_ == nullptr) throw std::bad_alloc();
  }
  ~Zstd() override { ZSTD_freeDStream(state_); }

  Step unpack(std::span<std::uint8_t> in, std::span<std::uint8_t> out) override {
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const std::size_t result = ZSTD_decompressStream(state_, &to, &from);
    return {from.pos, to.pos, result == 0, ZSTD_isError(result) != 0 ? ZSTD_getErrorName(result) : nullptr};
  }

 private:
  ZSTD_DStream* state_;
};

std::unique_ptr<Codec> codec_for(std::span<const std::uint8_t> magic) {
  const auto is = [magic](std::size_t at, std::initializer_list<std::uint8_t> bytes) {
    return magic.size() >= at + bytes.size() && std::equal(bytes.begin(), bytes.end(), &magic[at]);
  };
  if (is(0, {0x1f, 0x8b, 0x08})) return std::make_unique<Gzip>();
  // pzstd starts with a skippable frame.
  if (is(0, {0x28, 0xb5, 0x2f, 0xfd}) || (is(1, {0x2a, 0x4d, 0x18}) && magic[0] >> 4 == 5)) {
    return std::make_unique<Zstd>();
  }
  return nullptr;
}

class Decompressor final : public ByteStream {
 public:
  explicit Decompressor(std::unique_ptr<ByteStream> source) : source_(std::move(source)) {}

  std::size_t read(std::span<std::uint8_t> room) override {
    if (input_.empty()) read_magic();
    if (codec_) return unpack(room);
    if (unread_.empty()) return source_->read(room);
    const std::size_t size = std::min(room.size(), unread_.size());
    std::copy_n(unread_.begin(), size, room.begin());
    unread_ = unread_.subspan(size);
    return size;
  }

  bool cut_short() const override { return codec_ && !at_boundary_; }
  PlainFile* plain_file() override { return codec_ || !unread_.empty() ? nullptr : source_->plain_file(); }

 private:
  static constexpr std::size_t kMagicSize = 4;
  static constexpr std::size_t kInputSize = 32 << 10;

  void read_magic() {
    input_.resize(kMagicSize);
    std::size_t size = 0;
    while (size < kMagicSize) {
      const std::size_t got = source_->read(std::span(input_).subspan(size));
      if (got == 0) break;
      size += got;
    }
    codec_ = codec_for({input_.data(), size});
    if (codec_) input_.resize(kInputSize);
    unread_ = {input_.data(), size};
  }

  std::size_t unpack(std::span<std::uint8_t> room) {
    while (error_ == nullptr) {
      // The codec may hold output though it has no input left, so it goes first.
      const Codec::Step step = codec_->unpack(unread_, room);
      unread_ = unread_.subspan(step.consumed);
      error_ = step.error;
      if (step.consumed + step.produced > 0) at_boundary_ = step.at_boundary;
      if (step.produced > 0) return step.produced;
      if (unread_.empty() && error_ == nullptr) {
        unread_ = {input_.data(), source_->read(input_)};
        if (unread_.empty()) return 0;
      }
    }
    throw Error(fmt::format("cannot decompress it: {}", error_));
  }

  std::unique_ptr<ByteStream> source_;
  std::unique_ptr<Codec> codec_;
  std::vector<std::uint8_t> input_;
  std::span<std::uint8_t> unread_;
  bool at_boundary_ = false;
  const char* error_ = nullptr;  // Held back until the bytes before it are given.
};

}  // namespace

std::unique_ptr<ByteStream> decompressed(std::unique_ptr<ByteStream> stream) {
  return std::make_unique<Decompressor>(std::move(stream));
}

}  // namespace rocesniff::capture
