#pragma once

#include <cstdint>
#include <string_view>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/settings.h"

namespace rocesniff::analysis {

// A kind of finding may have several causes, each with its own words. To add one, give it a row in cause.cpp and report
// it from where the evidence is.
enum class Cause : std::uint8_t {
  kSequenceNak,
  kResponseLost,
  kResendWithoutNak,
  kTailLost,
  kAckLostBeforeCapture,
  kAckLostOrLate,
  kPacketOrAckLost,
  kRepliesNeverArrive,
  kLateReplies,
  kPeerSilent,
  kNeverAnswered,
  kLargePacketsVanish,
  kOnlyShortPacketsArrive,
  kRnrNak,
  kRnrStall,
  kRemoteAccess,
  kInvalidRequest,
  kMtusDiffer,
  kRemoteOperation,
  kPsnReused,
  kNoListener,
  kRejected,
  kRequestUnanswered,
  kReplyUnanswered,
  kConnectLoop,
  kCongestion,
  kSlowedByCongestion,
  kIncast,
  kHarmfulIncast,
  kMarksWithoutCnp,
  kDropsWithoutMarks,
  kSenderSetsCe,
  kDscpMismatch,
  kPriorityMismatch,
  kUnexpectedDscp,
  kNotEcnCapable,
  kSinglePath,
  kCorruption,
  kHeadersRewritten,
  kAcknowledgedGap,
  kUnrepairedGap,
  kUnreliableGap,
  kReordering,
  kReorderingDrewNak,
};
inline constexpr std::size_t kCauseCount = static_cast<std::size_t>(Cause::kReorderingDrewNak) + 1;

struct CauseInfo {
  // What a finding is while its count is below the threshold.
  enum class Below : std::uint8_t { kHidden, kInfo };

  Cause cause;
  Kind kind;
  Severity severity;
  std::string_view noun;  // What the count counts.
  // Templates: wording.cpp lists the fields.
  std::string_view summary;
  std::string_view advice;
  double Thresholds::*threshold = nullptr;
  Below below = Below::kHidden;
};

const CauseInfo& cause_info(Cause cause);

}  // namespace rocesniff::analysis
