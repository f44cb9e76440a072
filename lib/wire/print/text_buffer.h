#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "rocesniff/wire/address.h"

namespace rocesniff::wire {

// A number to be shown as 0x and at least this many digits.
struct Hex {
  std::uint64_t value;
  int digits = 1;
};

// Text that is appended to millions of times a second, so each piece costs one comparison and one copy.
class TextBuffer {
 public:
  TextBuffer() = default;
  TextBuffer(const TextBuffer&) = delete;
  TextBuffer& operator=(const TextBuffer&) = delete;

  // Inlined, so that a literal becomes a store or two.
  [[gnu::always_inline]] TextBuffer& operator<<(std::string_view text) {
    return ends_at(std::copy(text.begin(), text.end(), room(text.size())));
  }
  [[gnu::always_inline]] TextBuffer& operator<<(char letter) {
    char* at = room(1);
    *at = letter;
    return ends_at(at + 1);
  }
  template <std::unsigned_integral Number>
  TextBuffer& operator<<(Number number) {
    if (number < 10) return *this << static_cast<char>('0' + number);
    char* at = room(20);
    return ends_at(std::to_chars(at, at + 20, number).ptr);
  }
  TextBuffer& operator<<(Hex hex) {
    *this << "0x";
    return hex_digits(hex.value, std::max(hex.digits, (64 + 3 - std::countl_zero(hex.value)) / 4));
  }
  TextBuffer& operator<<(const Address& address) { return ends_at(address.write_text(room(Address::kMaxText))); }

  TextBuffer& hex_digits(std::uint64_t value, int digits) {
    char* at = room(digits);
    for (int i = digits; i-- > 0; value >>= 4) at[i] = "0123456789abcdef"[value & 15];
    return ends_at(at + digits);
  }
  TextBuffer& decimal_digits(std::uint32_t value, int digits) {
    char* at = room(digits);
    for (int i = digits; i-- > 0; value /= 10) at[i] = static_cast<char>('0' + value % 10);
    return ends_at(at + digits);
  }

  std::string_view view() const { return {storage_.data(), size()}; }
  std::size_t size() const { return end_ - storage_.data(); }
  void clear() { end_ = storage_.data(); }

 private:
  [[gnu::always_inline]] char* room(std::size_t bytes) {
    if (bytes > static_cast<std::size_t>(limit_ - end_)) [[unlikely]] {
      grow(bytes);
    }
    return end_;
  }
  [[gnu::noinline]] void grow(std::size_t bytes) {
    const std::size_t used = size();
    storage_.resize(2 * (used + bytes));
    end_ = storage_.data() + used;
    limit_ = storage_.data() + storage_.size();
  }
  [[gnu::always_inline]] TextBuffer& ends_at(char* end) {
    end_ = end;
    return *this;
  }

  std::string storage_;
  char* end_ = storage_.data();
  char* limit_ = end_;
};

}  // namespace rocesniff::wire
