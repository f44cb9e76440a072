#include "setup/fault.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/wire/layout.h"

namespace rocesniff::simnic {
namespace {

constexpr std::uint64_t kLargestAmount = std::numeric_limits<std::int64_t>::max();

constexpr std::string_view kCallNames[] = {"get_device_list",     "open_device",     "query_device",   "query_port",
                                           "query_gid",           "alloc_pd",        "reg_mr",         "alloc_null_mr",
                                           "create_comp_channel", "create_cq",       "create_cq_ex",   "modify_cq",
                                           "req_notify_cq",       "create_qp",       "modify_qp",      "post_recv",
                                           "create_flow",         "query_rt_values", "get_clock_info", "bind_counter"};
static_assert(std::size(kCallNames) == static_cast<std::size_t>(Call::kCount));

std::int64_t parse_amount(std::string_view text, std::uint64_t least = 0, std::uint64_t most = kLargestAmount) {
  return static_cast<std::int64_t>(parse_count(text, least, most));
}

std::string parse_name(std::string_view text, std::string_view what) {
  constexpr std::size_t kLongest = 31;  // ethtool's limit, and within that of verbs.
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  if (text.empty() || text.size() > kLongest || !std::ranges::all_of(text, plain))
    throw UsageError(
        fmt::format("'{}' is not a {}'s name: use up to {} letters, digits, _ and -", text, what, kLongest));
  return std::string(text);
}

int parse_errno(std::string_view text) {
  if (text == "ENOTSUP") return ENOTSUP;
  for (int error = 1; error <= EHWPOISON; ++error) {
    const char* name = strerrorname_np(error);
    if (name != nullptr && text == name) return error;
  }
  throw UsageError(fmt::format("'{}' is not an errno, such as EPERM", text));
}

void read_nothing(Fault& /*fault*/, std::string_view value) {
  if (!value.empty()) throw UsageError("it takes no value");
}

void read_failure(Fault& fault, std::string_view value) {
  const auto parts = split(value, ':');
  if (parts.size() < 2 || parts.size() > 3) throw UsageError("write it like fail=create_qp:EPERM");
  const auto* call = std::ranges::find(kCallNames, parts[0]);
  if (call == std::end(kCallNames)) throw UsageError(fmt::format("'{}' is not a call that can be failed", parts[0]));
  fault.call = static_cast<Call>(call - kCallNames);
  fault.error = parse_errno(parts[1]);
  fault.amount = parts.size() == 3 ? parse_amount(parts[2]) : static_cast<std::int64_t>(kLargestAmount);
}

void read_counter(Fault& fault, std::string_view value) {
  const auto parts = split(value, ':');
  if (parts.size() != 2) throw UsageError("give a counter and a number, like out_of_buffer:9");
  fault.counter = parse_name(parts[0], "counter");
  fault.amount = parse_amount(parts[1]);
}

void read_length(Fault& fault, std::string_view value) {
  fault.amount = value.empty() ? 20'000 : parse_amount(value, 60, 65'535);
}

void read_drift(Fault& fault, std::string_view value) {
  constexpr std::uint64_t kMost = 500'000;
  fault.amount = value.starts_with('-') ? -parse_amount(value.substr(1), 0, kMost) : parse_amount(value, 0, kMost);
}

void read_step(Fault& fault, std::string_view value) {
  fault.amount = value.starts_with('-') ? -parse_duration(value.substr(1)) : parse_duration(value);
}

struct FaultSyntax {
  std::string_view name;
  Fault::Kind kind;
  void (*read)(Fault&, std::string_view) = read_nothing;
};

constexpr FaultSyntax kFaultSyntax[] = {
    {"fail", Fault::Kind::kFail, read_failure},
    {"heal", Fault::Kind::kHeal},
    {"port-down", Fault::Kind::kPortDown},
    {"port-up", Fault::Kind::kPortUp},
    {"device-fatal", Fault::Kind::kDeviceFatal},
    {"unplug", Fault::Kind::kUnplug},
    {"plug", Fault::Kind::kPlug},
    {"cq-overrun", Fault::Kind::kCqOverrun},
    {"qp-fatal", Fault::Kind::kQpFatal},
    {"long-frame", Fault::Kind::kLongFrame, read_length},
    {"long-frame-fatal", Fault::Kind::kLongFrameFatal, read_length},
    {"slicing-fails", Fault::Kind::kSlicingFails},
    {"zero-stamps", Fault::Kind::kZeroStamps},
    {"bad-tx-icrc", Fault::Kind::kBadTxIcrc},
    {"blind", Fault::Kind::kBlind},
    {"no-interrupts", Fault::Kind::kNoInterrupts},
    {"stuck-poll", Fault::Kind::kStuckPoll},
    {"burst", Fault::Kind::kBurst, [](Fault& f, std::string_view v) { f.amount = parse_amount(v, 1, 1'000'000'000); }},
    {"empty-wakeup", Fault::Kind::kEmptyWakeup},
    {"clock-busy", Fault::Kind::kClockBusy},
    {"clock-drift", Fault::Kind::kClockDrift, read_drift},
    {"clock-step", Fault::Kind::kClockStep, read_step},
    {"clock-wrap", Fault::Kind::kClockWrap,
     [](Fault& f, std::string_view v) { f.amount = v.empty() ? 100 * kMillisecond : parse_duration(v); }},
    {"set", Fault::Kind::kSet, read_counter},
    {"add", Fault::Kind::kAdd, read_counter},
    {"ramp", Fault::Kind::kRamp, read_counter},
    {"ramp-attached", Fault::Kind::kRampAttached, read_counter},
    {"remove", Fault::Kind::kRemove, [](Fault& f, std::string_view v) { f.counter = parse_name(v, "counter"); }},
    {"hang", Fault::Kind::kHang, [](Fault& f, std::string_view v) { f.counter = parse_name(v, "counter"); }},
    {"unreadable", Fault::Kind::kUnreadable,
     [](Fault& f, std::string_view v) { f.counter = parse_name(v, "counter"); }},
    {"command-time", Fault::Kind::kCommandTime, [](Fault& f, std::string_view v) { f.amount = parse_duration(v); }},
    {"vf-traffic", Fault::Kind::kVfTraffic, [](Fault& f, std::string_view v) { f.amount = parse_amount(v); }},
    {"add-gid", Fault::Kind::kAddGid, [](Fault& f, std::string_view v) { f.address = parse_address(v); }},
    {"mtu", Fault::Kind::kMtu, [](Fault& f, std::string_view v) { f.amount = parse_mtu(v); }},
    {"add-owner", Fault::Kind::kAddOwner, [](Fault& f, std::string_view v) { f.owner = parse_owner(v); }},
    {"remove-owner", Fault::Kind::kRemoveOwner,
     [](Fault& f, std::string_view v) { f.amount = parse_amount(v, 0, wire::kMaxQp); }},
    {"fail-owner", Fault::Kind::kFailOwner,
     [](Fault& f, std::string_view v) { f.amount = parse_amount(v, 0, wire::kMaxQp); }},
    {"failover", Fault::Kind::kFailover},
};

Fault read_fault(std::string_view text) {
  Fault fault;
  if (const auto at = text.rfind('@'); at != std::string_view::npos) {
    const std::string_view when = text.substr(at + 1);
    if (when.ends_with('f')) {
      fault.at_frame = parse_count(when.substr(0, when.size() - 1));
    } else {
      fault.at_time = parse_duration(when);
    }
    text = text.substr(0, at);
  }
  if (const auto slash = text.find('/'); slash < text.find('=')) {
    fault.target = parse_port_name(text.substr(0, slash));
    text = text.substr(slash + 1);
  }
  const auto equals = text.find('=');
  const auto* syntax = std::ranges::find(kFaultSyntax, text.substr(0, equals), &FaultSyntax::name);
  if (syntax == std::end(kFaultSyntax)) {
    std::string names;
    for (const FaultSyntax& known : kFaultSyntax) names += fmt::format("{}{}", names.empty() ? "" : ", ", known.name);
    throw UsageError("choose from " + names);
  }
  fault.kind = syntax->kind;
  syntax->read(fault, equals == std::string_view::npos ? "" : text.substr(equals + 1));
  return fault;
}

}  // namespace

Fault parse_fault(std::string_view text) {
  try {
    return read_fault(text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("bad fault '{}': {}", text, error.what()));
  }
}

Owner parse_owner(std::string_view text) {
  const auto parts = split(text, ':');
  if (parts.size() != 3) throw UsageError("give the local QP, the remote QP and the owner, like 0x11:0x22:nvme_rdma");
  return {static_cast<std::uint32_t>(parse_count(parts[0], 0, wire::kMaxQp)),
          static_cast<std::uint32_t>(parse_count(parts[1], 0, wire::kMaxQp)), parse_name(parts[2], "module")};
}

PortName parse_port_name(std::string_view text) {
  const auto colon = text.find(':');
  const int port = colon == std::string_view::npos ? 0 : static_cast<int>(parse_count(text.substr(colon + 1), 1, 8));
  return {parse_name(text.substr(0, colon), "device"), port};
}

wire::Address parse_address(std::string_view text) {
  if (const auto address = wire::Address::parse(text)) return *address;
  throw UsageError(fmt::format("'{}' is not an address such as 10.0.0.1, fe80::1 or lid:14", text));
}

std::uint32_t parse_mtu(std::string_view text) { return static_cast<std::uint32_t>(parse_count(text, 68, 65'000)); }

}  // namespace rocesniff::simnic
