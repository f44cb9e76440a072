#include "explain/clues.h"

#include <algorithm>
#include <cctype>

#include "rocesniff/base/text.h"
#include "rocesniff/wire/layout.h"

namespace rocesniff::tool {
namespace {

using enum analysis::Kind;

constexpr analysis::Kind kNoAnswer[] = {kPeerSilent, kNeverAnswered, kMtuBlackhole, kLinkFlap,
                                        kPfcStall,   kPacketLoss,    kIcrcErrors,   kNeedlessResend};
constexpr analysis::Kind kNoReceive[] = {kReceiverNotReady};
constexpr analysis::Kind kRefused[] = {kRemoteError};
constexpr analysis::Kind kNoConnection[] = {kConnectRejected, kConnectLoop, kConnectUnanswered};

// The codes are those of enum ibv_wc_status. A later row's words may be part of an earlier one's.
constexpr CompletionStatus kStatuses[] = {
    {13, "rnr retry", "RNR retries ran out: the peer's application posted no receive", kNoReceive},
    {12, "retry", "retries ran out: the peer did not answer. The loss itself is seconds or minutes before this line",
     kNoAnswer},
    {9, "invalid request", "the peer refused a request as invalid", kRefused},
    {10, "remote access", "the peer refused access to its memory", kRefused},
    {11, "remote op", "the peer could not carry out a request", kRefused},
    {5, "flush", "the QP had already failed, so look for an earlier error in the log", {}},
    {4, "local protection", "a fault in this host's own memory registration, which no packet shows", {}},
    {0, "connect", "a connection could not be made, or was lost", kNoConnection},
};

template <typename T>
void note(std::vector<T>& clues, const T& clue) {
  constexpr std::size_t kMostOfAKind = 16;
  if (clues.size() < kMostOfAKind && std::find(clues.begin(), clues.end(), clue) == clues.end()) clues.push_back(clue);
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// Runs of the characters that addresses, numbers and names are made of. NCCL leaves out the space after "remoteGids".
std::vector<std::string_view> words_of(std::string_view text) {
  const auto inside = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == ':' || c == '_'; };
  std::vector<std::string_view> words;
  while (!text.empty()) {
    std::size_t length = std::find_if_not(text.begin(), text.end(), inside) - text.begin();
    for (const std::string_view label : {"remotegids", "remotegid", "localgid"}) {
      if (!text.starts_with(label)) continue;
      length = label.size();
      break;
    }
    if (length > 0 && text.substr(0, length) != ":") words.push_back(text.substr(0, length));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return words;
}

std::string_view without_punctuation(std::string_view word) {
  while (word.ends_with('.') || (word.ends_with(':') && !word.ends_with("::"))) word.remove_suffix(1);
  if (word.starts_with(':') && (!word.starts_with("::") || word.starts_with(":::"))) word.remove_prefix(1);
  return word;
}

std::optional<wire::Address> address_in(std::string_view word) {
  std::optional<wire::Address> address = wire::Address::parse(word);
  if (!address && word.find('.') != word.npos)
    address = wire::Address::parse(word.substr(0, word.rfind(':')));  // A port.
  if (address && (address->is_unspecified() || address == wire::Address::parse("0.0.0.0"))) return std::nullopt;
  return address;
}

// NCCL begins a line with HOST:PID:TID, and UCX with HOST:PID:THREAD:TID.
std::optional<std::uint32_t> pid_in(std::string_view word) {
  const std::vector<std::string_view> parts = split(word, ':');
  const bool fits = parts.size() >= 3 && parts.size() <= 4 && to_unsigned(parts.back()) &&
                    std::any_of(parts[0].begin(), parts[0].end(), [](unsigned char c) { return std::isalpha(c) != 0; });
  const bool clock_time = fits && parts[1].size() == 2 && parts[2].size() == 2;
  return fits && !clock_time ? to_unsigned(parts[1]) : std::nullopt;
}

void read_number(std::string_view label, std::uint64_t number, Clues& clues) {
  if (is_one_of(label, {"qp", "qpn", "qp_num", "qpnum", "rqpn", "lqpn", "dest_qp", "dqpn"}) && number <= wire::kMaxQp) {
    note(clues.qps, static_cast<std::uint32_t>(number));
  } else if (is_one_of(label, {"rlid", "dlid"}) && number > 0 && number <= 0xffff) {
    note(clues.peers, wire::Address::from_lid(number));
  } else if (label == "pid") {
    note(clues.pids, static_cast<std::uint32_t>(number));
  } else if (is_one_of(label, {"status", "error"}) && clues.status == nullptr && number != 0) {
    for (const CompletionStatus& status : kStatuses) clues.status = status.code == number ? &status : clues.status;
  }
}

}  // namespace

bool Clues::empty() const {
  return peers.empty() && locals.empty() && tcp_peers.empty() && qps.empty() && pids.empty() && devices.empty() &&
         status == nullptr && !nvme;
}

Clues find_clues(std::string_view text) {
  const std::string lower = lowercase(text);
  const bool nccl = lower.find("nccl") != lower.npos || lower.find("net/ib") != lower.npos;
  const bool rejection = lower.find("reject") != lower.npos;
  Clues clues{.nvme = lower.find("nvme") != lower.npos};
  std::string_view label;
  for (const std::string_view raw : words_of(lower)) {
    const std::string_view word = without_punctuation(raw);
    if (const std::optional<wire::Address> address = address_in(word)) {
      const bool local = is_one_of(label, {"localgid", "sgid", "src_addr", "host_traddr"});
      note(local ? clues.locals : nccl && label == "peer" ? clues.tcp_peers : clues.peers, *address);
    } else if (const std::optional<std::uint64_t> number = to_unsigned(word)) {
      // A rejection's "status" is the CM's reason, not a completion's.
      if (label != "status" || !rejection) read_number(label, *number, clues);
    } else if (label == "hca" || word.starts_with("mlx4_") || word.starts_with("mlx5_")) {
      if (!is_one_of(word, {"mlx4_core", "mlx5_core", "mlx5_ib"}))
        note(clues.devices, std::string(split(word, ':')[0]));
    } else if (const std::optional<std::uint32_t> pid = pid_in(word)) {
      note(clues.pids, *pid);
    }
    label = word;
  }
  std::string spaced = lower;
  std::replace(spaced.begin(), spaced.end(), '_', ' ');  // IBV_WC_RNR_RETRY_EXC_ERR
  for (const CompletionStatus& status : kStatuses) {
    if (clues.status == nullptr && spaced.find(status.words) != spaced.npos) clues.status = &status;
  }
  return clues;
}

}  // namespace rocesniff::tool
