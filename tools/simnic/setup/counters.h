#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "setup/profile.h"

namespace rocesniff::simnic {

struct Counter {
  enum class Place { kPort, kHardware, kEthtool };
  enum class State { kPresent, kMissing, kHanging, kUnreadable };
  struct Reading {
    State state;
    std::uint64_t value;
    bool operator==(const Reading&) const = default;
  };

  std::string name;
  Place place = Place::kEthtool;
  std::uint64_t mask = ~std::uint64_t{0};
  State state = State::kPresent;
  std::uint64_t value = 0;
  double rate = 0;           // Its rise each second.
  double attached_rate = 0;  // More, while a sniffer is attached.
  double fraction = 0;
  std::optional<Reading> published;

  Reading reading() const { return {state, value & mask}; }
};

// A port's counters, in sysfs and in ethtool.
class Counters {
 public:
  explicit Counters(const Profile& profile);

  // One that the card lacks is added to its ethtool statistics.
  Counter& operator[](std::string_view name);
  // Does nothing if the card lacks it.
  void add(std::string_view name, std::uint64_t amount);
  void ramp(double seconds, bool attached);
  std::vector<Counter>& all() { return counters_; }

 private:
  std::vector<Counter> counters_;
};

}  // namespace rocesniff::simnic
