#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "rocesniff/wire/field.h"
#include "rocesniff/wire/print/text_buffer.h"

namespace rocesniff::wire {

// Writes named fields as members of a JSON object, or as `name=value` on a line for each group. Code that describes a
// header once therefore serves both. Names must need no escaping.
class FieldWriter {
 public:
  FieldWriter(TextBuffer& out, bool json) : out_(out), json_(json) {}

  // The fields that `body` writes, under one name.
  template <typename Body>
  void group(std::string_view name, Body body) {
    open(name);
    body();
    close();
  }
  // Calls `item` with 0, 1, ... count - 1, each as a group.
  template <typename Item>
  void groups(std::string_view name, std::size_t count, Item item) {
    if (json_) key(name) << '[';
    for (std::size_t i = 0; i < count; ++i) {
      first_ = i == 0;
      group(json_ ? std::string_view() : name, [&] { item(i); });
    }
    if (json_) out_ << ']';
  }

  [[gnu::always_inline]] void number(std::string_view name, std::uint64_t value) { key(name) << value; }
  // In JSON it is a number. One that may be too long for a double also comes as a string, in NAME_hex.
  void hex(std::string_view name, std::uint64_t value, int bits);
  [[gnu::always_inline]] void flag(std::string_view name, bool value) {
    if (!json_) return number(name, value ? 1 : 0);
    TextBuffer& out = key(name);
    if (value) {
      out << "true";
    } else {
      out << "false";
    }
  }
  // The meaning, if there is one, stands in brackets or in NAME_name.
  void coded(std::string_view name, std::uint64_t value, std::string_view meaning);
  // Our own words, or an address.
  template <typename Value>
  [[gnu::always_inline]] void word(std::string_view name, const Value& value) {
    key(name);
    quote() << value;
    quote();
  }
  // Text from a packet or a user.
  void text(std::string_view name, std::string_view value);
  void hex_bytes(std::string_view name, Bytes bytes, bool with_colons = false);
  template <typename Numbers>
  void numbers(std::string_view name, const Numbers& values) {
    key(name) << '[';
    for (std::size_t i = 0; i < values.size(); ++i) out_ << (i > 0 ? "," : "") << values[i];
    out_ << ']';
  }
  // Those that lie within `bytes`.
  void fields(std::span<const Field> fields, Bytes bytes);

 private:
  [[gnu::always_inline]] TextBuffer& key(std::string_view name, std::string_view suffix = {}) {
    if (!json_) return text_key(name);
    if (!first_) out_ << ',';
    first_ = false;
    return out_ << '"' << name << suffix << "\":";
  }
  TextBuffer& text_key(std::string_view name);
  TextBuffer& quote() { return json_ ? out_ << '"' : out_; }
  void open(std::string_view name);
  void close();

  TextBuffer& out_;
  bool json_;
  bool first_ = true;  // JSON: of its object. Text: no group's line is open.
  std::size_t depth_ = 0;
  std::size_t line_start_ = 0;
};

}  // namespace rocesniff::wire
