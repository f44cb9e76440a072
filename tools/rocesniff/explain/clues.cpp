#include "explain/clues.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "rocesniff/base/text.h"
#include "rocesniff/wire/layout.h"

namespace rocesniff::tool {
namespace {

using enum analysis::Kind;
using enum Failure::Rank;

constexpr analysis::Kind kNoAnswer[] = {kBadPath,      kTransportErrors, kPeerSilent,     kNeverAnswered,
                                        kMtuBlackhole, kLinkFlap,        kPhysicalErrors, kPfcStall,
                                        kPacketLoss,   kIcrcErrors,      kNeedlessResend};
constexpr analysis::Kind kNoReceive[] = {kReceiverNotReady, kTransportErrors};
constexpr analysis::Kind kRefused[] = {kRemoteError, kTransportErrors};
constexpr analysis::Kind kNoConnection[] = {kConnectRejected, kConnectLoop, kConnectUnanswered, kLinkFlap};
constexpr analysis::Kind kNoRoute[] = {kLinkFlap};
constexpr analysis::Kind kNoCompletion[] = {kStorageStalled, kStorageSlow, kPeerSilent,       kMtuBlackhole, kLinkFlap,
                                            kPfcStall,       kPacketLoss,  kReceiverNotReady, kRemoteError};
constexpr analysis::Kind kFailedCommand[] = {kStorageError, kStorageStalled, kPeerSilent, kLinkFlap};
constexpr auto kAnyCause = [] {
  std::array<analysis::Kind, analysis::kKindCount> kinds{};
  for (std::size_t i = 0; i < kinds.size(); ++i) kinds[i] = analysis::kKinds[i].kind;
  return kinds;
}();

struct FailureRow {
  unsigned syndrome;  // mlx5's own code for it, in a CQE.
  // How to know it in a line with no number: phrases split by '|', in lower case, with spaces for '_' and '-'.
  std::string_view phrases;
  Failure failure;
};

// The first row that fits wins, since a line about RNR retries also says "retry count exceeded".
constexpr FailureRow kFailures[] = {
    {0x16,
     "rnr retry exc|rnr retry count|rnr nak retry|receive no ready|receiver not ready",
     {13, kCause, "RNR retries ran out: the peer's application posted no receive", kNoReceive}},
    {0x15,
     "retry exc err|retry exceeded|retry count exc|retry counter exc",
     {12, kCause, "retries ran out: the peer did not answer. The loss itself is seconds or minutes before this line",
      kNoAnswer}},
    {0x12,
     "remote invalid request|invalid request error|rem inv req",
     {9, kCause, "the peer refused a request as invalid", kRefused}},
    {0x13, "remote access|rem access", {10, kCause, "the peer refused access to its memory", kRefused}},
    {0x14,
     "remote op |remote operation error|rem op err",
     {11, kCause, "the peer could not carry out a request", kRefused}},
    {0x04,
     "local protection|loc prot err",
     {4, kCause, "a fault in this host's own memory registration, which no packet shows", {}}},
    {0,
     "modify qp failed|failed to modify qp",
     {0, kCause,
      "the QP could not be set up, so no packet was ever sent. Check the neighbour entry and the route to the peer "
      "(ip neigh, ip route get), and the GID index",
      kNoRoute, false}},
    {0x05,
     "wr flush|request flushed|flush err",
     {5, kConsequence, "a flush: the QP had already failed, so the cause is earlier", kAnyCause}},
    {0,
     "connect rejected|connection rejected|event rejected|event unreachable|failed to connect|connect failed|"
     "connect error|connection establishment failed|failed reconnect|reconnecting in|connection refused",
     {0, kOftenHarmless, "a connection could not be made, or was lost", kNoConnection}},
    {0, "timed out rdma", {0, kCause, "Lustre got no answer from the peer in time", kNoAnswer}},
    {0, ": port error", {0, kOftenHarmless, "the port's link went down", kNoRoute}},
    {0,
     "collective operation timeout",
     {0, kConsequence, "a collective timed out. Some rank stopped taking part, and the line does not say which",
      kAnyCause}},
};

constexpr Failure kCommandTimeout{0, kCause, "a storage command was not completed in time", kNoCompletion};
constexpr Failure kCommandError{0, kCause, "a storage command failed", kFailedCommand};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [text](std::string_view part) { return contains(text, part); });
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool is_digit(unsigned char c) { return std::isdigit(c) != 0; }

template <typename T>
void note(std::vector<T>& clues, const T& clue) {
  constexpr std::size_t kMostOfAKind = 16;
  if (clues.size() < kMostOfAKind && std::find(clues.begin(), clues.end(), clue) == clues.end()) clues.push_back(clue);
}

const Failure* failure_by_phrase(std::string line) {
  std::replace_if(
      line.begin(), line.end(), [](char c) { return c == '_' || c == '-'; }, ' ');
  for (const FailureRow& row : kFailures) {
    for (const std::string_view phrase : split(row.phrases, '|')) {
      if (contains(line, phrase)) return &row.failure;
    }
  }
  return nullptr;
}

// Runs of the characters that addresses, numbers and names are made of. NCCL leaves out the space after "remoteGids".
std::vector<std::string_view> words_of(std::string_view text) {
  const auto inside = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == ':' || c == '_'; };
  std::vector<std::string_view> words;
  while (!text.empty()) {
    std::size_t length = std::find_if_not(text.begin(), text.end(), inside) - text.begin();
    for (const std::string_view label : {"remotegids", "remotegid", "localgid", "status:", "qpn:"}) {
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
  if (!address && contains(word, ".")) address = wire::Address::parse(word.substr(0, word.rfind(':')));  // A port.
  if (address && (address->is_unspecified() || address == wire::Address::parse("0.0.0.0"))) return std::nullopt;
  return address;
}

// Drivers' own names, and udev's by slot or path. "mlx5_core" and "mlx5_poll_one" are not devices.
bool is_device_name(std::string_view name) {
  for (const std::string_view prefix :
       {"mlx4_", "mlx5_", "mlx5_bond_", "bnxt_re", "irdma", "ionic_", "rxe", "rocep", "roces", "roceo", "ibp"}) {
    if (name.size() > prefix.size() && name.starts_with(prefix) && is_digit(name[prefix.size()])) return true;
  }
  return false;
}

struct Writer {
  std::string_view host;
  std::uint32_t pid = 0;
  std::size_t offset = 0;
};

// HOST:PID:TID or HOST:PID:THREAD:TID, and nothing else.
std::optional<Writer> as_writer(std::string_view token) {
  const std::vector<std::string_view> parts = split(token, ':');
  if (parts.size() < 3 || parts.size() > 4) return std::nullopt;
  const auto is_number = [](std::string_view part) { return to_unsigned(trim(part)).has_value(); };
  const bool named =
      std::any_of(parts[0].begin(), parts[0].end(), [](unsigned char c) { return std::isalpha(c) != 0; });
  const bool clock_time = parts[1].size() == 2 && parts[2].size() == 2 && contains(parts[0], "-") && is_digit(token[0]);
  if (!named || clock_time || !std::all_of(parts.begin() + 1, parts.end(), is_number)) return std::nullopt;
  return Writer{parts[0], static_cast<std::uint32_t>(to_unsigned(trim(parts[1])).value_or(0))};
}

// NCCL and UCX begin their lines with the writer. UCX puts it in brackets, and pads the PID with spaces.
std::optional<Writer> find_writer(std::string_view line) {
  for (std::size_t at = 0; at < line.size();) {
    at = line.find_first_not_of(" :[]()<>", at);
    if (at == line.npos) break;
    const std::size_t end = line.find_first_of(" []()<>", at);
    std::optional<Writer> writer = as_writer(line.substr(at, end - at));
    constexpr std::size_t kLongestWriter = 300;
    const std::string_view rest = line.substr(at, kLongestWriter);
    if (!writer && at > 0 && line[at - 1] == '[') writer = as_writer(rest.substr(0, rest.find(']')));
    if (writer) return Writer{writer->host, writer->pid, at};
    at = end;
  }
  return std::nullopt;
}

// Where the program's own words begin. Launchers and log collectors put the writer's address before them.
std::size_t message_start(std::string_view line, const std::optional<Writer>& writer) {
  if (writer) return writer->offset;
  std::size_t start = 0;
  const std::size_t first_space = line.find(' ');
  if (first_space != line.npos && first_space > 0 &&
      (line[first_space - 1] == ':' || line[first_space - 1] == ']' || line.substr(first_space).starts_with(" | "))) {
    start = first_space;
  }
  for (const std::string_view mark : {" kernel: ", " nccl warn", " ucx "}) {
    if (const std::size_t found = line.find(mark); found != line.npos) return std::max(start, found);
  }
  return start;
}

// Reads a line word by word. What a word means depends on the two before it.
class LineReader {
 public:
  explicit LineReader(std::string_view line) : original_(line), line_(lowercase(line)) {}

  Clues read() && {
    const std::optional<Writer> writer = find_writer(line_);
    if (writer) {
      clues_.host = writer->host;
      note(clues_.pids, writer->pid);
    }
    const std::size_t start = message_start(line_, writer);
    for (const std::string_view raw : words_of(line_)) {
      const std::string_view word = without_punctuation(raw);
      read_word(word, static_cast<std::size_t>(raw.data() - line_.data()) < start);
      qualifier_ = std::exchange(label_, word);
    }
    if (clues_.failure == nullptr) clues_.failure = failure_by_phrase(line_);
    read_storage();
    clues_.about_rdma = !clues_.storage.empty() || !clues_.devices.empty() ||
                        contains_any(line_, {"nccl", "net/ib", "ucx", "rdma", "ibv_", "gid", "completion", "cqe",
                                             "smb_direct", "transport retry", "vendor"});
    if (const std::optional<std::uint64_t> qp = to_unsigned(trim(line_)); qp && *qp <= wire::kMaxQp) {
      note(clues_.qps, static_cast<std::uint32_t>(*qp));
    }
    return std::move(clues_);
  }

 private:
  // "nvme nvme0: I/O 14 QID 1 timeout", "I/O error, dev nvme0c0n1", "nfs: server 192.0.2.1 not responding".
  void read_storage() {
    const bool nvme = contains(line_, "nvme");
    if (!nvme && !contains(line_, "nfs: server ")) return;
    clues_.storage = nvme ? "nvme-of" : "nfs";
    if (clues_.failure != nullptr) return;
    if (nvme ? contains(line_, "timeout") && contains_any(line_, {" qid ", "timeout request"})
             : contains(line_, "not responding")) {
      clues_.failure = &kCommandTimeout;
    } else if (contains_any(line_, {"error, dev nvme", "(sct 0x"})) {
      clues_.failure = &kCommandError;
    }
  }

  void read_word(std::string_view word, bool in_prefix) {
    if (const std::optional<wire::Address> address = address_in(word)) return read_address(*address, in_prefix);
    if (const std::optional<std::uint64_t> number = to_unsigned(word)) return read_number(*number);
    const std::string_view name = word.substr(0, word.find(':'));
    const bool labelled =
        is_one_of(label_, {"hca", "infiniband", "local_nic"}) && std::any_of(name.begin(), name.end(), is_digit);
    const bool peers_own = word.data() > line_.data() && word.data()[-1] == '@';
    if ((labelled || is_device_name(name)) && !peers_own) {
      note(clues_.devices, std::string(original_.substr(name.data() - line_.data(), name.size())));
    }
  }

  void read_address(const wire::Address& address, bool in_prefix) {
    const bool local = is_one_of(label_, {"localgid", "sgid", "src_addr", "host_traddr", "local"}) ||
                       (qualifier_ == "local" && is_one_of(label_, {"gid", "addr", "address"}));
    if (local) {
      note(clues_.locals, address);
    } else if (label_ == "peer_nic" || (label_ == "peer" && contains_any(line_, {"nccl", "net/ib"}))) {
      note(clues_.tcp_peers, address);
    } else if (in_prefix || (label_ == "ip" && contains(line_, "pid="))) {  // The latter is Ray's prefix.
      if (clues_.host.empty()) clues_.host = address.to_string();
    } else {
      note(clues_.peers, address);
    }
  }

  void read_number(std::uint64_t number) {
    const bool own_qp = is_one_of(label_, {"qp", "qpn", "qp_num", "qpnum", "lqpn"});
    if ((own_qp || is_one_of(label_, {"rqpn", "dest_qp", "dqpn"})) && number <= wire::kMaxQp) {
      note(clues_.qps, static_cast<std::uint32_t>(number));
      if (own_qp && !clues_.local_qp && !is_one_of(qualifier_, {"remote", "dest", "peer"})) clues_.local_qp = number;
    } else if (is_one_of(label_, {"rlid", "dlid"}) && number > 0 && number <= 0xffff) {
      note(clues_.peers, wire::Address::from_lid(number));
    } else if (label_ == "qid") {
      clues_.queue = number;
    } else if (label_ == "pid" && number != 0 && number <= UINT32_MAX) {
      note(clues_.pids, static_cast<std::uint32_t>(number));
    } else if (qualifier_ == "timeout" && label_ == "ms") {
      clues_.timeout = static_cast<Nanos>(std::min<std::uint64_t>(number, 24 * kHour / kMillisecond)) * kMillisecond;
    } else if (clues_.failure == nullptr && number != 0 && !is_one_of(qualifier_, {"vendor", "exit", "hw"})) {
      read_status(number);
    }
  }

  void read_status(std::uint64_t number) {
    // A rejection's "status" is the CM's reason, and most "errors" are errnos.
    const bool status = label_ == "status"
                            ? !contains_any(line_, {"reject", "exit"})
                            : label_ == "error" && contains_any(line_, {"completion", "cqe", "wc error"});
    const bool syndrome = is_one_of(label_, {"synd", "syndrome"});
    for (const FailureRow& row : kFailures) {
      if ((status && row.failure.status == number) || (syndrome && row.syndrome == number))
        clues_.failure = &row.failure;
    }
  }

  const std::string_view original_;
  const std::string line_;
  std::string_view label_;      // The word before.
  std::string_view qualifier_;  // The one before that.
  Clues clues_;
};

}  // namespace

bool Clues::empty() const {
  return peers.empty() && locals.empty() && tcp_peers.empty() && qps.empty() && pids.empty() && devices.empty() &&
         failure == nullptr && storage.empty();
}

void Clues::merge(const Clues& next) {
  const auto add = [](auto& own, const auto& more) {
    for (const auto& clue : more) note(own, clue);
  };
  add(peers, next.peers);
  add(locals, next.locals);
  add(tcp_peers, next.tcp_peers);
  add(qps, next.qps);
  add(pids, next.pids);
  add(devices, next.devices);
  if (!local_qp) local_qp = next.local_qp;
  if (host.empty()) host = next.host;
  if (storage.empty()) storage = next.storage;
}

std::string plain_line(std::string_view line) {
  std::string plain;
  plain.reserve(line.size());
  for (std::size_t i = 0; i < line.size(); ++i) {
    // rsyslog writes ESC as #033.
    if (line[i] == '\x1b' || (line[i] == '#' && line.substr(i).starts_with("#033["))) {
      i = line.find_first_not_of("[0123456789;?", i + 1);
      if (i == line.npos) break;
    } else if (line[i] != '\0') {
      plain += line[i];
    }
  }
  return plain;
}

Clues find_clues(std::string_view line) { return LineReader(line).read(); }

bool may_hold_failure(std::string_view lower_case_line) {
  return contains_any(lower_case_line, {"status", "err", "synd", "retr", "fail", "flush", "time", "rem", "ready",
                                        "protection", "reject", "unreach", "refused", "reconnect", "responding"});
}

std::string_view writing_host(std::string_view line) {
  const std::optional<Writer> writer = find_writer(line);
  return writer ? writer->host : "";
}

}  // namespace rocesniff::tool
