#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/port/sample.h"
#include "rocesniff/capture/verbs/devices.h"
#include "rocesniff/host/qp_owners.h"

namespace rocesniff::pipeline {

// Completes a port's transport_errors finding with the QPs that are in the error state. Where a finding from the
// packets explains the errors, they are added to that one instead, so that one fault raises one alarm.
class TransportFindings {
 public:
  struct Update {
    analysis::Finding finding;
    std::shared_ptr<const host::Owner> owner;  // Of the first QP in the error state.
  };

  explicit TransportFindings(capture::PortName port) : port_(std::move(port)) {}

  // Returns it with what the card has added to it.
  analysis::Finding add_from_packets(const analysis::Finding& finding);
  void add_from_card(const analysis::Finding& finding, const analysis::TransportErrors& counts, Nanos now);
  // What has changed. A new finding waits a moment for the next listing of QPs, unless this is the `last` call.
  std::vector<Update> take(const std::shared_ptr<const host::OwnerTable>& owners, Nanos now, bool last);

 private:
  struct FromPackets {
    analysis::Finding finding;
    std::string addition;

    analysis::Finding joined() const;
  };

  std::vector<const host::OwnedQp*> failed_qps() const;
  bool explains(const analysis::Finding& packets, const std::vector<const host::OwnedQp*>& failed) const;

  const capture::PortName port_;
  std::deque<FromPackets> from_packets_;  // The latest last.
  std::optional<analysis::Finding> from_card_;
  analysis::TransportErrors counts_;
  std::shared_ptr<const host::OwnerTable> owners_;
  Nanos held_until_ = 0;
  bool changed_ = false;
  std::optional<analysis::Finding> raised_;  // While it stands as a finding of its own.
};

}  // namespace rocesniff::pipeline
