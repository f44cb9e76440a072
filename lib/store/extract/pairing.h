#pragma once

#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/store/extract/connection_set.h"

namespace rocesniff::store {

// Finds the connections that have one of some QPs at either end. A packet names only its destination QP, so this takes
// the tracker, and it has to run ahead of the packets being chosen.
class Pairing {
 public:
  explicit Pairing(std::vector<std::uint32_t> qps);

  void consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets) {
    tracker_.consume(frames, packets);
  }
  void finish() { tracker_.finish(); }
  // Brings connections() up to date. Packets up to `chosen_until` have been chosen without what it now learns.
  void refresh(Nanos chosen_until);
  // How many packets to run ahead, which is also how many to consume between refreshes.
  std::size_t lead() const;
  bool cheap_to_refresh() const { return tracked_ <= 256; }
  bool any_paired() const { return !paired_ids_.empty(); }
  // Logs what the user should know of reverse directions that are missing.
  void warn() const;

  ConnectionSet& connections() { return connections_; }

 private:
  std::vector<std::uint32_t> qps_;
  analysis::Tracker tracker_;
  ConnectionSet connections_;
  std::unordered_set<std::uint64_t> paired_ids_;
  std::size_t tracked_ = 0;
  std::vector<std::uint32_t> unpaired_;
  std::vector<std::uint32_t> paired_late_;  // The other ends.
};

}  // namespace rocesniff::store
