#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "live/wording.h"
#include "rocesniff/base/log.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool {
namespace {

struct EventsOptions {
  std::string control;
  std::string filter;
  std::string severity = "info";
  bool active = false;
  bool follow = false;
  bool json = false;
};

// Prints each finding, and again whenever it gets worse, changes its kind, gets its file or ends. One that only grows
// is not repeated.
class EventPrinter {
 public:
  explicit EventPrinter(const EventsOptions& options) : options_(options) {}

  // Throws Error.
  nlohmann::json fetch_news() {
    nlohmann::json answer = ask();
    if (answer.at("started") != started_) {
      // Another run numbers its findings afresh.
      const bool asked_too_late = sequence_ > 0;
      started_ = answer["started"];
      sequence_ = 0;
      printed_.clear();
      if (asked_too_late) answer = ask();
    }
    return answer;
  }

  void print_news(const nlohmann::json& answer) {
    sequence_ = answer.at("sequence");
    for (const nlohmann::json& finding : answer.at("findings")) {
      if (is_news(finding)) print(finding);
    }
    if (answer.at("partial") == true && !warned_) log::warn("the capture is partial, so counts are too low");
    warned_ |= answer.at("partial") == true;
  }

  bool printed_any() const { return !printed_.empty(); }

 private:
  static constexpr std::size_t kMostRemembered = 65'536;

  nlohmann::json ask() const {
    return serve::ask_daemon(options_.control, {{"command", "findings"},
                                                {"after", sequence_},
                                                {"filter", options_.filter},
                                                {"severity", options_.severity},
                                                {"active", options_.active}});
  }

  bool is_news(const nlohmann::json& finding) {
    if (printed_.size() == kMostRemembered) printed_.erase(printed_.begin());
    std::string form;
    for (const char* key : {"kind", "severity", "active", "incident"}) form += finding.at(key).dump();
    return std::exchange(printed_[finding.at("id").get<std::uint64_t>()], form) != form;
  }

  void print(const nlohmann::json& finding) const {
    live::print_lines(options_.json ? live::Lines{{report::dump(finding)}}
                                    : live::finding_lines(finding, live::kAnyWidth));
  }

  const EventsOptions& options_;
  nlohmann::json started_;
  std::uint64_t sequence_ = 0;
  std::map<std::uint64_t, std::string> printed_;
  bool warned_ = false;
};

// A daemon that is stopping or starting may also time out, refuse, or not yet have opened its socket to our group.
[[noreturn]] void follow_events(EventPrinter& printer) {
  for (bool present = true;;) {
    std::this_thread::sleep_for(std::chrono::milliseconds{250});
    nlohmann::json news;
    try {
      news = printer.fetch_news();
    } catch (const Error& error) {
      if (std::exchange(present, false)) log::warn("waiting for the daemon: {}", error.what());
      continue;
    }
    if (!std::exchange(present, true)) log::info("the daemon is back");
    printer.print_news(news);
  }
}

int run_events(const EventsOptions& options) {
  EventPrinter printer(options);
  printer.print_news(printer.fetch_news());
  if (options.follow) follow_events(printer);
  if (!printer.printed_any() && !options.json) log::info("no findings");
  return 0;
}

}  // namespace

void add_events(cli::Command root) {
  const auto options = std::make_shared<EventsOptions>();
  cli::Command command = root.subcommand("events", "List the running daemon's findings, the latest last");
  command.flag("-f,--follow", options->follow, "Go on printing them as they come, also across restarts");
  command.text("--filter", "WORDS", options->filter, "Only those with this kind, address, QP, PID, job or process");
  command.text("--severity", "LEVEL", options->severity, "The least: info, warning or error").shown_default("info");
  command.flag("--active", options->active, "Leave out those that are over");
  command.flag("--json", options->json, "A JSON object on each line");
  serve::add_control_flag(command, options->control);
  command.on_run([options] { return run_events(*options); });
}

}  // namespace rocesniff::tool
