#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string_view>

#include "rocesniff/base/durations.h"
#include "rocesniff/storage/message.h"
#include "rocesniff/wire/address.h"

// What the command tracker tells of commands, connections and targets.
namespace rocesniff::storage {

// One command. Its time is `network` + `transfer` + `target`.
struct Exchange {
  std::string_view protocol;
  wire::Address target_address;
  std::uint32_t id = 0;
  std::optional<std::uint16_t> queue;
  Command command;
  std::optional<Status> status;  // None while it is unanswered.
  std::uint64_t frame = 0;       // Of the command.
  Nanos start = 0;

  Nanos network = 0;   // What the connection lost meanwhile to resends, RNR and pauses.
  Nanos transfer = 0;  // From its first RDMA READ or WRITE to the end of its last.
  Nanos target = 0;    // The rest.

  // The part of `transfer` after the last data went to the client. A target sends the completion right behind that.
  Nanos after_data = 0;
  // The longest that the target sent nothing before a packet of this command. A packet that was lost before the point
  // of capture, and resent after a timeout, looks no different.
  Nanos silence = 0;

  bool out_of_credits = false;  // The client could send no further command.
  bool doubtful = false;        // Its completion may have been recorded before it.
  bool overdue = false;         // It was marked so before.

  Nanos time() const { return network + transfer + target; }
  bool failed() const { return status && status->fails(command.kind); }
};

struct Counts {
  std::array<std::uint64_t, kKindCount> commands{};  // By Kind.
  std::uint64_t errors = 0;

  std::uint64_t all_commands() const { return std::accumulate(commands.begin(), commands.end(), std::uint64_t{0}); }
};

struct ConnectionSummary : Counts {
  std::string_view protocol;
  std::uint64_t unanswered = 0;      // Marked overdue, and not completed since.
  std::uint64_t out_of_credits = 0;  // Commands that took the client's last credit.
  Latency latency;
  Nanos network = 0;  // These three are the parts of latency.sum.
  Nanos transfer = 0;

  Nanos target() const { return latency.sum - network - transfer; }
};

struct TargetSummary : Counts {
  std::string_view protocol;
  std::optional<wire::Address> address;  // None for the sum of the targets beyond the limit.
  std::uint64_t overdue = 0;
  Histogram latency;
};

}  // namespace rocesniff::storage
