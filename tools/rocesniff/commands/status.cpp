#include <fmt/core.h>

#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>

#include "live/wording.h"
#include "rocesniff/base/text.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool {
namespace {

struct StatusOptions {
  std::string control;
  bool json = false;
};

live::Line status_line(std::string_view title, std::string_view text) {
  return {fmt::format("  {:<11}{}", title, text)};
}

std::string source_drops_text(const nlohmann::json& dropped) {
  if (dropped.at("source").is_null()) return "the source counts no drops";
  const bool at_most = dropped.at("source_is_upper_bound") == true && dropped["source"] > 0;
  return fmt::format("{}{} dropped", at_most ? "at most " : "", with_commas(dropped["source"]));
}

void add_port_status(live::Lines& lines, const nlohmann::json& port, bool files) {
  lines.emplace_back();
  lines.push_back({live::state_text(port)});
  if (!port.at("description").get<std::string>().empty()) {
    lines.push_back(status_line("Source", live::text_of(port["description"])));
  }
  if (!port.at("mode").is_null()) lines.push_back(status_line("Mode", live::text_of(port["mode"])));
  lines.push_back(status_line("Now", live::rates_text(port)));
  lines.push_back(status_line(
      "Coverage", live::coverage_text(port) + (live::misses_frames(port) ? ": the capture is partial" : "")));
  lines.push_back(
      status_line("Seen", fmt::format("{}, {}; {}", count_of(port.at("totals").at("packets"), "packet"),
                                      count_of(port.at("flows"), "flow"), source_drops_text(port.at("dropped")))));
  if (!files) return;
  lines.push_back(
      status_line("Written", fmt::format("{}; {} skipped, {} dropped", count_of(port.at("written"), "packet"),
                                         with_commas(port.at("skipped")), with_commas(port["dropped"].at("writer")))));
}

void add_disk_status(live::Lines& lines, const nlohmann::json& disk) {
  std::string files = disk.at("files") == true ? "on" : "off";
  if (!disk.at("folder").is_null()) {
    files += fmt::format("; {} holds {} of {}", live::text_of(disk["folder"]), format_size(disk.at("used_bytes")),
                         format_size(disk.at("budget_bytes")));
  }
  if (disk.at("thinning") == true) files += "; thinned by the write budget";
  lines.push_back(status_line("Files", files));
  if (!disk.at("error").is_null()) lines.push_back(status_line("FAILING", live::text_of(disk["error"])));
  const std::string incidents = fmt::format("{} saved, {} skipped", with_commas(disk.at("incidents_saved")),
                                            with_commas(disk.at("incidents_skipped")));
  lines.push_back(status_line("Incidents", disk.at("incidents") == true ? incidents : "off"));
}

live::Lines status_lines(const nlohmann::json& status) {
  const nlohmann::json& active = status.at("active_findings");
  live::Lines lines{{fmt::format("rocesniffd {} on {}, PID {}, up {}", live::text_of(status.at("version")),
                                 live::text_of(status.at("host")), live::text_of(status.at("pid")),
                                 format_duration(std::llround(status.at("uptime_seconds").get<double>()) * kSecond))}};
  if (status.at("responsive") == false)
    lines.push_back(status_line("STUCK", "the pipeline does not respond: see the log"));
  lines.push_back(status_line("Verdict", live::verdict_line(status).text));
  lines.push_back(status_line(
      "Findings", fmt::format("{}, {} and {} active", count_of(active.at("error"), "error"),
                              count_of(active.at("warning"), "warning"), count_of(active.at("info"), "note"))));
  lines.push_back(status_line("CPU", fmt::format("{:.2f} of {:g} cores", status.at("cpu").at("cores").get<double>(),
                                                 status["cpu"].at("budget_cores").get<double>())));
  add_disk_status(lines, status.at("disk"));
  if (status.at("ports").empty()) lines.push_back(status_line("Ports", "none yet: waiting for an RDMA device"));
  for (const nlohmann::json& port : status["ports"]) add_port_status(lines, port, status["disk"].at("files"));
  return lines;
}

}  // namespace

void add_status(cli::Command root) {
  const auto options = std::make_shared<StatusOptions>();
  cli::Command command = root.subcommand("status", "Show what the running daemon is doing");
  command.flag("--json", options->json, "One JSON object");
  serve::add_control_flag(command, options->control);
  command.on_run([options] {
    const nlohmann::json status = serve::ask_daemon(options->control, {{"command", "status"}});
    live::print_lines(options->json ? live::Lines{{report::dump(status)}} : status_lines(status));
    return 0;
  });
}

}  // namespace rocesniff::tool
