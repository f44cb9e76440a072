#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "rocesniff/base/units.h"
#include "rocesniff/capture/open_error.h"
#include "rocesniff/capture/source.h"
#include "rocesniff/capture/verbs/devices.h"

namespace rocesniff::capture {

enum class Mode { kAuto, kFull, kHeaders };

// Throws UsageError.
Mode parse_mode(std::string_view text);
std::string_view mode_name(Mode mode);

// How completions are read and receives are posted. Cards other than mlx5 always get kVerbs.
enum class Rings { kDirect, kVerbs, kCompared };
// Throws UsageError, as do the next two, which give bytes a second.
Rings parse_rings(std::string_view text);
std::uint64_t parse_copy_budget(std::string_view text);
// Nothing for "auto", and infinity for "none".
std::optional<double> parse_pcie_budget(std::string_view text);

inline constexpr std::uint32_t kLeastSlice = 64;
inline constexpr std::uint32_t kMostSlice = 4096;

// Reads a QP's own out_of_buffer count, on the supervising thread. It is destroyed before its QP.
using DropReader = std::function<std::optional<std::uint64_t>()>;
// Called while the QP is in RESET. If it gives nothing or throws Error, the port's shared counter is used.
using BindDropCounter = std::function<DropReader(const PortName& port, std::uint32_t qp_number)>;

// What a port's earlier sources learned, so that a reopen neither repeats a mistake nor a warning.
// Only opening, service() and closing touch it.
struct PortHistory {
  bool slicing_failed = false;
  bool direct_failed = false;
  bool timestamps_failed = false;
  std::uint32_t least_slot = 0;  // Raised when a long frame stops the queue.
  Nanos clock_reached = 0;       // The next source's clock starts no earlier.
  std::set<std::string> said;
};

struct VerbsOptions {
  PortName port;  // A netdev's name also does for the device.
  Mode mode = Mode::kAuto;
  bool whole_frames_wanted = false;  // More than the slice is to be written, which implies Mode::kFull.
  std::uint32_t slice = 192;
  std::uint64_t copy_budget = 1'250'000'000;  // Bytes a second: 10 Gb/s.
  std::optional<double> pcie_budget;          // The same. By default, what the slot has to spare.
  Rings rings = Rings::kDirect;
  std::uint64_t pool_limit = 192 * kMiB;
  BindDropCounter bind_drop_counter;
  // Give each port its own, and keep it across reopens. Null means a fresh one.
  std::shared_ptr<PortHistory> history;
};

// Attaches the sniffer rule: frames arrive from now on. Throws OpenError.
std::unique_ptr<Source> open_verbs_source(const VerbsOptions& options);

}  // namespace rocesniff::capture
