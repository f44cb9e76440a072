#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <vector>

#include "rocesniff/analysis/table/basics.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::analysis {

// Which hosts have lately met congestion on the way to each receiver.
class Receivers {
 public:
  void note(const wire::Address& receiver, const wire::Address& sender, Nanos now) {
    if (senders_.size() == kMostReceivers && !senders_.contains(receiver)) senders_.clear();
    std::vector<Sender>& senders = senders_[receiver];
    auto place =
        std::find_if(senders.begin(), senders.end(), [&](const Sender& known) { return known.address == sender; });
    if (place == senders.end() && senders.size() < kMostSenders) return senders.push_back({sender, now});
    if (place == senders.end()) {
      place = std::min_element(senders.begin(), senders.end(),
                               [](const Sender& a, const Sender& b) { return a.time < b.time; });
    }
    *place = {sender, now};
  }

  std::size_t senders_around(const wire::Address& receiver, Nanos from, Nanos to) const {
    const auto found = senders_.find(receiver);
    if (found == senders_.end()) return 0;
    return static_cast<std::size_t>(std::count_if(
        found->second.begin(), found->second.end(),
        [&](const Sender& sender) { return sender.time >= from - kAtOnce && sender.time <= to + kAtOnce; }));
  }

 private:
  static constexpr std::size_t kMostReceivers = 1024;
  static constexpr std::size_t kMostSenders = 256;
  static constexpr Nanos kAtOnce = 500 * kMillisecond;

  struct Sender {
    wire::Address address;
    Nanos time;
  };

  absl::flat_hash_map<wire::Address, std::vector<Sender>, wire::AddressHash> senders_;
};

}  // namespace rocesniff::analysis
