#include "rocesniff/store/extract/catalogue.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "rocesniff/base/text.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/capture/verbs/port_pattern.h"

namespace rocesniff::store {
namespace {

// Timestamps step back a little now and then, and names hold only microseconds.
constexpr Nanos kNameSlack = kMillisecond;

void add_folder(const std::string& folder, std::vector<CatalogueEntry>& entries) {
  const std::size_t before = entries.size();
  for (const std::string& place : {folder, incident_folder(folder)}) {
    for (const ListedFile& file : list_files(place)) entries.push_back({file.path, file.name});
  }
  if (entries.size() > before) return;
  for (const std::string& path : capture::files_in(folder)) entries.push_back({path});
}

void add_file(const std::string& path, std::vector<CatalogueEntry>& entries) {
  const std::optional<FileName> name = FileName::parse(std::filesystem::path(path).filename().string());
  // One of the daemon's may have been rotated away since the shell listed it. Any other has to be a capture.
  const bool look = !name && !capture::is_pipe(path);
  entries.push_back({.path = path, .name = name, .start = look ? capture::Reader(path).peek_time() : std::nullopt});
}

void describe_incident(CatalogueEntry& entry) {
  entry.incident.emplace();
  try {
    entry.incident = read_incident(entry.path);
  } catch (const Error&) {
    return;  // Its packets may be there all the same.
  }
  if (entry.incident->packets == 0 || entry.name->open) return;
  entry.from = entry.incident->first_time - kNameSlack;
  entry.to = entry.incident->last_time + kNameSlack;
}

// A rotated file ends where the next one of its port starts.
void bound_times(std::vector<CatalogueEntry>& entries) {
  std::map<std::tuple<std::string, std::string, int>, std::multimap<Nanos, CatalogueEntry*>> series;
  for (CatalogueEntry& entry : entries) {
    if (!entry.name) continue;
    if (!entry.name->label.empty()) {
      describe_incident(entry);
      continue;
    }
    const std::string folder = std::filesystem::path(entry.path).parent_path();
    series[{folder, entry.name->device, entry.name->port}].emplace(entry.name->time, &entry);
  }
  for (const auto& [port, files] : series) {
    CatalogueEntry* previous = nullptr;
    for (const auto& [time, entry] : files) {
      entry->start = time;
      entry->from = time - kNameSlack;
      if (previous != nullptr) previous->to = time + kNameSlack;
      previous = entry;
    }
  }
}

}  // namespace

std::vector<CatalogueEntry> catalogue(const std::vector<std::string>& paths, const std::string& device) {
  std::vector<CatalogueEntry> entries;
  for (const std::string& path : paths) {
    std::error_code ignored;
    (path != "-" && std::filesystem::is_directory(path, ignored) ? add_folder : add_file)(path, entries);
  }
  const capture::PortPattern wanted(device.empty() ? "all" : device);
  std::erase_if(entries, [&wanted](const CatalogueEntry& entry) {
    return entry.name && !wanted.matches({entry.name->device, entry.name->port});
  });
  if (entries.empty()) {
    throw Error(printable(fmt::format("there is no capture{} in {}. Name the daemon's --dir",
                                      device.empty() ? "" : " of " + device, fmt::join(paths, ", "))));
  }
  bound_times(entries);
  return entries;
}

}  // namespace rocesniff::store
