#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "rocesniff/base/units.h"
#include "rocesniff/capture/open_error.h"
#include "rocesniff/capture/source.h"

namespace rocesniff::capture {

// Whole frames in both directions through a TPACKET_V3 ring. If a software RDMA device sits on the interface, the
// source takes that device's name; otherwise the interface's. Throws OpenError.
std::unique_ptr<Source> open_af_packet_source(const std::string& interface);

}  // namespace rocesniff::capture
