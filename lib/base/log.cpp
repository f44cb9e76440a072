#include "rocesniff/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "rocesniff/base/log_format.h"
#include "rocesniff/base/system.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/time.h"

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
  Format format = Format::kText;
  bool journal = stderr_is_journal();
  bool terminal = isatty(STDERR_FILENO) != 0;
};

Output& output() {
  static Output instance;
  return instance;
}

std::string text_line(Level level, std::string_view message, std::string_view priority) {
  constexpr std::string_view kLabels[] = {"", "warning: ", "error: "};
  const Output& out = output();
  // On a terminal, first erase the live count.
  std::string text = out.terminal ? "\r\x1b[K" : "";
  if (!out.journal) text += out.program + ": ";
  text += kLabels[static_cast<std::size_t>(level)];
  const std::string line_break = fmt::format("\n{}  ", priority);
  std::string_view separator;
  for (const std::string_view line : split(message, '\n')) {
    text += std::exchange(separator, line_break);
    text += printable(line);
  }
  return text;
}

std::string json_line(Level level, std::string_view message, nlohmann::json line) {
  constexpr const char* kSeverities[] = {"info", "warning", "error"};
  line["time"] = format_time(system_now(), 6);
  line["host"] = host_name();
  line["severity"] = kSeverities[static_cast<std::size_t>(level)];
  line["message"] = message;
  return line.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void set_program(std::string_view name) { output().program = name; }
void set_format(Format format) { output().format = format; }
Format current_format() { return output().format; }

void write(Level level, std::string_view message) { write(level, message, nlohmann::json::object()); }

void write(Level level, std::string_view message, const nlohmann::json& fields) {
  constexpr std::string_view kSyslogPriorities[] = {"<6>", "<4>", "<3>"};  // The journal takes them off again.
  Output& out = output();
  const std::string priority(out.journal ? kSyslogPriorities[static_cast<std::size_t>(level)] : "");
  const std::string line = priority + (out.format == Format::kJson ? json_line(level, message, fields)
                                                                   : text_line(level, message, priority));
  out.logger.log(spdlog::level::info, spdlog::string_view_t(line));
}

}  // namespace rocesniff::log
