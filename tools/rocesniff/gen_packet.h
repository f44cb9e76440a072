#pragma once

#include <cstdint>
#include <vector>

#include "rocesniff/cli/command.h"
#include "rocesniff/wire/build.h"

namespace rocesniff::tool {

// A packet as the options of `gen packet` and `gen cnp` describe it.
struct PacketOptions {
  wire::PacketSpec spec;
  std::vector<std::uint8_t> payload;
  bool dma_length_given = false;
  bool bad_icrc = false;

  // The frame, `number` packets after the first. Throws UsageError if the options do not fit together.
  std::vector<std::uint8_t> build(std::uint64_t number) const;
};

// Both set the defaults too. The second adds the opcode and all that a CNP has no use for.
void add_route_options(cli::Command command, PacketOptions& options);
void add_transport_options(cli::Command command, PacketOptions& options);

}  // namespace rocesniff::tool
