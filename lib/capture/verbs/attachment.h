#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rocesniff/capture/verbs/card.h"
#include "rocesniff/capture/verbs/drop_count.h"
#include "rocesniff/capture/verbs/sniffer_queue.h"

namespace rocesniff::capture::verbs {

// A sniffer on one port, with the best queue that the card and the limits allow.
// Used by the supervising thread, apart from what SnifferQueue lends to the capture thread.
class Attachment {
 public:
  // Throws OpenError.
  explicit Attachment(const VerbsOptions& options);

  Card& card() const { return *card_; }
  SnifferQueue& queue() { return *queue_; }
  const RdmaPort& port() const { return port_; }
  PortHistory& history() { return *options_.history; }
  // In force: kAuto without slicing stands for whole frames within the budget.
  Mode mode() const { return options_.mode; }
  // From just before the rule was attached. Absent without hardware timestamps.
  const std::optional<ClockReading>& first_clock_reading() const { return clock_reading_; }
  std::string description() const;

  // The slot that a whole frame needs now, going by the netdev's MTU. Absent if that is not known.
  std::optional<std::uint32_t> slot_for_mtu() const;
  void refresh_drops(Nanos now);
  std::optional<std::uint64_t> dropped() const { return drops_.total(); }

  // For stamps that turned out to make no sense.
  void give_up_timestamps();
  // Unless this port has had a warning on that topic already.
  void warn_once(const std::string& topic, const std::string& text);
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  void open_port();
  void attach();
  QueuePlan plan() const;
  // False if there is nothing more modest to try.
  bool settle_for_less(const FailedCall& failure, const QueuePlan& tried);
  void warn_of_limits();
  void warn_of_software_stamps();

  VerbsOptions options_;
  RdmaPort port_;
  std::unique_ptr<Card> card_;
  std::unique_ptr<SnifferQueue> queue_;
  std::optional<ClockReading> clock_reading_;
  DropCount drops_;
  std::vector<std::string> warnings_;

  // What has been given up, and why.
  std::string no_slicing_;
  std::string no_timestamps_;
  std::optional<std::uint32_t> most_depth_;
  QueuePlan wanted_;  // Before any want of memory.
};

}  // namespace rocesniff::capture::verbs
