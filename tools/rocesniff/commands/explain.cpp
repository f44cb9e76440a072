#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "explain/evidence.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool {
namespace {

struct ExplainFlags {
  std::vector<std::string> words;
  std::string control;
  std::string dir;
  bool json = false;
};

std::string pasted_text(const std::vector<std::string>& words) {
  if (!words.empty() && words != std::vector<std::string>{"-"}) return fmt::format("{}", fmt::join(words, " "));
  if (isatty(STDIN_FILENO) != 0) log::info("paste the error line, then press Ctrl-D");
  if (const std::optional<std::string> text = read_all(STDIN_FILENO, kMiB)) return *text;
  throw UsageError("standard input is unreadable, or longer than 1 MiB. Give only the lines with the error");
}

std::string plain_value(const nlohmann::json& value) {
  return printable(value.is_string() ? value.get<std::string>() : report::dump(value));
}

std::string both_ends(nlohmann::json connection) {
  const auto end = [](nlohmann::json& side) {
    return plain_value(side["address"]) + (side["qp"].is_number_unsigned() ? " qp " + wire::format_qp(side["qp"]) : "");
  };
  return end(connection["a"]) + " <-> " + end(connection["b"]);
}

void print_clues(const nlohmann::json& clues) {
  static constexpr std::pair<const char*, const char*> kLabels[] = {
      {"peers", "peer"}, {"locals", "local address"}, {"tcp_peers", "TCP peer"},
      {"qps", "QP"},     {"devices", "device"},       {"pids", "process"}};
  std::vector<std::string> named;
  for (const auto& [key, label] : kLabels) {
    for (const nlohmann::json& clue : clues[key]) {
      named.push_back(
          fmt::format("{} {}", label, key == std::string_view("qps") ? wire::format_qp(clue) : plain_value(clue)));
    }
  }
  if (!named.empty()) fmt::print("The line names {}.\n", fmt::join(named, ", "));
  if (!clues["meaning"].is_null()) fmt::print("It means: {}.\n", plain_value(clues["meaning"]));
}

void print_match(nlohmann::json finding) {
  const auto line = [](const char* label, const std::string& text) { fmt::print("  {:<12}{}\n", label, text); };
  const char* doubt = finding["match"] == "guess"  ? " (a guess: the line names nothing that ties it to this)"
                      : finding["match"] == "port" ? " (the port itself, so every connection on it)"
                                                   : "";
  fmt::print("\n{} on {}:{}{}\n", plain_value(finding["kind"]), plain_value(finding["device"]),
             plain_value(finding["port"]), doubt);
  if (finding["connection"].is_object()) line("Connection", both_ends(finding["connection"]));
  if (nlohmann::json& process = finding["process"]; process.is_object()) {
    std::vector<std::string> parts;
    for (const char* key : {"command", "module", "pid", "job", "pod"}) {
      if (!process[key].is_null()) parts.push_back(fmt::format("{} {}", key, plain_value(process[key])));
    }
    line("Process", fmt::format("{}", fmt::join(parts, ", ")));
  }
  line("Since", plain_value(finding["first_time"]));
  line("Cause", plain_value(finding["summary"]));
  line("Next", plain_value(finding["advice"]));
  line("Packets", finding["incident"].is_string() ? plain_value(finding["incident"]) : "no incident was saved");
}

void print_explanation(const nlohmann::json& answer) {
  constexpr std::size_t kMostMatches = 3;
  print_clues(answer["clues"]);
  const nlohmann::json& findings = answer["findings"];
  for (std::size_t i = 0; i < std::min(kMostMatches, findings.size()); ++i) print_match(findings[i]);
  if (findings.size() > kMostMatches) fmt::print("\n--json lists all {} findings that fit.\n", findings.size());
  if (!findings.empty()) return;

  fmt::print("\nNo finding fits it.\n");
  for (const nlohmann::json& connection : answer["connections"]) {
    fmt::print("  {}: {}, {} resent, {}; the last at {}\n", both_ends(connection),
               count_of(connection["packets"], "packet"), plain_value(connection["resent"]),
               count_of(connection["naks"], "NAK"), plain_value(connection["last_time"]));
  }
  for (const nlohmann::json& sentence : answer["ruled_out"]) fmt::print("{}\n", plain_value(sentence));
}

}  // namespace

void add_explain(cli::Command root) {
  const auto flags = std::make_shared<ExplainFlags>();
  cli::Command command =
      root.subcommand("explain", "From an error line of NCCL, UCX or NVMe-oF to its connection, cause and packets");
  command.texts("line", "TEXT", flags->words, "The line, in quotes. Without it, standard input");
  serve::add_control_flag(command, flags->control);
  command.text("--dir", "DIR", flags->dir,
               "The daemon's folder, for saved incidents. The default is the running daemon's, or the usual one");
  command.flag("--json", flags->json, "Print one JSON object");
  command.on_run([flags] {
    const Clues clues = find_clues(pasted_text(flags->words));
    if (clues.empty())
      throw UsageError("that text has no address, GID, QP number, device or RDMA status. Paste the whole error line");
    const nlohmann::json answer = explain(clues, flags->control, flags->dir);
    flags->json ? fmt::print("{}\n", report::dump(answer, 2)) : print_explanation(answer);
    return 0;
  });
}

}  // namespace rocesniff::tool
