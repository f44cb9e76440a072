#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::simnic {

// The calls that `fail=` can name.
enum class Call {
  kGetDeviceList,
  kOpenDevice,
  kQueryDevice,
  kQueryPort,
  kQueryGid,
  kAllocPd,
  kRegMr,
  kAllocNullMr,
  kCreateCompChannel,
  kCreateCq,
  kCreateCqEx,
  kModifyCq,
  kReqNotifyCq,
  kCreateQp,
  kModifyQp,
  kPostRecv,
  kCreateFlow,
  kQueryRtValues,
  kGetClockInfo,
  kBindCounter,
  kCount,
};

// A QP of another program, as RDMA netlink lists it.
struct Owner {
  std::uint32_t local_qp = 0;
  std::uint32_t remote_qp = 0;
  std::string who;      // A process ID, "self" or a kernel module.
  bool failed = false;  // In the error state.
};

// "mlx5_0" or "mlx5_0:2". Port 0 stands for none given.
struct PortName {
  std::string device;
  int port = 0;
};

struct Fault {
  enum class Kind {
    kFail,
    kHeal,
    kPortDown,
    kPortUp,
    kDeviceFatal,
    kUnplug,
    kPlug,
    kCqOverrun,
    kQpFatal,
    kLongFrame,
    kLongFrameFatal,
    kSlicingFails,
    kZeroStamps,
    kBadTxIcrc,
    kBlind,
    kNoInterrupts,
    kStuckPoll,
    kBurst,
    kEmptyWakeup,
    kClockBusy,
    kClockDrift,
    kClockStep,
    kClockWrap,
    kSet,
    kAdd,
    kRamp,
    kRampAttached,
    kRemove,
    kHang,
    kUnreadable,
    kCommandTime,
    kVfTraffic,
    kAddGid,
    kMtu,
    kAddOwner,
    kRemoveOwner,
    kFailOwner,
    kFailover,
  };

  Kind kind{};
  PortName target;  // An empty device stands for all.
  std::optional<Nanos> at_time;
  std::optional<std::uint64_t> at_frame;

  // What follows "=", as far as the kind uses it.
  std::int64_t amount = 0;
  Call call{};
  int error = 0;
  std::string counter;
  wire::Address address;
  Owner owner;
};

// All throw UsageError.
Fault parse_fault(std::string_view text);
Owner parse_owner(std::string_view text);
PortName parse_port_name(std::string_view text);
wire::Address parse_address(std::string_view text);
std::uint32_t parse_mtu(std::string_view text);

}  // namespace rocesniff::simnic
