#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "rocesniff/base/units.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::store {

enum class Output {
  kRotating,    // Files in `dir`.
  kSingleFile,  // `file`, which may be a pipe, or "-" for standard output.
  kNone,
};

// What can change while the store runs.
struct WriteSettings {
  std::uint64_t rotate_size = 256 * kMiB;
  Nanos rotate_time = 5 * kMinute;            // 0: never.
  std::uint64_t disk_budget = 4 * kGiB;       // Incidents included.
  std::optional<std::uint64_t> write_budget;  // Bytes a second to rotating files; 0: no limit. None: the default.
  std::string filter;                         // In tcpdump's language.
};

struct StoreOptions {
  Output output = Output::kRotating;
  std::string dir = "captures";  // Used for rotating files and for incidents.
  std::string file;
  std::optional<std::uint32_t> snaplen;  // None keeps headers only; 0 keeps everything.
  std::uint64_t journal_size = 128 * kMiB;
  bool incidents = true;
  bool live = true;  // A run that reads a file leaves alone all that was in `dir`, and has no default write budget.
  std::uint16_t udp_port = wire::kRoceV2Port;
  WriteSettings settings;
};

// Throw UsageError for values that cannot work. They touch no file.
void check(const WriteSettings& settings);
void check(const StoreOptions& options);

}  // namespace rocesniff::store
