#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/base/time.h"

namespace rocesniff::capture::verbs {

// What a card's PCIe slot can carry to the host, and how much of that its ports' own traffic leaves to one sniffer.
// All rates are in bytes a second. Used by the supervising thread.
class PcieSlot {
 public:
  // Absent if sysfs does not give the link's speed and width, as in some virtual machines.
  static std::optional<PcieSlot> find(const std::string& device_path, int port);

  // "PCIe 16 GT/s x16".
  const std::string& name() const { return name_; }
  double spare() const { return spare_; }
  // `sniffed` is what the sniffer has sent across the slot so far.
  void update(std::uint64_t sniffed, Nanos now);

 private:
  struct Wire {
    std::string folder;
    double line_rate;
    std::optional<std::uint64_t> received;  // At the last update, if it was read then.
  };

  void add_wires(const std::string& device_path, int own_port);
  double spare_beside(double traffic) const;
  double spare_at_line_rate() const;

  std::string name_;
  double capacity_ = 0;
  std::vector<Wire> wires_;  // Of every port in the slot.
  bool uncounted_traffic_ = false;
  double spare_ = 0;
  std::uint64_t sniffed_ = 0;
  Nanos updated_at_ = 0;
};

}  // namespace rocesniff::capture::verbs
