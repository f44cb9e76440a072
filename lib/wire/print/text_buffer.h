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
  TextBuffer& operator<<(std::string_view text) {
    std::copy(text.begin(), text.end(), room(text.size()));
    size_ += text.size();
    return *this;
  }
  TextBuffer& operator<<(char letter) {
    *room(1) = letter;
    ++size_;
    return *this;
  }
  template <std::unsigned_integral Number>
  TextBuffer& operator<<(Number number) {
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

  std::string_view view() const { return {storage_.data(), size_}; }
  std::size_t size() const { return size_; }
  void clear() { size_ = 0; }

 private:
  char* room(std::size_t bytes) {
    if (size_ + bytes > storage_.size()) [[unlikely]] {
      storage_.resize(2 * (size_ + bytes));
    }
    return storage_.data() + size_;
  }
  TextBuffer& ends_at(const char* end) {
    size_ = end - storage_.data();
    return *this;
  }

  std::string storage_;
  std::size_t size_ = 0;
};

}  // namespace rocesniff::wire
