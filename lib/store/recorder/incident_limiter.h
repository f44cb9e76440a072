#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "rocesniff/base/token_bucket.h"
#include "rocesniff/store/port_journal.h"
#include "rocesniff/store/recorder/inbox.h"

namespace rocesniff::store {

// Decides which of a port's findings get an incident. Each kind and severity has its own allowance, so a storm of one
// cannot crowd out the first of another, or a worse one. One thread at a time may use it.
class IncidentLimiter {
 public:
  IncidentLimiter(Inbox& inbox, const PortJournalState& port_state);

  // The answer for a finding that needs nothing new: it is only `info`, or it is saved and has neither got worse nor
  // spread.
  std::optional<Recording> settled(const analysis::Finding& finding) const;
  // Null if its allowance is spent, or too many incidents are in the making.
  std::shared_ptr<PendingIncident> open(const analysis::Finding& finding, Nanos now);
  Recording merge(const analysis::Finding& finding, PendingIncident& pending);
  Recording skip(const analysis::Finding& finding);
  // How many were skipped since the last call.
  std::uint64_t take_skipped() { return std::exchange(skipped_, 0); }

 private:
  struct Decision {
    analysis::Kind kind;
    analysis::Severity severity;
    std::size_t connections;
    std::string path;  // Empty if it was skipped.
  };

  void remember(const analysis::Finding& finding, const std::string& path);

  Inbox& inbox_;
  const PortJournalState& port_state_;
  std::vector<TokenBucket> allowances_;
  std::map<std::uint64_t, Decision> decisions_;  // By the finding's ID.
  std::uint64_t skipped_ = 0;
  Nanos last_name_time_ = 0;
};

}  // namespace rocesniff::store
