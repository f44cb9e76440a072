#include "rocesniff/wire/print/field_writer.h"

#include "rocesniff/base/text.h"
#include "rocesniff/wire/mad_body.h"

namespace rocesniff::wire {

void FieldWriter::open(std::string_view name) {
  ++depth_;
  if (json_) {
    if (name.empty()) {
      out_ << (first_ ? "{" : ",{");
    } else {
      key(name) << '{';
    }
    first_ = true;
    return;
  }
  line_start_ = out_.size();
  out_ << '\n';
  for (std::size_t i = 0; i < depth_; ++i) out_ << "    ";
  out_ << name << ':';
  first_ = false;
}

void FieldWriter::close() {
  --depth_;
  if (json_) out_ << '}';
  first_ = !json_;
}

TextBuffer& FieldWriter::text_key(std::string_view name) {
  constexpr std::size_t kWrapAfter = 100;
  if (first_ || out_.size() - line_start_ + name.size() > kWrapAfter) {
    line_start_ = out_.size();
    out_ << '\n';
    for (std::size_t i = 0; i < depth_; ++i) out_ << "    ";
    out_ << ' ';
    first_ = false;
  }
  return out_ << ' ' << name << '=';
}

void FieldWriter::hex(std::string_view name, std::uint64_t value, int bits) {
  const Hex digits{value, (bits + 3) / 4};
  if (!json_) {
    key(name) << digits;
    return;
  }
  key(name) << value;
  if (bits > 53) key(name, "_hex") << '"' << digits << '"';
}

void FieldWriter::coded(std::string_view name, std::uint64_t value, std::string_view meaning) {
  key(name) << value;
  if (meaning.empty()) return;
  if (json_) {
    key(name, "_name") << '"' << meaning << '"';
  } else {
    out_ << " (" << meaning << ')';
  }
}

void FieldWriter::text(std::string_view name, std::string_view value) {
  key(name) << '"';
  for (const char letter : printable(value)) {
    if (letter == '"' || (json_ && letter == '\\')) out_ << '\\';
    out_ << letter;
  }
  out_ << '"';
}

void FieldWriter::hex_bytes(std::string_view name, Bytes bytes, bool with_colons) {
  key(name);
  quote();
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i > 0 && with_colons) out_ << ':';
    out_.hex_digits(bytes[i], 2);
  }
  quote();
}

void FieldWriter::fields(std::span<const Field> fields, Bytes bytes) {
  for (const Field& field : fields) {
    if (!field.within(bytes)) continue;
    switch (field.format) {
      case Field::Format::kNumber: {
        const std::uint64_t value = field.read(bytes);
        coded(field.name, value, field.meaning != nullptr ? field.meaning(static_cast<unsigned>(value)) : "");
        break;
      }
      case Field::Format::kHex: hex(field.name, field.read(bytes), field.bits); break;
      case Field::Format::kFlag: flag(field.name, field.read(bytes) != 0); break;
      case Field::Format::kGid: word(field.name, Address::from_gid(&bytes[field.byte])); break;
      case Field::Format::kText: text(field.name, text_of(field, bytes)); break;
    }
  }
}

}  // namespace rocesniff::wire
