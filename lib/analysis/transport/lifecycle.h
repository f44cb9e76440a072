#pragma once

#include <optional>

#include "rocesniff/analysis/budget.h"
#include "rocesniff/analysis/transport/ended.h"
#include "rocesniff/analysis/transport/pairing.h"

namespace rocesniff::analysis {

// Opens flows within the port's share of the budget, reviews them, and ends them.
class Lifecycle {
 public:
  Lifecycle(TransportState& port, Pairing& pairing, Budget& budget, bool keep_ended);

  // kNoSlot if no room can be made. The connection of `spared` is not evicted for it.
  Slot open(const FlowKey& key, Slot spared = kNoSlot);
  // Tells the listeners what has built up. With `finishing`, nothing waits for more packets.
  void review(Slot slot, bool finishing = false);
  // The same for a flow that is sending, whose rate is then marked and whose next review is set.
  void review_sender(Slot slot);
  // Ends both directions. One that was open is kept with this state.
  void end(Slot slot, ConnectionState state = ConnectionState::kClosed);
  // Gives up flows that other ports have a better claim to.
  void give_back_surplus();

  const std::optional<EndedConnections>& ended() const { return ended_; }

 private:
  bool evict_one(Slot spared);
  void review_icrcs(Slot slot);
  void count_unjudged(Slot slot);

  TransportState& port_;
  FlowTable& flows_;
  Pairing& pairing_;
  Share share_;
  Slot eviction_hand_ = 0;
  std::optional<EndedConnections> ended_;
};

}  // namespace rocesniff::analysis
