#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "rocesniff/store/incident.h"

namespace rocesniff::store {

// Keeps DIR/incidents within its share of the disk budget. One thread at a time may use it; size() is for any.
class IncidentRetention {
 public:
  struct Item {
    std::string pcap_path;
    std::uint64_t size = 0;
    Nanos opened = 0;
    bool snapshot = false;
    bool error = false;
    bool first_of_storm = false;
  };

  // Takes over the incidents of earlier runs. Throws Error.
  explicit IncidentRetention(const std::string& dir);

  // Deletes what matters less than `item` until it fits, and counts it in. Throws Error if there is no room for it.
  void admit(const Item& item, std::uint64_t share);
  // Sets an item's size from its files, which may be gone.
  void measure(const std::string& pcap_path);
  void shrink_to(std::uint64_t share);
  std::uint64_t size() const { return size_; }

 private:
  std::vector<Item>::iterator least_needed(std::uint64_t snapshot_room);
  void remove(std::vector<Item>::iterator item);

  std::string folder_;
  std::vector<Item> items_;
  std::atomic<std::uint64_t> size_{0};
};

}  // namespace rocesniff::store
