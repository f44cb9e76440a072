#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/capture/verbs/devices.h"
#include "rocesniff/capture/verbs/handles.h"

// Every cause and fix for verbs capture, so that the daemon and `doctor` say the same.
namespace rocesniff::capture::verbs {

// The bytes to pin for the queue that was wanted, and for the shallowest that will do.
struct MemoryNeed {
  std::uint64_t wanted = 0;
  std::uint64_t least = 0;
};

// The kinds of port that are refused without trying.
std::optional<OpenError> refusal_of(const RdmaPort& port);
OpenError explain_no_steering(const RdmaPort& port);
OpenError explain_failure(const FailedCall& failure, const RdmaPort& port, MemoryNeed need = {});
// For a device that verbs does not list. `list_error` is the errno of the listing, if that failed.
OpenError explain_absence(const std::string& device, int list_error, const std::vector<std::string>& present);
OpenError explain_representor(const PortName& name);
OpenError explain_no_such_port(const PortName& name);
Advice explain_empty_list(int list_error);

std::vector<Advice> caveats_of(const RdmaPort& port);
Advice explain_shallow_queue(std::uint32_t depth, std::uint32_t wanted_depth, MemoryNeed need);

}  // namespace rocesniff::capture::verbs
