#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rocesniff/report/compare/alignment.h"
#include "rocesniff/report/compare/stream.h"
#include "rocesniff/wire/mad.h"

namespace rocesniff::report::compare {

// Follows the sender's capture, and classifies each packet that the receiver's lacks by what the two ends did next: one
// that was acknowledged did arrive, and one that had to be sent again did not.
class LossClassifier {
 public:
  using OnClassified = std::function<void(const MissingPacket&)>;

  LossClassifier(const Alignment& alignment, OnClassified on_classified)
      : alignment_(alignment), on_classified_(std::move(on_classified)) {}

  // The stream's packet left the sender, or came back to it. Call these two in the capture's order.
  void sent(const Stream& stream, bool arrived);
  void came_back(const Stream& stream);
  // Only the receiver's capture has this packet. Call it before the sender's order gets that far.
  void sent_unseen(const wire::Packet& packet);
  // Classifies all that still waits for evidence.
  void finish();

 private:
  // Past these, a packet is classified with the evidence so far.
  static constexpr std::size_t kMostPending = 500'000;
  static constexpr std::size_t kMostUnseen = 500'000;

  struct PendingPacket {
    Sighting sighting;
    bool retry = false;
    bool needed = true;  // No earlier copy can have been accepted, so an acknowledgement must be for this one.
  };

  // The packets that one flow sends in one PSN space. PSNs are unwrapped, so that they keep their order.
  struct Sequence {
    std::map<std::int64_t, PendingPacket> pending;
    std::int64_t previous = 0;
    std::int64_t highest = -1;
    std::int64_t highest_arrived = -1;
    std::optional<std::int64_t> refused;    // The receiver drops all from here until it is sent again.
    std::optional<std::int64_t> resending;  // The PSN whose loss or refusal began this round of resends.

    std::int64_t unwrap(std::uint32_t psn) const;
  };

  struct Flow {
    Sequence requests;
    Sequence responses;          // To READs and atomics.
    std::vector<Sighting> acks;  // Missing, with no later one arrived.
    std::optional<std::uint32_t> previous_request_back;
    bool asking_again = false;  // That request had been answered before.
  };

  struct PendingMad : PendingPacket {
    wire::MadHeader header;
  };

  void sent_in_sequence(Sequence& sequence, const Stream& stream, bool arrived);
  void sent_ack(Flow& flow, const Stream& stream, bool arrived);
  void sent_mad(const Stream& stream, bool arrived);
  void answered(Sequence& requests, const wire::Packet& answer);
  void asked(Flow& flow, const wire::Packet& request);
  void mad_came_back(const Stream& stream);
  void close(Flow& flow);
  void classify(const Sighting& sighting, Evidence evidence);

  const Alignment& alignment_;
  OnClassified on_classified_;
  std::unordered_map<FlowKey, Flow, FlowKeyHash> flows_;
  std::unordered_map<std::uint64_t, PendingMad> mads_;  // By hosts and transaction.
  std::unordered_set<std::uint64_t> unseen_;            // By flow and PSN.
  std::size_t pending_count_ = 0;
  Nanos now_ = 0;
};

}  // namespace rocesniff::report::compare
