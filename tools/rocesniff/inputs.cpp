#include "inputs.h"

#include <fmt/core.h>

#include <filesystem>

#include "rocesniff/base/error.h"
#include "rocesniff/store/file_name.h"

namespace rocesniff::tool {

void Inputs::add_flags(cli::Command command) {
  command
      .texts("files", "FILE", paths,
             "Captures (pcap, pcapng or ERF; also gzip or zstd), folders of them, or - for standard input. "
             "Several are merged by time")
      .required();
  add_udp_port_flag(command);
}

void Inputs::add_udp_port_flag(cli::Command command) {
  command.count("--udp-port", udp_port, "Take this UDP port for RoCEv2, besides 4791", 1);
}

std::string daemon_folder(const std::string& chosen) {
  if (chosen.empty()) return store::usual_dir();
  if (std::error_code error; !std::filesystem::exists(chosen, error) && !error) {
    throw Error(fmt::format("there is no folder {}. Name the daemon's --dir", chosen));
  }
  return chosen;
}

}  // namespace rocesniff::tool
