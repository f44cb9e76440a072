#include <unistd.h>

#include <memory>

#include "live/top_view.h"
#include "rocesniff/base/error.h"

namespace rocesniff::tool {
namespace {

struct TopOptions {
  live::TableChoice choice;
  Nanos interval = kSecond;
};

constexpr Nanos kShortestTopInterval = 100 * kMillisecond;
constexpr std::size_t kPlainWidth = 80;
constexpr std::size_t kPlainHeight = 24;

void follow_on_terminal(live::TopView& view, Nanos interval) {
  using After = live::TopView::After;
  live::Terminal terminal;
  Nanos due = steady_now() + interval;
  while (true) {
    terminal.draw(view.screen(terminal.width(), terminal.height()));
    bool changed = false;
    // Takes all the keys that are waiting, so that typing does not wait for the daemon.
    for (auto key = terminal.wait_for_key(due - steady_now()); key; key = terminal.wait_for_key(0)) {
      const After after = view.press(*key, terminal.height());
      if (after == After::kQuit) return;
      changed |= after == After::kFetch;
    }
    if (!changed && steady_now() < due) continue;
    try {
      if (changed || !view.frozen()) view.fetch(terminal.height());
    } catch (const Error& error) {
      view.set_failure(error.what());
    }
    due = steady_now() + interval;
  }
}

int run_top(const TopOptions& options) {
  if (options.interval < kShortestTopInterval || options.interval > kHour) {
    throw UsageError("--interval must be from 100ms to 1h");
  }
  live::TopView view(options.choice);
  view.fetch(kPlainHeight);
  if (isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0) {
    follow_on_terminal(view, options.interval);
    return 0;
  }
  live::Lines lines = view.screen(kPlainWidth, kPlainHeight);
  lines.pop_back();  // The keys.
  while (lines.back().text.empty()) lines.pop_back();
  live::print_lines(lines);
  return 0;
}

}  // namespace

void add_top(cli::Command root) {
  const auto options = std::make_shared<TopOptions>();
  cli::Command command = root.subcommand("top", "Watch the running daemon's connections, the most troubled first");
  options->choice.add_flags(command);
  command.duration("-n,--interval", options->interval, "Time between updates");
  command.footer("The keys are on its last line. Without a terminal it prints one screen; scripts should use flows.");
  command.on_run([options] { return run_top(*options); });
}

}  // namespace rocesniff::tool
