#include "rocesniff/storage/print.h"

#include <fmt/core.h>

#include "rocesniff/base/units.h"
#include "rocesniff/wire/print/field_writer.h"

namespace rocesniff::storage {
namespace {

std::string_view shown_name(const Command& command) { return command.name.empty() ? "command" : command.name; }

// A completion says what it completes, if that is known.
const Command* command_of(const Decoded& decoded) {
  if (decoded.message.type == Message::Type::kCommand) return &decoded.message.command;
  return decoded.completed ? &decoded.completed->command : nullptr;
}

// So does a command that was recorded after its completion.
const Status* status_of(const Decoded& decoded) {
  if (decoded.message.type == Message::Type::kCompletion) return &decoded.message.status;
  return decoded.completed && decoded.completed->status ? &*decoded.completed->status : nullptr;
}

}  // namespace

std::string command_text(const Exchange& exchange) {
  const Command& command = exchange.command;
  return fmt::format("{}{} (ID {:#x}{})", shown_name(command),
                     command.bytes == 0 ? "" : " of " + format_size(command.bytes), exchange.id,
                     exchange.queue ? fmt::format(", queue {}", *exchange.queue) : "");
}

std::string status_text(const Status& status) {
  return fmt::format("{} ({:#x})", status.name.empty() ? "an unknown status" : status.name, status.code);
}

void MessagePrinter::summarise(wire::TextBuffer& out) const {
  const Message& message = decoded_.message;
  const Command* command = command_of(decoded_);
  out << " | " << decoded_.protocol->name;
  if (command != nullptr) out << ' ' << shown_name(*command);
  if (message.type == Message::Type::kCompletion) out << " completion";
  out << " id " << wire::Hex{message.id};
  if (message.type == Message::Type::kCommand && message.command.bytes != 0) out << " bytes " << message.command.bytes;
  if (const Status* status = status_of(decoded_); status != nullptr && (status->code != 0 || !status->name.empty())) {
    out << ": " << (status->code == 0 ? std::string(status->name) : status_text(*status));
  }
  if (decoded_.completed) out << " after " << format_duration(decoded_.completed->time());
}

void MessagePrinter::describe(wire::FieldWriter& out) const {
  const Message& message = decoded_.message;
  out.group("storage", [&] {
    out.word("protocol", decoded_.protocol->name);
    out.word("type", std::string_view(message.type == Message::Type::kCommand ? "command" : "completion"));
    out.hex("id", message.id, 32);
    if (message.queue) out.number("queue", *message.queue);
    if (message.credits) out.number("credits", *message.credits);
    if (const Command* command = command_of(decoded_)) {
      if (!command->name.empty()) out.text("operation", command->name);
      out.word("kind", name(command->kind));
      out.number("bytes", command->bytes);
    }
    if (const Status* status = status_of(decoded_); status != nullptr && (status->code != 0 || !status->name.empty())) {
      out.coded("status", status->code, status->name);
    }
    if (const std::optional<Exchange>& exchange = decoded_.completed) {
      out.number("latency_ns", exchange->time());
      out.number("network_ns", exchange->network);
      out.number("transfer_ns", exchange->transfer);
      out.number("target_ns", exchange->target);
    }
  });
}

}  // namespace rocesniff::storage
