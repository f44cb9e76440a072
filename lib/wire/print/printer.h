#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "rocesniff/wire/address_book.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/print/text_buffer.h"

namespace rocesniff::wire {

class FieldWriter;

enum class PrintStyle : std::uint8_t { kTerse, kVerbose, kJson };

// Where a frame came from.
struct FrameOrigin {
  std::uint64_t number = 1;  // From 1, among all the frames of its file.
  std::string_view file;     // Left out if empty.
};

// What a caller knows of the protocol in a packet's payload.
class UpperLayer {
 public:
  virtual ~UpperLayer() = default;
  virtual void summarise(TextBuffer& out) const = 0;
  virtual void describe(FieldWriter& out) const = 0;
};

// Turns packets into lines of text. They collect in text() until clear().
class PacketPrinter {
 public:
  // `names` must outlive the printer, and may go on learning.
  PacketPrinter(PrintStyle style, const AddressBook& names) : style_(style), names_(names) {}

  // `packet` is what decode() made of `frame` with these options, and its kind is kPacket.
  void print(const FrameOrigin& origin, const Frame& frame, const Packet& packet, const DecodeOptions& options,
             const UpperLayer* upper = nullptr);
  // A line for each address in the book.
  void print_addresses();

  std::string_view text() const { return out_.view(); }
  void clear() { out_.clear(); }

 private:
  void print_line(const FrameOrigin& origin, const Frame& frame, const Packet& packet);
  void print_end(const Address& address);
  void print_json_head(const FrameOrigin& origin, const Frame& frame, const Packet& packet, FieldWriter& fields);
  std::string_view time_text(Nanos time);

  PrintStyle style_;
  const AddressBook& names_;
  TextBuffer out_;
  // The calendar is consulted only when the second changes.
  Nanos second_ = std::numeric_limits<Nanos>::min();
  std::string date_and_second_;
  TextBuffer time_;
};

}  // namespace rocesniff::wire
