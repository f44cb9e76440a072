#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/cli/command.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::tool {

// The flags of every subcommand that reads captures. Read them with capture::Merge(paths).
struct Inputs {
  std::vector<std::string> paths;
  std::uint16_t udp_port = wire::kRoceV2Port;

  // FILE..., which is required, and --udp-port.
  void add_flags(cli::Command command);
  // For a subcommand that names its files in its own way.
  void add_udp_port_flag(cli::Command command);

  // Set `link` from each batch.
  wire::DecodeOptions decode_options() const { return {.udp_port = udp_port}; }
};

// The daemon's folder: `chosen`, or the usual one if that is empty. Throws Error if there is none.
std::string daemon_folder(const std::string& chosen);

}  // namespace rocesniff::tool
