#include "rocesniff/capture/af_packet/af_packet_source.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if_arp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "rocesniff/base/fd.h"
#include "rocesniff/capture/af_packet/block_ring.h"
#include "rocesniff/capture/af_packet/interface.h"
#include "rocesniff/capture/privileges.h"
#include "rocesniff/capture/system_offset.h"

namespace rocesniff::capture {
namespace af_packet {
namespace {

constexpr Nanos kInterfaceCheckEvery = kSecond;

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

bool has_ethernet_header(const Interface& interface) {
  return interface.hardware_type == ARPHRD_ETHER || interface.hardware_type == ARPHRD_LOOPBACK;
}

// Protocol 0 takes nothing until the socket is bound, so no other interface's frames slip in.
Fd packet_socket(const Interface& interface) {
  const int type = has_ethernet_header(interface) ? SOCK_RAW : SOCK_DGRAM;
  return Fd(checked(socket(AF_PACKET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket(AF_PACKET)"));
}

int attach_program(int socket, std::span<sock_filter> program) {
  const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
  return setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
}

// Loopback shows each frame twice: as it leaves and as it arrives.
void ignore_outgoing(int socket) {
  sock_filter program[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_PKTTYPE)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1), BPF_STMT(BPF_RET | BPF_K, 0),
                           BPF_STMT(BPF_RET | BPF_K, ~0U)};
  checked(attach_program(socket, program), "SO_ATTACH_FILTER");
}

class AfPacketSource final : public Source {
 public:
  explicit AfPacketSource(const Interface& interface)
      : link_(has_ethernet_header(interface) ? wire::Link::kEthernet : wire::Link::kRawIp),
        socket_(packet_socket(interface)),
        wakeups_(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
        ring_(socket_.get(), link_ == wire::Link::kEthernet),
        interface_(interface) {
    // The socket stays readable for as long as later stages hold its newest block; an edge does not.
    epoll_event edge{.events = EPOLLIN | EPOLLET};
    checked(epoll_ctl(wakeups_.get(), EPOLL_CTL_ADD, socket_.get(), &edge), "epoll_ctl");
    if (interface.hardware_type == ARPHRD_LOOPBACK) ignore_outgoing(socket_.get());
    // A mirror port's frames are addressed to other hosts.
    const bool promiscuous = interface.hardware_type == ARPHRD_ETHER;
    if (promiscuous) {
      const packet_mreq request{.mr_ifindex = interface.index, .mr_type = PACKET_MR_PROMISC};
      checked(setsockopt(socket_.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof request),
              "PACKET_MR_PROMISC");
    }
    const sockaddr_ll address{
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = interface.index};
    checked(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    describe(promiscuous);
  }

  Poll poll(std::span<wire::Frame> frames) override {
    const Nanos detached_at = detached_at_.load(std::memory_order_acquire);
    const BlockRing::Harvest harvest = ring_.harvest(frames);
    const Nanos steady = steady_now();
    const Nanos offset = system_offset_.at(steady);
    // The clamp matters only for frames that were stamped before a step of the system clock, or on another core.
    for (wire::Frame& frame : frames.first(harvest.count)) {
      frame.time = last_frame_ = std::clamp(frame.time - offset, last_frame_, steady);
    }
    // Newer frames may be waiting in the kernel's open block.
    now_ = std::max({now_, last_frame_, harvest.count == 0 ? steady - 4 * BlockRing::kRetireAfter : now_});
    ring_.give_back();
    const bool ended =
        harvest.count == 0 && detached_at != 0 && (!ring_.frames_pending() || steady - detached_at > kSecond);
    return {.count = harvest.count,
            .token = harvest.token,
            .link = link_,
            .blind_before = harvest.blind_before,
            .ended = ended,
            .now = now_,
            .system_offset = offset};
  }

  void release(std::uint64_t token) override {
    ring_.release(token);
    ring_.give_back();
  }

  void woke() override {
    epoll_event event{};
    epoll_wait(wakeups_.get(), &event, 1, 0);
  }

  int wait_fd() const override { return wakeups_.get(); }

  const SourceInfo& info() const override { return info_; }

  SourceHealth service() override {
    // Reading them sets them back to 0.
    tpacket_stats_v3 statistics{};
    socklen_t length = sizeof statistics;
    if (getsockopt(socket_.get(), SOL_PACKET, PACKET_STATISTICS, &statistics, &length) == 0) {
      dropped_ += statistics.tp_drops;
    }
    if (const Nanos now = steady_now(); now >= next_check_ && failure_.empty()) {
      next_check_ = now + kInterfaceCheckEvery;
      check_interface();
    }
    SourceHealth health{.link_up = interface_.running, .failure = failure_, .mode = "full", .dropped = dropped_};
    if (std::exchange(identity_changed_, false)) health.local = interface_.local;
    health.warnings = std::exchange(warnings_, {});
    return health;
  }

  void detach() override {
    sock_filter nothing[] = {BPF_STMT(BPF_RET | BPF_K, 0)};
    attach_program(socket_.get(), nothing);
    if (detached_at_.load(std::memory_order_relaxed) == 0) detached_at_.store(steady_now(), std::memory_order_release);
  }

 private:
  void describe(bool promiscuous) {
    const std::string& name = interface_.name;
    info_ = {.device = name, .netdev = name};
    info_.description = fmt::format("AF_PACKET on {}, {} ring{}, kernel clock", name, format_size(BlockRing::kSize),
                                    promiscuous ? ", promiscuous" : "");
    const auto rdma = rdma_device_on(name);
    if (rdma && rdma->software) {
      info_.device = rdma->name;
      info_.sysfs_path = rdma->sysfs_path;
    } else if (rdma) {
      warnings_.push_back(
          fmt::format("the RDMA traffic of {0} bypasses the kernel, so --iface sees none of it. Unless "
                      "this is a mirror port, use --dev {0}",
                      rdma->name));
    }
  }

  void check_interface() {
    std::optional<Interface> latest;
    try {
      latest = find_interface(interface_.name);
    } catch (const std::system_error&) {
      return;  // What was known stands until the next check.
    }
    if (!latest || latest->index != interface_.index) {
      interface_.running = false;
      failure_ = "the interface has gone";
      detach();
      return;
    }
    identity_changed_ |=
        latest->local.addresses != interface_.local.addresses || latest->local.macs != interface_.local.macs;
    interface_ = std::move(*latest);
  }

  const wire::Link link_;
  Fd socket_;
  Fd wakeups_;
  SourceInfo info_;
  std::atomic<Nanos> detached_at_{0};

  // Capture thread.
  BlockRing ring_;
  SystemOffset system_offset_;
  Nanos last_frame_ = steady_now();
  Nanos now_ = last_frame_;

  // Supervising thread.
  Interface interface_;
  std::uint64_t dropped_ = 0;
  bool identity_changed_ = true;
  Nanos next_check_ = 0;
  std::string failure_;
  std::vector<std::string> warnings_;
};

Interface usable_interface(const std::string& name) {
  std::optional<Interface> interface = find_interface(name);
  if (!interface && name == "any") {
    throw OpenError(OpenError::Kind::kUnsupported, name,
                    {"no_such_interface", "capturing on every interface at once would count forwarded packets twice",
                     "Give --iface for each that you want; this host has " + interface_names()});
  }
  if (!interface) {
    throw OpenError(
        OpenError::Kind::kAbsent, name,
        {"no_such_interface", "no such interface; this host has " + interface_names(), "Check the name with ip link"});
  }
  if (interface->hardware_type == ARPHRD_INFINIBAND) {
    throw OpenError(OpenError::Kind::kUnsupported, name,
                    {"ipoib", "an IPoIB interface shows only IP traffic, never InfiniBand's own",
                     "Run rocesniff doctor to see how its port can be sniffed"});
  }
  return std::move(*interface);
}

OpenError explain_socket_error(const std::string& interface, const std::system_error& error) {
  const int code = error.code().value();
  if (code == EPERM || code == EACCES) return {OpenError::Kind::kDenied, interface, explain_no_cap_net_raw()};
  const char* fix = code == ENOMEM         ? "Free some memory for the capture ring"
                    : code == EAFNOSUPPORT ? "Allow AF_PACKET and AF_NETLINK (in a unit, RestrictAddressFamilies=)"
                                           : "Check the interface with ip link";
  return {code == ENODEV ? OpenError::Kind::kAbsent : OpenError::Kind::kFailed, interface,
          Advice{"packet_socket_failed", error.what(), fix}};
}

}  // namespace
}  // namespace af_packet

std::unique_ptr<Source> open_af_packet_source(const std::string& interface) {
  try {
    return std::make_unique<af_packet::AfPacketSource>(af_packet::usable_interface(interface));
  } catch (const std::system_error& error) {
    throw af_packet::explain_socket_error(interface, error);
  }
}

}  // namespace rocesniff::capture
