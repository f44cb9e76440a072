#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "bundle/anonymizer.h"
#include "bundle/headers_only.h"
#include "bundle/tarball.h"
#include "inputs.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/signals.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/version.h"
#include "rocesniff/capture/file/capture_notes.h"
#include "rocesniff/capture/verbs/devices.h"
#include "rocesniff/host/port_counters.h"
#include "rocesniff/report/json.h"
#include "rocesniff/report/report.h"
#include "rocesniff/store/incident.h"
#include "saved_findings.h"

namespace rocesniff::tool {
namespace {

namespace fs = std::filesystem;

struct BundleFlags {
  std::string incident;
  std::string dir;
  std::string output;
  std::string key_file;
  Inputs inputs;
  bool anonymize = false;
  bool payload = false;
};

// A private folder beside the output, which goes with all that it holds.
class Staging {
 public:
  explicit Staging(const std::string& output) : path_(fs::absolute(output).parent_path() / ".rocesniff-bundle-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw Error(fmt::format("cannot write {}: {}. Name another place with -w", output, errno_text(errno)));
    }
  }
  Staging(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

 private:
  std::string path_;
};

std::string chosen_capture(const BundleFlags& flags) {
  if (!flags.incident.empty()) {
    const fs::path path = flags.incident;
    const fs::path capture = path.extension() == ".json" ? fs::path(path).replace_extension(".pcap") : path;
    if (fs::is_regular_file(capture)) return capture;
    throw Error(fmt::format("{} is not a file. See rocesniff incidents", capture.string()));
  }
  const std::string dir = daemon_folder(flags.dir);
  const std::vector<store::Incident> incidents = store::list_incidents(dir);
  if (incidents.empty()) throw Error(fmt::format("{} holds no incident. rocesniff snapshot saves one now", dir));
  log::info("taking the latest incident, {}", incidents.back().pcap_path);
  return incidents.back().pcap_path;
}

nlohmann::json sysfs_text(const std::string& path) {
  const std::optional<std::string> text = read_file(path);
  return text ? nlohmann::json(trim(*text)) : nlohmann::json();
}

// Nothing here tells one host from another of the same build.
nlohmann::json versions_and_counters() {
  utsname system{};
  uname(&system);
  nlohmann::json host = {{"time", format_time(system_now())},
                         {"rocesniff", version()},
                         {"kernel", system.release},
                         {"machine", system.machine},
                         {"ports", nlohmann::json::array()}};
  for (const capture::RdmaPort& port : capture::list_rdma_ports()) {
    std::error_code absent;
    const std::string driver = fs::read_symlink(port.sysfs_path + "/device/driver", absent).filename();
    const nlohmann::json own_version = sysfs_text(port.sysfs_path + "/device/driver/module/version");
    nlohmann::json& entry = host["ports"].emplace_back();
    entry = {{"device", port.name.device},
             {"port", port.name.port},
             {"part", port.part},
             {"board", sysfs_text(port.sysfs_path + "/board_id")},
             {"firmware", port.firmware},
             {"driver", driver},
             {"driver_version", own_version.is_null() ? nlohmann::json(system.release) : own_version},
             {"link_up", port.link_up},
             {"rate", sysfs_text(fmt::format("{}/ports/{}/rate", port.sysfs_path, port.name.port))},
             {"counters", nlohmann::json::object()}};
    const host::CounterReading reading = host::PortCounters({port.sysfs_path, port.name.port, port.netdev}).read();
    for (const host::CounterValue& value : reading.values) entry["counters"][value.kernel_name()] = value.total;
  }
  return host;
}

std::string bundle_readme(const BundleFlags& flags) {
  const char* removed =
      flags.anonymize
          ? "Addresses were replaced. Payload, keys, memory addresses, immediate and atomic data and CM private data\n"
            "are zeros, and ICRCs were computed anew to give their original verdicts. Process names are left out."
      : flags.payload
          ? "Nothing was removed."
          : "Payload was cut off, and applications' private data in CM messages is zeros. The report was made\n"
            "before that, so it has the verdict on any ICRC that was captured.";
  return fmt::format(
      "incident.pcap   the packets, which Wireshark opens\n"
      "incident.json   what the sniffer found and missed, and the card's counters at the time, if it saved the file\n"
      "report.*        an analysis of the packets, as text, HTML and JSON\n"
      "host.json       firmware and driver versions, and the counters when this was made\n\n{}\n\n"
      "Wireshark marks a packet \"Malformed\" when only its headers were kept: it looks for the payload and the ICRC, "
      "and\n"
      "they are not in the file. That says nothing about the packet on the wire, and the headers are decoded "
      "rightly.\n",
      removed);
}

// Only its name says that a file's gaps were made on purpose.
std::string name_in_bundle(const std::string& capture) {
  const bool thinned = fs::path(capture).filename().string().find(".thinned.") != std::string::npos;
  return thinned ? "incident.thinned.pcap" : "incident.pcap";
}

// Returns the capture to report on.
std::string stage_incident(const BundleFlags& flags, const std::string& capture, const Staging& staging,
                           AddressMap& addresses) {
  const std::string packets = staging.file(name_in_bundle(capture));
  nlohmann::json description = capture::read_notes_document(capture);
  if (description.is_null())
    description =
        nlohmann::json::parse(read_file(fs::path(capture).replace_extension(".json")).value_or(""), nullptr, false);
  if (flags.anonymize) {
    Anonymizer anonymizer(addresses);
    anonymizer.copy_packets(capture, packets, flags.inputs.udp_port);
    if (description.is_object()) description = anonymizer.describe(description);
  } else if (flags.payload) {
    fs::create_symlink(fs::absolute(capture), packets);
  } else {
    copy_headers(capture, packets, flags.inputs.udp_port);
  }
  if (description.is_object()) write_file(staging.file("incident.json"), report::dump(description, 1) + "\n");
  return flags.anonymize ? packets : capture;
}

int make_bundle(BundleFlags& flags) {
  if (!flags.key_file.empty() && !flags.anonymize) throw UsageError("--key needs --anonymize");
  if (flags.payload && flags.anonymize) throw UsageError("--anonymize removes the payload. Leave out it or --payload");
  if (flags.output == "-") throw UsageError("-w -: name a new file, such as ticket.tar.gz");
  std::string top = "rocesniff-bundle-" + format_time(system_now(), 0);
  std::erase(top, ':');
  // Before the incident is looked for: `--key *.pcap` has taken the first of them.
  check_replaceable({"--key", flags.key_file, Content::kKey});
  const std::string capture = chosen_capture(flags);
  if (flags.output.empty()) {
    flags.output = top + ".tar.gz";
    for (int number = 2; fs::exists(flags.output); ++number) flags.output = fmt::format("{}-{}.tar.gz", top, number);
  }
  check_outputs({{"-w", flags.output, Content::kBundle}, {"--key", flags.key_file, Content::kKey}}, {capture});
  AddressMap addresses(flags.key_file);

  // Ctrl-C takes effect between steps, so that the hidden folder is removed.
  Signals signals;
  const auto end_if_asked = [&signals] {
    if (signals.stop_asked() || signals.take_hangup()) throw Error("interrupted; nothing was written");
  };
  const Staging staging(flags.output);
  const std::string packets = stage_incident(flags, capture, staging, addresses);
  end_if_asked();
  report::Report analysed = report::analyse({packets}, {.decode = flags.inputs.decode_options(), .plots = true});
  end_if_asked();
  store::Incident saved = store::read_incident(staging.file(name_in_bundle(capture)));
  saved.json_path = "incident.json";
  add_saved_finding(saved, {}, analysed);
  analysed.inputs = {name_in_bundle(capture)};
  write_file(staging.file("report.txt"), report::to_text(analysed, {.everything = true}));
  write_file(staging.file("report.json"), report::to_json_text(analysed));
  write_file(staging.file("report.html"), report::to_html(analysed));
  write_file(staging.file("host.json"), report::dump(versions_and_counters(), 1) + "\n");
  write_file(staging.file("README.txt"), bundle_readme(flags));
  WholeFile archive(flags.output, 0600, Content::kBundle);
  write_tarball(staging.path(), top, archive);
  end_if_asked();
  if (!flags.key_file.empty()) write_file(flags.key_file, addresses.key(), 0600, Content::kKey);
  archive.finish();

  if (!flags.anonymize) {
    log::warn("it holds {}real addresses, memory keys and process names. --anonymize removes them",
              flags.payload ? "any payload that was captured, " : "no payload, but ");
  }
  fmt::print("{}\n", printable(flags.output));
  return 0;
}

}  // namespace

void add_bundle(cli::Command root) {
  const auto flags = std::make_shared<BundleFlags>();
  cli::Command command =
      root.subcommand("bundle", "One archive for a vendor's ticket: an incident, its report, versions and counters");
  command.text("incident", "FILE", flags->incident, "An incident, or any capture. The default is the latest incident");
  command.text("--dir", "DIR", flags->dir,
               "The daemon's folder. The default is ./captures, or else /var/lib/rocesniffd");
  command.text("-w,-o,--out", "FILE", flags->output, "The .tar.gz to write. The default is named after the time");
  command.flag("--anonymize", flags->anonymize,
               "Map addresses; remove payload, keys, memory addresses, private data and process names");
  command.flag("--payload", flags->payload, "Keep any payload and private data that the capture has");
  command.text("--key", "FILE", flags->key_file,
               "Also write which address became which, for you to keep. An earlier key is reused and extended");
  flags->inputs.add_udp_port_flag(command);
  command.on_run([flags] { return make_bundle(*flags); });
}

}  // namespace rocesniff::tool
