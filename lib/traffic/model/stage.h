#pragma once

#include <set>
#include <tuple>
#include <vector>

#include "rocesniff/traffic/model/connection.h"
#include "rocesniff/traffic/scenario.h"

namespace rocesniff::traffic::model {

// Where a scenario's script sets things going. It records what the tap sees, and the truth about it.
class Stage {
 public:
  static constexpr std::uint8_t kFirstPeer = 2;

  Stage(const Site& site, std::uint64_t seed);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  Connection open(std::uint8_t peer = kFirstPeer);
  // Posts `count` messages, one each `period`, from `start` on.
  void post(QueuePair& end, Verb verb, std::uint32_t length, int count, Nanos period,
            Nanos start = Connection::kSetUpTime);
  // Runs until nothing more happens.
  Scenario run();

  Network network;

 private:
  void record(const Transit& transit, const Fate& fate, wire::Bytes bytes);

  Scenario scenario_;
  std::vector<Connection> connections_;
  std::set<std::tuple<int, std::uint8_t, bool, std::uint64_t>> seen_;  // Connection, sender, request, sequence.
};

}  // namespace rocesniff::traffic::model
