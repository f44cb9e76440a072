#include "inputs.h"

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

}  // namespace rocesniff::tool
