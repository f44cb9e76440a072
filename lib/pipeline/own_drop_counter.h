#pragma once

#include "rocesniff/capture/verbs/verbs_source.h"
#include "rocesniff/host/drop_counter.h"

namespace rocesniff::pipeline {

// For VerbsOptions::bind_drop_counter, since lib/capture cannot see lib/host.
inline capture::DropReader own_drop_counter(const capture::PortName& port, std::uint32_t qp) {
  return [counter = host::QpDropCounter(port.device, port.port, qp)] { return counter.read(); };
}

}  // namespace rocesniff::pipeline
