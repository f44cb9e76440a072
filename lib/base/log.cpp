#include "rocesniff/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "rocesniff/base/text.h"

namespace rocesniff::log {
namespace {

bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat info {};
  return stream != nullptr && fstat(STDERR_FILENO, &info) == 0 &&
         fmt::format("{}:{}", info.st_dev, info.st_ino) == stream;
}

struct Output {
  Output() { logger.set_pattern("%v"); }

  spdlog::logger logger{"", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  std::string program = "rocesniff";
  bool journal = stderr_is_journal();
  bool terminal = isatty(STDERR_FILENO) != 0;
};

Output& output() {
  static Output instance;
  return instance;
}

}  // namespace

void set_program(std::string_view name) { output().program = name; }

void write(Level level, std::string_view message) {
  Output& out = output();
  const auto index = static_cast<std::size_t>(level);
  constexpr std::string_view kLabels[] = {"", "warning: ", "error: "};
  constexpr std::string_view kSyslogPriorities[] = {"<6>", "<4>", "<3>"};
  // On a terminal, first erase the live count.
  std::string text = out.terminal ? "\r\x1b[K" : "";
  text += out.journal ? std::string(kSyslogPriorities[index]) : out.program + ": ";
  text += kLabels[index];
  const char* separator = "";
  for (const std::string_view line : split(message, '\n')) {
    text += std::exchange(separator, "\n  ");
    text += printable(line);
  }
  out.logger.log(spdlog::level::info, spdlog::string_view_t(text));
}

}  // namespace rocesniff::log
