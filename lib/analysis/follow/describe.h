#pragma once

#include "rocesniff/analysis/follow/context.h"

// Turns flows into what users see.
namespace rocesniff::analysis {

constexpr wire::Direction opposite(wire::Direction direction) {
  if (direction == wire::Direction::kUnknown) return direction;
  return direction == wire::Direction::kRx ? wire::Direction::kTx : wire::Direction::kRx;
}

Endpoint source_of(const Context& context, Slot slot);
ConnectionRef reference_to(const Context& context, Slot slot);
// True for one flow of each connection. Management traffic is counted, but is no connection.
bool heads_connection(const Context& context, Slot slot);
Connection describe(const Context& context, Slot slot);

}  // namespace rocesniff::analysis
