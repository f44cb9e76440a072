#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// What a storage protocol's SEND says, in terms that all protocols share. Every name is a constant of ours: no byte of
// a file name, an NQN or data is ever kept.
namespace rocesniff::storage {

enum class Kind : std::uint8_t { kRead, kWrite, kFlush, kOther };
inline constexpr std::size_t kKindCount = 4;

constexpr std::string_view name(Kind kind) {
  constexpr std::string_view kNames[] = {"read", "write", "flush", "other"};
  return kNames[static_cast<std::size_t>(kind)];
}

// The client's memory that the target reads or writes with RDMA.
struct Buffer {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t length = 0;  // 0 if there is none.
};

struct Command {
  std::string_view name;  // As its specification has it; empty if it is unknown or was not captured.
  Buffer buffer;
  std::uint32_t bytes = 0;
  Kind kind = Kind::kOther;
  bool open_ended = false;  // It may rightly take any time, as an asynchronous event request does.
};

struct Status {
  enum class Result : std::uint8_t {
    kOk,
    kRetry,     // The client will ask again by itself.
    kDeclined,  // An ordinary answer to a question ("no such file"), but a failure of a read, a write or a flush.
    kFailed,
  };

  std::string_view name;  // Empty if it is unknown or was not captured.
  std::uint32_t code = 0;
  Result result = Result::kOk;

  bool fails(Kind kind) const {
    return result == Result::kFailed || (result == Result::kDeclined && kind != Kind::kOther);
  }
};

struct Message {
  enum class Type : std::uint8_t {
    kCommand,
    kCompletion,
    kEither,  // It was cut before the field that tells, so its sender decides.
  };

  Type type = Type::kEither;
  bool unmistakable = false;  // A command that no other traffic would resemble.
  std::uint32_t id = 0;       // NVMe's command identifier, or RPC's XID.
  Command command;
  Status status;
  std::optional<std::uint16_t> queue;    // NVMe's queue ID, if the message shows it.
  std::optional<std::uint32_t> credits;  // How many commands the target lets be outstanding.
};

}  // namespace rocesniff::storage
