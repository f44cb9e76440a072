#include "settings.h"

#include <algorithm>
#include <cstdlib>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff::service {
namespace {

std::vector<std::string> values_of(const Setting& setting, const Assignments& assignments) {
  std::vector<std::string> values;
  for (const Assignment& each : assignments) {
    if (each.setting == &setting) values.push_back(each.value);
  }
  return values;
}

// Commas or spaces lie between them. A list with none gives one empty item, for its setting to refuse.
std::vector<std::string> items_of(std::string list) {
  std::replace_if(
      list.begin(), list.end(), [](char c) { return c == ' ' || c == '\t'; }, ',');
  std::vector<std::string> items;
  for (const std::string_view item : split(list, ',')) {
    if (!item.empty()) items.emplace_back(item);
  }
  if (items.empty()) items.emplace_back();
  return items;
}

void apply_assignment(const Assignment& assignment, Settings& settings) {
  const Setting& setting = *assignment.setting;
  try {
    if (!setting.has(Setting::kList)) return setting.apply(settings, assignment.value);
    for (const std::string& item : items_of(assignment.value)) setting.apply(settings, item);
  } catch (const UsageError& error) {
    throw UsageError(assignment.origin + ": " + error.what());
  }
}

void choose_output(Settings& settings) {
  store::StoreOptions& store = settings.pipeline.store;
  if (settings.no_files && !store.file.empty())
    throw UsageError("-w and --no-files contradict each other. Leave one out");
  if (store.file == "-" && settings.summary_file == "-") {
    throw UsageError("-w and --summary cannot both go to standard output. Give one of them a file");
  }
  store.live = settings.pipeline.sources.file.empty();
  store.output = settings.no_files    ? store::Output::kNone
                 : store.file.empty() ? store::Output::kRotating
                                      : store::Output::kSingleFile;
  store.incidents = settings.incidents.value_or(store.output == store::Output::kRotating);
}

// Beside what else the daemon keeps.
std::string pause_file(const Settings& settings) {
  const store::StoreOptions& store = settings.pipeline.store;
  if (store.output == store::Output::kRotating || store.incidents) return store.dir + "/.paused";
  if (const char* state = std::getenv("STATE_DIRECTORY")) return std::string(split(state, ':').front()) + "/.paused";
  const std::string& control = settings.server.control;
  return control.empty() || control == "off" ? "" : control + ".paused";
}

}  // namespace

Assignments merge(const Assignments& file, const Assignments& flags) {
  Assignments merged;
  for (const Assignment& line : file) {
    const auto overrides = [&line](const Assignment& flag) {
      const unsigned shared_kind = flag.setting->traits & line.setting->traits & (Setting::kSource | Setting::kOutput);
      return flag.setting == line.setting || shared_kind != 0;
    };
    if (std::none_of(flags.begin(), flags.end(), overrides)) merged.push_back(line);
  }
  merged.insert(merged.end(), flags.begin(), flags.end());
  return merged;
}

log::Format log_format_in(const Assignments& assignments) {
  Settings settings;
  for (const Assignment& assignment : assignments) {
    if (assignment.setting->name == "log-format") apply_assignment(assignment, settings);
  }
  return settings.log_format;
}

Settings resolve(const Assignments& assignments) {
  Settings settings;
  for (const Assignment& assignment : assignments) apply_assignment(assignment, settings);
  choose_output(settings);

  pipeline::Sources& sources = settings.pipeline.sources;
  if (!sources.file.empty() && !(sources.devices.include.empty() && sources.interfaces.empty())) {
    throw UsageError("--read cannot go with --dev or --iface. Run one daemon for the file and one for the ports");
  }
  const std::optional<std::uint32_t> snaplen = settings.pipeline.store.snaplen;
  sources.verbs.whole_frames_wanted = snaplen && (*snaplen == 0 || *snaplen > sources.verbs.slice);
  if (!sources.wait && std::getenv("NOTIFY_SOCKET") != nullptr) sources.wait = true;
  settings.pipeline.pause_file = pause_file(settings);
  settings.server.tls = serve::TlsContext::load(settings.tls);
  return settings;
}

std::vector<std::string_view> needing_restart(const Assignments& running, const Assignments& wanted) {
  std::vector<std::string_view> names;
  for (const Setting& setting : setting_table()) {
    if (!setting.has(Setting::kReloads) && values_of(setting, running) != values_of(setting, wanted)) {
      names.push_back(setting.name);
    }
  }
  return names;
}

}  // namespace rocesniff::service
