#include "rocesniff/store/recorder/incident_retention.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "rocesniff/base/error.h"
#include "rocesniff/base/units.h"
#include "rocesniff/base/whole_file.h"
#include "rocesniff/store/folder.h"

namespace rocesniff::store {
namespace {

constexpr std::size_t kMostIncidents = 10'000;

// The oldest go first, but an error and the first of a storm each count as a day younger.
Nanos standing(const IncidentRetention::Item& item) {
  return item.opened + 24 * kHour * (int{item.error} + int{item.first_of_storm});
}

std::uint64_t size_on_disk(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 ? info.st_size : 0;
}

}  // namespace

IncidentRetention::IncidentRetention(const std::string& dir) : folder_(incident_folder(dir)) {
  for (const ListedFile& file : list_files(folder_)) {
    if (file.name.label.empty()) continue;
    // What a killed daemon was writing.
    unlink((file.name.open ? file.path : WholeFile::part_path_of(json_path_of(file.path))).c_str());
  }
  for (const Incident& incident : list_incidents(folder_)) {
    items_.push_back({incident.pcap_path, incident.size, incident.name.time, incident.kind == kSnapshotLabel,
                      incident.severity == analysis::Severity::kError, incident.first_of_storm});
    size_ += incident.size;
  }
}

void IncidentRetention::admit(const Item& item, std::uint64_t share) {
  make_folder(folder_);
  std::erase_if(items_, [this](const Item& old) {
    const bool gone = access(old.pcap_path.c_str(), F_OK) != 0;
    if (gone) size_ -= old.size;
    return gone;
  });
  if (item.size > share) {
    throw Error(fmt::format("it takes {}, and incidents get only {}. Raise --disk-budget", format_size(item.size),
                            format_size(share)));
  }
  if (usable_space(folder_) < static_cast<std::int64_t>(item.size)) {
    throw Error("the disk is full, but for a reserve that is left for others. Free some space");
  }
  while (size_ + item.size > share || items_.size() >= kMostIncidents) {
    const auto victim = least_needed(share / 2 - std::min(share / 2, item.snapshot ? item.size : 0));
    if (!item.snapshot && !victim->snapshot && standing(*victim) > standing(item)) {
      throw Error(
          "the incidents' share of the disk is full of worse or first ones. Delete some, or raise --disk-budget");
    }
    remove(victim);
  }
  items_.push_back(item);
  size_ += item.size;
}

// Snapshots are large, so beyond their room they push out each other and not the incidents.
std::vector<IncidentRetention::Item>::iterator IncidentRetention::least_needed(std::uint64_t snapshot_room) {
  std::uint64_t snapshots = 0;
  for (const Item& item : items_) snapshots += item.snapshot ? item.size : 0;
  const auto is_snapshot = [](const Item& item) { return item.snapshot; };
  const auto lower = [](const Item& a, const Item& b) { return standing(a) < standing(b); };
  return snapshots > snapshot_room ? std::find_if(items_.begin(), items_.end(), is_snapshot)
                                   : std::min_element(items_.begin(), items_.end(), lower);
}

void IncidentRetention::measure(const std::string& pcap_path) {
  for (Item& item : items_) {
    if (item.pcap_path != pcap_path) continue;
    const std::uint64_t size = size_on_disk(pcap_path) + size_on_disk(json_path_of(pcap_path));
    size_ += size - item.size;
    item.size = size;
  }
}

void IncidentRetention::shrink_to(std::uint64_t share) {
  while (size_ > share) remove(least_needed(share / 2));
}

void IncidentRetention::remove(std::vector<Item>::iterator item) {
  unlink(json_path_of(item->pcap_path).c_str());
  unlink(item->pcap_path.c_str());
  size_ -= item->size;
  items_.erase(item);
}

}  // namespace rocesniff::store
