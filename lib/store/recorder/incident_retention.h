#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rocesniff/store/folder.h"
#include "rocesniff/store/incident.h"
#include "rocesniff/store/options.h"

namespace rocesniff::store {

// Keeps DIR/incidents within its share of the disk budget. One thread at a time may use it.
class IncidentRetention {
 public:
  struct Item {
    std::string pcap_path;
    std::uint64_t size = 0;
    Nanos opened = 0;
    bool snapshot = false;
    bool error = false;
    bool first_of_storm = false;
    bool draft = false;
  };

  // A live run takes over the incidents of earlier ones. Throws Error.
  IncidentRetention(const StoreOptions& options, IncidentSpace& space);

  // Deletes what matters less than `item` until it fits, and counts it in, in place of its draft. Throws Error if there
  // is no room for it.
  void admit(const Item& item);
  // After its files were written, or could not be: measures them, and gives the JSON its name unless it is still open.
  void settle(const std::string& pcap_path, bool open);
  void shrink();
  // The most that a snapshot may take now. Recent ones are never deleted for it, so each in a run of them gets less.
  std::uint64_t next_snapshot_size();

 private:
  using Items = std::vector<Item>;

  Items::iterator find(const std::string& pcap_path);
  void forget_deleted();
  // Returns how many bytes are still missing.
  std::int64_t delete_rotating_files(std::int64_t missing) const;
  Items::iterator least_needed(std::uint64_t snapshot_room);
  void remove(Items::iterator item);

  std::string dir_;
  std::string folder_;
  bool owns_rotating_files_;
  IncidentSpace& space_;
  Items items_;
};

}  // namespace rocesniff::store
