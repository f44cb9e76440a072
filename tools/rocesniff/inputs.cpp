#include "inputs.h"

#include <fmt/core.h>

#include <filesystem>

#include "rocesniff/base/error.h"
#include "rocesniff/capture/file/reader.h"
#include "rocesniff/store/file_name.h"

namespace rocesniff::tool {
namespace {

bool is_capture(const std::filesystem::path& path) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return false;
  try {
    capture::Reader(path).peek_time();
    return true;
  } catch (const Error&) {
    // It may be damaged, or of a link type that we do not read.
    return path.extension().string().starts_with(".pcap") || path.extension() == ".cap";
  }
}

}  // namespace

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

void refuse_to_replace_capture(std::string_view flag, const std::string& path, std::string_view example) {
  if (!is_capture(path)) return;
  throw UsageError(
      fmt::format("{0} would write over {1}. Name its own file first, as in {0} {2}", flag, path, example));
}

}  // namespace rocesniff::tool
