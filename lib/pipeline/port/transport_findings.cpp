#include "rocesniff/pipeline/port/transport_findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"

namespace rocesniff::pipeline {
namespace {

using analysis::Kind;

constexpr std::size_t kMostCandidates = 64;
// A request fails one ACK timeout after its last retry is seen: 17 s at the longest setting in common use, 22.
constexpr Nanos kLongestTimeout = 20 * kSecond;

bool means_no_answer(Kind kind) {
  return kind == Kind::kPeerSilent || kind == Kind::kNeverAnswered || kind == Kind::kMtuBlackhole;
}

bool means_timeouts(Kind kind) {
  return means_no_answer(kind) || kind == Kind::kPacketLoss || kind == Kind::kNeedlessResend;
}

// " In the error state: QP 0x000100, 0x000101 of python3[4242]; QP 0x000200 of [nvme_rdma]."
std::string describe_failed(std::vector<const host::OwnedQp*> qps) {
  constexpr std::size_t kMostOwners = 4;
  constexpr std::size_t kMostQpsOfEach = 4;
  std::vector<std::string> parts;
  while (!qps.empty() && parts.size() < kMostOwners) {
    const host::Owner& owner = *qps.front()->owner;
    std::vector<std::string> numbers;
    const std::size_t count = std::erase_if(qps, [&](const host::OwnedQp* qp) {
      if (*qp->owner == owner && numbers.size() < kMostQpsOfEach) numbers.push_back(fmt::format("{:#08x}", qp->qp));
      return *qp->owner == owner;
    });
    const std::string more =
        count > numbers.size() ? fmt::format(" and {} more", with_commas(count - numbers.size())) : "";
    parts.push_back(fmt::format("QP {}{} of {}", fmt::join(numbers, ", "), more, owner.to_string()));
  }
  if (!qps.empty()) parts.push_back(count_of(qps.size(), "QP") + " of other processes");
  return parts.empty() ? "" : fmt::format(" In the error state: {}.", fmt::join(parts, "; "));
}

}  // namespace

analysis::Finding TransportFindings::FromPackets::joined() const {
  analysis::Finding whole = finding;
  whole.summary += addition;
  return whole;
}

analysis::Finding TransportFindings::add_from_packets(const analysis::Finding& finding) {
  FromPackets entry{finding};
  const auto before = std::ranges::find(from_packets_, finding.id, [](const auto& each) { return each.finding.id; });
  if (before != from_packets_.end()) {
    entry.addition = std::move(before->addition);
    from_packets_.erase(before);
  }
  if (finding.severity == analysis::Severity::kInfo) return entry.joined();
  if (from_packets_.size() == kMostCandidates) from_packets_.pop_front();
  changed_ |= raised_.has_value();
  return from_packets_.emplace_back(std::move(entry)).joined();
}

void TransportFindings::add_from_card(const analysis::Finding& finding, const analysis::TransportErrors& counts,
                                      Nanos now) {
  if (!from_card_) held_until_ = now + kSecond;
  from_card_ = finding;
  if (finding.active) counts_ = counts;
  changed_ = true;
}

// QPs that failed long before the errors began are another matter.
std::vector<const host::OwnedQp*> TransportFindings::failed_qps() const {
  std::vector<const host::OwnedQp*> failed;
  for (const host::OwnedQp& qp : owners_->all()) {
    const bool on_port = qp.device == port_.device && (qp.port == port_.port || qp.port == 0);
    if (on_port && qp.failed_since > from_card_->first_time - kLongestTimeout &&
        qp.failed_since < from_card_->last_time + kLongestTimeout) {
      failed.push_back(&qp);
    }
  }
  return failed;
}

bool TransportFindings::explains(const analysis::Finding& packets,
                                 const std::vector<const host::OwnedQp*>& failed) const {
  if (packets.severity < from_card_->severity || packets.last_time + kLongestTimeout < from_card_->last_time ||
      packets.first_time > from_card_->last_time + kLongestTimeout) {
    return false;
  }
  const Kind kind = packets.kind;
  const bool is_failure = means_no_answer(kind) || kind == Kind::kRemoteError || kind == Kind::kReceiverNotReady;
  if (!(counts_.failures() > 0 ? is_failure : means_timeouts(kind)) ||
      (counts_.retries_exceeded > 0 && !means_no_answer(kind)) ||
      (counts_.rnr_retries_exceeded > 0 && kind != Kind::kReceiverNotReady) ||
      (counts_.remote_errors > 0 && kind != Kind::kRemoteError)) {
    return false;
  }
  if (failed.empty() || packets.connection_count > packets.connections.size()) return true;
  return std::ranges::any_of(failed, [&packets](const host::OwnedQp* qp) {
    // Of a connection that was never answered, only the peer's QP is known.
    return std::ranges::any_of(packets.connections, [qp](const analysis::ConnectionRef& ends) {
      return ends.a.qp == qp->qp || ends.b.qp == qp->qp ||
             (qp->remote_qp && (ends.a.qp == qp->remote_qp || ends.b.qp == qp->remote_qp));
    });
  });
}

std::vector<TransportFindings::Update> TransportFindings::take(const std::shared_ptr<const host::OwnerTable>& owners,
                                                               Nanos now, bool last) {
  const bool listed = std::exchange(owners_, owners) != owners;
  if (listed) held_until_ = 0;
  if (!from_card_ || !(changed_ || listed) || (now < held_until_ && !last)) return {};
  changed_ = false;

  const std::vector<const host::OwnedQp*> failed = failed_qps();
  const auto cause = std::find_if(from_packets_.rbegin(), from_packets_.rend(),
                                  [&](const FromPackets& each) { return explains(each.finding, failed); });
  std::vector<Update> updates;
  analysis::Finding own = *from_card_;
  own.summary += describe_failed(failed);
  const bool joins = cause != from_packets_.rend();
  if (joins) {
    const std::string addition =
        fmt::format(" The port's card counted {}.{}", counts_.to_string(), describe_failed(failed));
    if (cause->addition.empty())
      log::info("{}: {}:{}", port_.to_string(), analysis::name(cause->finding.kind), addition);
    if (std::exchange(cause->addition, addition) != addition) updates.push_back({cause->joined()});
    own.active = false;
    own.summary += fmt::format(" It goes on as {}, which the packets show.", analysis::name(cause->finding.kind));
  }
  if (raised_ ? !own.active || own.summary != raised_->summary : own.active) {
    updates.push_back({own, failed.empty() ? nullptr : failed.front()->owner});
  }
  raised_ = own.active ? std::optional(own) : std::nullopt;
  if (!from_card_->active) from_card_.reset();
  return updates;
}

}  // namespace rocesniff::pipeline
