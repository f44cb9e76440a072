#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "explain/evidence.h"
#include "explain/fleet/answer.h"
#include "explain/print.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/capture/file/byte_stream.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool {
namespace {

struct ExplainFlags {
  std::vector<std::string> words;
  std::string control;
  std::string dir;
  Prometheus::Options prometheus;
  std::string job;
  std::optional<Nanos> at;
  bool json = false;

  bool fleet() const { return !prometheus.url.empty(); }
};

void read_log(const std::string& path, JobLog& log) {
  if (path == "-" && isatty(STDIN_FILENO) != 0) log::info("paste the error line, then press Ctrl-D");
  log.begin_file(path == "-" ? "" : path);
  try {
    const std::unique_ptr<capture::ByteStream> stream = capture::open_stream(path, {});
    std::vector<std::uint8_t> buffer(JobLog::kLongestLine);
    while (const std::size_t size = stream->read(buffer)) log.add({reinterpret_cast<const char*>(buffer.data()), size});
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path == "-" ? "standard input" : printable(path), error.what()));
  }
}

bool is_log_file(const std::string& word) {
  std::error_code error;
  return word == "-" || (std::filesystem::exists(word, error) && !std::filesystem::is_directory(word, error));
}

// A word that is meant as a path gets the error about its file, and is not searched for clues.
bool looks_like_path(const std::string& word) {
  return word.find(' ') == word.npos && (word.starts_with('/') || word.starts_with("./") || word.ends_with(".log") ||
                                         word.ends_with(".out") || word.ends_with(".err"));
}

// A lone word that names neither a file nor an address becomes flags.job.
Question read_question(ExplainFlags& flags) {
  const std::vector<std::string>& words = flags.words;
  JobLog log(system_now());
  if (words.empty()) {
    // Scripts and cron jobs have a standard input too, so it is not read when the flags are a whole question.
    if (!flags.fleet() || (!flags.at && flags.job.empty() && isatty(STDIN_FILENO) == 0)) read_log("-", log);
  } else if (std::all_of(words.begin(), words.end(), [](auto& w) { return is_log_file(w) || looks_like_path(w); })) {
    for (const std::string& path : words) read_log(path, log);
  } else if (flags.fleet() && flags.job.empty() && words.size() == 1 &&
             words[0].find_first_of(" =\n") == std::string::npos && !wire::Address::parse(words[0])) {
    flags.job = words[0];
  } else {
    log.add(fmt::format("{}", fmt::join(words, " ")));
  }
  Question question = std::move(log).finish();
  if (flags.at) {
    question.time = flags.at;
    question.written = {flags.at, *flags.at + kMinute};  // "03:10" is that whole minute.
  }
  return question;
}

int run_explain(ExplainFlags& flags) {
  if (!flags.job.empty() && !flags.fleet()) throw UsageError("--job needs --prometheus URL");
  const Question question = read_question(flags);
  if (!flags.fleet() && question.clues.empty() && !question.time) {
    throw UsageError(
        fmt::format("no RDMA error, address, GID, QP number or device is in {}. Paste the whole error line, "
                    "or give the time with --at",
                    question.lines == 1 ? "that text" : "those " + count_of(question.lines, "line")));
  }
  const nlohmann::json answer = flags.fleet() ? explain_on_fleet(flags.prometheus, question, flags.job)
                                              : explain_on_host(question, flags.control, flags.dir);
  if (flags.json) {
    fmt::print("{}\n", report::dump(answer, 2));
  } else {
    flags.fleet() ? print_fleet_answer(answer) : print_host_answer(answer);
  }
  return 0;
}

void add_fleet_flags(cli::Command command, ExplainFlags& flags) {
  const std::string heading = "The whole fleet";
  Prometheus::Options& server = flags.prometheus;
  command.text("--prometheus", "URL", server.url, "Ask this Prometheus about every host").group(heading);
  command.text("--job", "NAME", flags.job, "A Slurm job ID, a command, or the start of pods' names").group(heading);
  command.text("--prometheus-token-file", "FILE", server.token_file, "A bearer token. Passwords come from ~/.netrc")
      .group(heading);
  command.text("--prometheus-ca", "FILE", server.ca_file, "The CA of the server's certificate").group(heading);
  command.text("--prometheus-cert", "FILE", server.cert_file, "A client certificate").group(heading);
  command.text("--prometheus-key", "FILE", server.key_file, "Its key").group(heading);
  command.texts("--prometheus-header", "'NAME: VALUE'", server.headers, "Another HTTP header").group(heading);
}

}  // namespace

void add_explain(cli::Command root) {
  const auto flags = std::make_shared<ExplainFlags>();
  cli::Command command =
      root.subcommand("explain", "From a job's error line or log to the connection or host at fault, and its packets");
  command.texts("line", "TEXT", flags->words,
                "An error line in quotes, log files, or a job's name. Without it, standard input");
  command.option(
      "--at", "TIME", [flags](const std::string& text) { flags->at = parse_time(text, system_now() + kMinute); },
      "The time of the trouble: 03:10, or 2026-01-02T03:10Z; UTC unless it has an offset");
  serve::add_control_flag(command, flags->control);
  command.text("--dir", "DIR", flags->dir,
               "The daemon's folder, for saved incidents. The default is the running daemon's, or the usual one");
  command.flag("--json", flags->json, "Print one JSON object");
  add_fleet_flags(command, *flags);
  command.on_run([flags] { return run_explain(*flags); });
}

}  // namespace rocesniff::tool
