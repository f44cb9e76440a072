#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::analysis {

// In the order of kKinds, which is also the order of blame: among findings of one severity, earlier kinds come first.
enum class Kind : std::uint8_t {
  kMtuBlackhole,
  kBadPath,
  kPeerSilent,
  kNeverAnswered,
  kRemoteError,
  kPsnReused,
  kStorageStalled,
  kStorageError,
  kConnectLoop,
  kConnectRejected,
  kConnectUnanswered,
  kLinkFlap,
  kPhysicalErrors,
  kIcrcErrors,
  kPfcStall,
  kHostBackpressure,
  kDropsWithoutMarks,
  kIncast,
  kPacketLoss,
  kReceiverNotReady,
  kStorageSlow,
  kNeedlessResend,
  kSlowPeer,
  kTransportErrors,
  kSenderSetsCe,
  kCeWithoutCnp,
  kCongestion,
  kWrongTrafficClass,
  kHeadersRewritten,
  kCaptureGap,
  kQosMismatch,
  kReordering,
  kSinglePath,
};

// All evidence of one kind about the same thing is merged into one finding.
enum class About : std::uint8_t { kReceiver, kSilentReceiver, kSender, kCapture };

struct KindInfo {
  Kind kind;
  std::string_view name;
  std::string_view meaning;
  About about = About::kReceiver;
};

inline constexpr auto kKinds = std::to_array<KindInfo>({
    {Kind::kMtuBlackhole, "mtu_blackhole", "small packets get through and large ones never do"},
    {Kind::kBadPath, "bad_path", "some UDP source ports to a peer lose packets or are dead, while others are clean"},
    {Kind::kPeerSilent, "peer_silent", "a peer that was answering stopped, and the retries go unanswered",
     About::kSilentReceiver},
    {Kind::kNeverAnswered, "never_answered", "requests are retried and the peer never answered at all",
     About::kSilentReceiver},
    {Kind::kRemoteError, "remote_error", "a fatal NAK: access, invalid request or operation error"},
    {Kind::kPsnReused, "psn_reused", "a sender miscounts PSNs after a READ, so its next request is ignored"},
    {Kind::kStorageStalled, "storage_stalled", "a storage target received commands and does not complete them"},
    {Kind::kStorageError, "storage_error", "a storage target fails commands"},
    {Kind::kConnectLoop, "connect_loop", "a client connects and is dropped again and again"},
    {Kind::kConnectRejected, "connect_rejected", "a connection request was rejected"},
    {Kind::kConnectUnanswered, "connect_unanswered", "a connection request is repeated and gets no reply"},
    {Kind::kLinkFlap, "link_flap", "this port's link went down"},
    {Kind::kPhysicalErrors, "physical_errors", "this port receives damaged frames: cable, optics or connector"},
    {Kind::kIcrcErrors, "icrc_errors", "packets are corrupted on the path", About::kSender},
    {Kind::kPfcStall, "pfc_stall", "the network pauses this port"},
    {Kind::kHostBackpressure, "host_backpressure", "this host pauses the network"},
    {Kind::kDropsWithoutMarks, "drops_without_marks", "packets are lost and CNPs sent, yet nothing arrives marked"},
    {Kind::kIncast, "incast", "congestion with many senders to one receiver"},
    {Kind::kPacketLoss, "packet_loss", "the network lost packets"},
    {Kind::kReceiverNotReady, "receiver_not_ready", "RNR NAKs: the application posts receives too late"},
    {Kind::kStorageSlow, "storage_slow", "storage commands are slow, and the network does not explain it"},
    {Kind::kNeedlessResend, "needless_resend", "nothing is lost, but replies take longer than the retry timer"},
    {Kind::kSlowPeer, "slow_peer", "one peer answers much later than comparable ones"},
    {Kind::kTransportErrors, "transport_errors", "the card counts timeouts, exhausted retries or failed completions"},
    {Kind::kSenderSetsCe, "sender_sets_ce", "packets leave this host already marked: its traffic class is wrong",
     About::kSender},
    {Kind::kCeWithoutCnp, "ce_without_cnp", "CE marks arrive and no CNP goes back"},
    {Kind::kCongestion, "congestion", "sustained CE marks or CNPs slow some flows"},
    {Kind::kWrongTrafficClass, "wrong_traffic_class", "bulk data is outside the lossless class, or not ECN-capable",
     About::kSender},
    {Kind::kHeadersRewritten, "headers_rewritten", "ICRCs fail while the transfer goes on: the copy was altered",
     About::kCapture},
    {Kind::kCaptureGap, "capture_gap", "the capture missed packets that the network delivered", About::kCapture},
    {Kind::kQosMismatch, "qos_mismatch", "bulk data uses one DSCP or priority one way and another back"},
    {Kind::kReordering, "reordering", "packets arrived out of order and none was lost"},
    {Kind::kSinglePath, "single_path", "many QPs to one peer share a UDP source port, so ECMP cannot spread them"},
});
inline constexpr std::size_t kKindCount = kKinds.size();

enum class Severity : std::uint8_t { kInfo, kWarning, kError };

constexpr std::size_t index(Kind kind) { return static_cast<std::size_t>(kind); }
constexpr std::string_view name(Kind kind) { return kKinds[index(kind)].name; }
std::string_view name(Severity severity);
std::string_view name(Where where);
std::optional<Kind> parse_kind(std::string_view text);

// One problem, however long it lasts and however many connections to one peer it touches.
struct Finding {
  static constexpr std::size_t kMostConnections = 16;
  static constexpr std::size_t kMostFrames = 16;

  std::uint64_t id = 0;  // Unique among the ports that share a Budget. Updates keep it.
  Kind kind = Kind::kPacketLoss;
  Severity severity = Severity::kInfo;
  bool active = true;                      // False once it is over.
  std::optional<wire::Address> peer;       // The host that it is about; none if it is about this port.
  std::vector<ConnectionRef> connections;  // The first that it touched.
  std::uint64_t connection_count = 0;      // All that it touched.
  std::uint64_t count = 0;                 // Occurrences; the summary says of what.
  Nanos first_time = 0;                    // The first sign of trouble, in system time.
  Nanos last_time = 0;
  Nanos time_cost = 0;                       // Time spent stalled, summed over its connections.
  std::vector<std::uint64_t> frames;         // The first that show it, counted from 1 over all frames of the port.
  std::optional<Where> where;                // For kinds that involve loss.
  std::optional<storage::Exchange> command;  // The storage command that the summary names.
  std::string summary;                       // What happened, to whom, when.
  std::string advice;                        // What to check next.
};

// A time when this port itself could not send. Give it again, with the same `from`, as it lengthens.
struct PortOutage {
  enum class Cause { kDown, kPaused };

  Cause cause = Cause::kDown;
  Nanos from = 0;  // System time.
  Nanos to = 0;
};

// The order in which to show findings.
bool worse(const Finding& a, const Finding& b);

}  // namespace rocesniff::analysis
