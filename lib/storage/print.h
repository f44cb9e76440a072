#pragma once

#include <string>

#include "rocesniff/storage/command_tracker.h"
#include "rocesniff/wire/print/printer.h"

namespace rocesniff::storage {

// "Read of 4 KiB (ID 0x100e, queue 1)".
std::string command_text(const Exchange& exchange);
// "Unrecovered Read Error (0x281)".
std::string status_text(const Status& status);

// A command or a completion, as part of its packet's line.
class MessagePrinter : public wire::UpperLayer {
 public:
  explicit MessagePrinter(const Decoded& decoded) : decoded_(decoded) {}

  void summarise(wire::TextBuffer& out) const override;
  void describe(wire::FieldWriter& out) const override;

 private:
  const Decoded& decoded_;
};

}  // namespace rocesniff::storage
