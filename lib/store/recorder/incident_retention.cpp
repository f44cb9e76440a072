#include "rocesniff/store/recorder/incident_retention.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "rocesniff/base/error.h"
#include "rocesniff/base/units.h"
#include "rocesniff/capture/file/capture_notes.h"

namespace rocesniff::store {
namespace {

constexpr std::size_t kMostIncidents = 10'000;

// The oldest go first, but an error and the first of a storm each count as a day younger.
Nanos counted_time(const IncidentRetention::Item& item) {
  return item.opened + 24 * kHour * (int{item.error} + int{item.first_of_storm});
}

// Somebody was just told its path.
bool is_recent_snapshot(const IncidentRetention::Item& item) {
  return item.snapshot && system_now() - item.opened < kHour;
}

// What a killed daemon was writing: half-written files go, and drafts are as complete as they will get.
void mend_folder(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    paths.push_back(entry->path());
  for (const std::string& path : paths) {
    const std::string file = std::filesystem::path(path).filename();
    const auto name = FileName::parse(file.substr(0, std::min(file.rfind(".json"), file.rfind(".pcap"))) + ".pcap");
    if (!name || name->label.empty()) continue;
    const std::string pcap = std::filesystem::path(path).replace_filename(name->to_string());
    if (path == draft_path_of(pcap) && access(pcap.c_str(), F_OK) == 0) {
      std::rename(path.c_str(), json_path_of(pcap).c_str());
    } else if (path == draft_path_of(pcap) || path.ends_with(".part")) {
      unlink(path.c_str());
    }
  }
}

std::uint64_t size_on_disk(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 ? info.st_size : 0;
}

}  // namespace

IncidentRetention::IncidentRetention(const StoreOptions& options, IncidentSpace& space)
    : dir_(options.dir),
      folder_(incident_folder(dir_)),
      owns_rotating_files_(options.live && options.output == Output::kRotating),
      space_(space) {
  if (!options.live) return;
  mend_folder(folder_);
  for (const Incident& incident : list_incidents(folder_)) {
    items_.push_back({incident.pcap_path, incident.size, incident.name.time, incident.kind == kSnapshotLabel,
                      incident.severity == analysis::Severity::kError, incident.first_of_storm});
    space_.used += incident.size;
  }
}

IncidentRetention::Items::iterator IncidentRetention::find(const std::string& pcap_path) {
  return std::find_if(items_.begin(), items_.end(), [&](const Item& item) { return item.pcap_path == pcap_path; });
}

void IncidentRetention::forget_deleted() {
  std::erase_if(items_, [this](const Item& old) {
    const bool gone = access(old.pcap_path.c_str(), F_OK) != 0;
    if (gone) space_.used -= old.size;
    return gone;
  });
}

void IncidentRetention::admit(const Item& item) {
  make_folder(folder_);
  forget_deleted();
  const auto draft = find(item.pcap_path);
  if (draft != items_.end() ? !draft->draft : access(item.pcap_path.c_str(), F_OK) == 0)
    throw Error("a file of that name exists. Was the clock set back?");
  const std::uint64_t share = space_.share;
  if (item.size > share) {
    throw Error(fmt::format("it takes {}, and incidents get only {}. Raise --disk-budget", format_size(item.size),
                            format_size(share)));
  }
  const std::uint64_t draft_size = draft != items_.end() ? draft->size : 0;
  const auto size = static_cast<std::int64_t>(item.size);
  std::int64_t missing = delete_rotating_files(size - static_cast<std::int64_t>(draft_size) - usable_space(folder_));
  // Incidents make way for each other, but not for whatever has eaten into the reserve.
  constexpr std::int64_t kRounding = 64 * kKiB;
  const std::string disk_full = "the disk is full, but for a reserve that is left for others. Free some space";
  if (missing > size + kRounding || missing > static_cast<std::int64_t>(space_.used - draft_size))
    throw Error(disk_full);

  while (missing > 0 || space_.used - draft_size + item.size > share ||
         items_.size() - (draft_size > 0 ? 1 : 0) >= kMostIncidents) {
    const auto victim = least_needed(share / 2 - std::min(share / 2, item.snapshot ? item.size : 0));
    if (victim->draft || is_recent_snapshot(*victim) ||
        (!item.snapshot && !victim->snapshot && counted_time(*victim) > counted_time(item))) {
      throw Error(missing > 0
                      ? disk_full
                      : "the incidents' share of the disk is full of worse or first ones. Delete some, or raise "
                        "--disk-budget");
    }
    missing -= static_cast<std::int64_t>(victim->size);
    remove(victim);
  }
  if (const auto own = find(item.pcap_path); own != items_.end()) items_.erase(own);
  items_.push_back(item);
  space_.used += item.size - draft_size;
}

// The writer leaves room for incidents, but something else may have taken it. The writer notices what is gone.
std::int64_t IncidentRetention::delete_rotating_files(std::int64_t missing) const {
  if (missing <= 0 || !owns_rotating_files_) return missing;
  std::vector<ListedFile> files = list_files(dir_);
  std::erase_if(files, [](const ListedFile& file) { return file.name.open || !file.name.label.empty(); });
  std::int64_t all = 0;
  for (const ListedFile& file : files) all += static_cast<std::int64_t>(file.size);
  if (all < missing) return missing;
  for (auto file = files.begin(); missing > 0 && file != files.end(); ++file) {
    if (unlink(file->path.c_str()) != 0) continue;
    unlink(capture::notes_path_of(file->path).c_str());
    missing -= static_cast<std::int64_t>(file->size);
  }
  return missing;
}

// Snapshots are large, so beyond their room they push out each other and not the incidents.
IncidentRetention::Items::iterator IncidentRetention::least_needed(std::uint64_t snapshot_room) {
  std::uint64_t snapshots = 0;
  for (const Item& item : items_) snapshots += item.snapshot ? item.size : 0;
  const auto rank = [crowded = snapshots > snapshot_room](const Item& item) {
    return std::tuple(item.draft || is_recent_snapshot(item), !(crowded && item.snapshot), counted_time(item));
  };
  return std::min_element(items_.begin(), items_.end(),
                          [&](const Item& a, const Item& b) { return rank(a) < rank(b); });
}

std::uint64_t IncidentRetention::next_snapshot_size() {
  forget_deleted();
  const auto on_disk = static_cast<double>(usable_space(dir_)) + static_cast<double>(space_.used);
  const double room = std::min(static_cast<double>(space_.share), on_disk) / 2;
  double left = room;
  for (const Item& item : items_) left -= is_recent_snapshot(item) ? static_cast<double>(item.size) : 0;
  // Half of the room, then a sixth, a twelfth, a twentieth: unlike halving, this leaves something for the fiftieth.
  return left <= 0 ? 0 : static_cast<std::uint64_t>(left * left / (room + left));
}

void IncidentRetention::settle(const std::string& pcap_path, bool open) {
  const auto item = find(pcap_path);
  if (item == items_.end()) return;
  if (access(pcap_path.c_str(), F_OK) != 0) return remove(item);
  item->draft = open;
  if (!open) std::rename(draft_path_of(pcap_path).c_str(), json_path_of(pcap_path).c_str());
  const std::uint64_t size =
      size_on_disk(pcap_path) + size_on_disk(open ? draft_path_of(pcap_path) : json_path_of(pcap_path));
  space_.used += size - std::exchange(item->size, size);
}

void IncidentRetention::shrink() {
  while (space_.used > space_.share) remove(least_needed(space_.share / 2));
}

void IncidentRetention::remove(Items::iterator item) {
  for (const std::string& path : {json_path_of(item->pcap_path), draft_path_of(item->pcap_path), item->pcap_path})
    unlink(path.c_str());
  space_.used -= item->size;
  items_.erase(item);
}

}  // namespace rocesniff::store
