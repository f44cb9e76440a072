#pragma once

#include <limits>

#include "rocesniff/store/extract/connection_set.h"
#include "rocesniff/store/extract/extract.h"

namespace rocesniff::store {

// The packets that some findings are about.
struct FindingScope {
  ConnectionSet connections;
  bool whole_port = false;  // One of them names no connection.
  Nanos from = std::numeric_limits<Nanos>::max();
  Nanos to = std::numeric_limits<Nanos>::min();

  // Ask in order of time.
  bool covers(const wire::Frame& frame, const wire::Packet& packet) {
    return whole_port || connections.carries(frame.time, packet) || connections.sets_up(frame, packet);
  }
};

// Looks for request.finding among the incidents, or else analyses the captures. Throws Error if it is not there.
FindingScope find_scope(const ExtractRequest& request);

}  // namespace rocesniff::store
