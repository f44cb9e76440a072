#include "rocesniff/pipeline/port/pauses.h"

#include <unistd.h>

#include <cerrno>

#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"

namespace rocesniff::pipeline {
namespace {

constexpr const char* kEveryPort = "all";

}  // namespace

Pauses::Pauses(std::string path) : path_(std::move(path)) {
  const std::string content = path_.empty() ? "" : read_file(path_).value_or("");
  for (const std::string_view line : split(content, '\n')) {
    const std::vector<std::string_view> words = split(trim(line), ' ');
    if (words.front().empty()) continue;
    Pause& pause = pauses_[std::string(words.front())];
    try {
      if (words.back() != "never") pause.until = parse_time(words.back(), system_now());
    } catch (const UsageError&) {
      log::warn("{}: cannot tell when the pause of {} ends, so it lasts until rocesniff resume", path_, words.front());
    }
  }
}

std::optional<Pause> Pauses::find(const capture::PortName& port, Nanos now) const {
  const std::lock_guard lock(mutex_);
  auto found = pauses_.find(port.to_string());
  if (found == pauses_.end()) found = pauses_.find(kEveryPort);
  if (found == pauses_.end() || (found->second.until && *found->second.until <= now)) return std::nullopt;
  return found->second;
}

void Pauses::add(std::span<const capture::PortName> ports, bool every, Pause pause) {
  const std::lock_guard lock(mutex_);
  if (every) {
    pauses_ = {{kEveryPort, pause}};
  } else {
    for (const capture::PortName& port : ports) pauses_[port.to_string()] = pause;
  }
}

void Pauses::remove(std::span<const capture::PortName> ports, bool every, std::span<const capture::PortName> known) {
  const std::lock_guard lock(mutex_);
  if (every) pauses_.clear();
  if (const auto all = pauses_.extract(kEveryPort)) {
    for (const capture::PortName& port : known) pauses_.emplace(port.to_string(), all.mapped());
  }
  for (const capture::PortName& port : ports) pauses_.erase(port.to_string());
}

std::string Pauses::file_content() const {
  const std::lock_guard lock(mutex_);
  std::string content;
  for (const auto& [port, pause] : pauses_) {
    content += fmt::format("{} {}\n", port, pause.until ? format_time(*pause.until) : "never");
  }
  return content;
}

void Pauses::save() {
  if (path_.empty()) return;
  const std::lock_guard lock(file_mutex_);
  if (const std::string content = file_content(); !content.empty()) return write_file(path_, content, 0600);
  if (unlink(path_.c_str()) != 0 && errno != ENOENT) {
    throw Error(fmt::format("cannot remove {}: {}. Remove it by hand", path_, errno_text(errno)));
  }
}

}  // namespace rocesniff::pipeline
