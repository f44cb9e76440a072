#pragma once

#include <string>

#include "rocesniff/capture/file/filter.h"
#include "rocesniff/cli/command.h"
#include "rocesniff/wire/select.h"

namespace rocesniff::tool {

// The flags that choose packets: --host, --qp, --opcode, --from, --to, --bad-icrc and --filter.
struct Selection {
  wire::PacketSelector packets;
  capture::Filter filter;

  void add_flags(cli::Command command);
  // A time with no date means its latest occurrence up to `now`, which is the present until this is called.
  // Throws UsageError if the range is empty.
  void resolve_times(Nanos now);

 private:
  std::string from_;
  std::string to_;
};

}  // namespace rocesniff::tool
