// RDMA netlink. A program that asks for such a socket gets one of the kind that processes use among themselves, on
// which binding and receiving work as ever. Only what it sends to the kernel is caught, and answered from here.
#include <libmnl/libmnl.h>
#include <linux/capability.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>

#include <array>
#include <map>

#include "card/entry.h"
#include "rocesniff/base/text.h"

namespace rocesniff::simnic {
namespace {

int real_socket(int domain, int type, int protocol) {
  static auto* const real = next_definition<int(int, int, int)>("socket");
  return real(domain, type, protocol);
}

ssize_t real_sendto(int fd, const void* data, std::size_t size, int flags, const sockaddr* to, socklen_t to_size) {
  static auto* const real = next_definition<decltype(::sendto)>("sendto");
  return real(fd, data, size, flags, to, to_size);
}

// By these libibverbs picks the provider.
std::pair<rdma_driver_id, std::uint64_t> driver_and_abi(Driver driver) {
  if (driver == Driver::kMlx5) return {RDMA_DRIVER_MLX5, 1};
  return driver == Driver::kMlx4 ? std::pair{RDMA_DRIVER_MLX4, 4} : std::pair{RDMA_DRIVER_RXE, 2};
}

// One request and its replies.
class NetlinkExchange {
 public:
  NetlinkExchange(const nlmsghdr& request, const sockaddr_nl& client) : request_(request), client_(client) {
    const auto keep = [](const nlattr* attribute, void* numbers) {
      if (mnl_attr_get_payload_len(attribute) == sizeof(std::uint32_t))
        static_cast<Numbers*>(numbers)->emplace(mnl_attr_get_type(attribute), mnl_attr_get_u32(attribute));
      return static_cast<int>(MNL_CB_OK);
    };
    mnl_attr_parse(&request, 0, keep, &arguments_);
  }

  void answer() {
    const int error = carry_out();
    if (!is_dump() && error == 0 && (request_.nlmsg_flags & NLM_F_ACK) == 0) return;
    begin(is_dump() ? NLMSG_DONE : NLMSG_ERROR);
    *static_cast<nlmsgerr*>(mnl_nlmsg_put_extra_header(reply_, sizeof(nlmsgerr))) = {-error, request_};
    send();
  }

 private:
  using Numbers = std::map<int, std::uint32_t>;

  // Of 4 KiB at most, which any reader has room for.
  static constexpr std::size_t kReplyRoom = 4096;
  static constexpr std::size_t kEntryRoom = 256;

  bool is_dump() const { return (request_.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP; }
  std::optional<std::uint32_t> argument(int type) const {
    const auto found = arguments_.find(type);
    return found == arguments_.end() ? std::nullopt : std::optional(found->second);
  }

  void begin(std::uint16_t type) {
    buffer_ = {};
    reply_ = mnl_nlmsg_put_header(buffer_.data());
    *reply_ = {reply_->nlmsg_len, type, static_cast<std::uint16_t>(is_dump() ? NLM_F_MULTI : 0), request_.nlmsg_seq,
               client_.nl_pid};
  }
  void begin_about(const Device& device) {
    begin(request_.nlmsg_type);
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_DEV_INDEX, static_cast<std::uint32_t>(device.index()));
    mnl_attr_put_strz(reply_, RDMA_NLDEV_ATTR_DEV_NAME, device.name().c_str());
  }
  void send() {
    real_sendto(sender_.get(), reply_, reply_->nlmsg_len, MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&client_),
                sizeof client_);
  }
  template <typename Fill>
  void nest(std::uint16_t type, Fill fill) {
    nlattr* start = mnl_attr_nest_start(reply_, type);
    fill();
    mnl_attr_nest_end(reply_, start);
  }

  // Returns the errno, as do the methods that it calls.
  int carry_out() {
    const int command = RDMA_NL_GET_OP(request_.nlmsg_type);
    const bool lists_devices = command == RDMA_NLDEV_CMD_GET && is_dump();
    if (RDMA_NL_GET_CLIENT(request_.nlmsg_type) != RDMA_NL_NLDEV) return EINVAL;
    for (Device& device : Host::get().devices()) {
      const Lock lock = device.lock();
      if (!device.plugged()) continue;
      if (lists_devices) {
        describe(device);
      } else if (argument(RDMA_NLDEV_ATTR_DEV_INDEX) == static_cast<std::uint32_t>(device.index())) {
        return carry_out_on(device, command);
      }
    }
    return lists_devices ? 0 : EINVAL;
  }

  int carry_out_on(Device& device, int command) {
    switch (command) {
      case RDMA_NLDEV_CMD_GET: return describe(device);
      case RDMA_NLDEV_CMD_GET_CHARDEV: return describe_node(device);
      case RDMA_NLDEV_CMD_RES_QP_GET: return list_qps(device);
      case RDMA_NLDEV_CMD_RES_CM_ID_GET: return 0;
      case RDMA_NLDEV_CMD_STAT_SET: return bind_counter(device);
      case RDMA_NLDEV_CMD_STAT_GET: return read_counters(device);
      default: return EOPNOTSUPP;
    }
  }

  int describe(const Device& device) {
    begin_about(device);
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_PORT_INDEX, static_cast<std::uint32_t>(device.verbs_ports()));
    mnl_attr_put_u64(reply_, RDMA_NLDEV_ATTR_NODE_GUID, device.guid());
    mnl_attr_put_u8(reply_, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, IBV_NODE_CA);
    send();
    return 0;
  }

  int describe_node(const Device& device) {
    constexpr std::uint64_t kDevNull = 0x103;
    const auto [driver, abi] = driver_and_abi(device.profile().driver);
    begin(request_.nlmsg_type);
    mnl_attr_put_u64(reply_, RDMA_NLDEV_ATTR_CHARDEV, kDevNull);
    mnl_attr_put_u64(reply_, RDMA_NLDEV_ATTR_CHARDEV_ABI, abi);
    mnl_attr_put_strz(reply_, RDMA_NLDEV_ATTR_CHARDEV_NAME, device.folder().node_name().c_str());
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, driver);
    send();
    return 0;
  }

  void put_qp(const Port& port, const Owner& owner) {
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_PORT_INDEX, static_cast<std::uint32_t>(port.settings.name.port));
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_RES_LQPN, owner.local_qp);
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_RES_RQPN, owner.remote_qp);
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_RES_RQ_PSN, 0);
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_RES_SQ_PSN, 0);
    mnl_attr_put_u8(reply_, RDMA_NLDEV_ATTR_RES_TYPE, IBV_QPT_RC);
    mnl_attr_put_u8(reply_, RDMA_NLDEV_ATTR_RES_STATE, owner.failed ? IBV_QPS_ERR : IBV_QPS_RTS);
    if (const auto process = owner.who == "self" ? std::optional<std::uint64_t>(::getpid()) : to_unsigned(owner.who)) {
      mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_RES_PID, static_cast<std::uint32_t>(*process));
    } else {
      mnl_attr_put_strz(reply_, RDMA_NLDEV_ATTR_RES_KERN_NAME, owner.who.c_str());
    }
  }

  int list_qps(const Device& device) {
    for (const Port& port : device.ports) {
      const std::vector<Owner>& owners = port.settings.owners;
      for (auto next = owners.begin(); next != owners.end();) {
        begin_about(device);
        nest(RDMA_NLDEV_ATTR_RES_QP, [&] {
          while (next != owners.end() && reply_->nlmsg_len + kEntryRoom < kReplyRoom)
            nest(RDMA_NLDEV_ATTR_RES_QP_ENTRY, [&] { put_qp(port, *next++); });
        });
        send();
      }
    }
    return 0;
  }

  static std::vector<Qp*> all_qps(Device& device) {
    std::vector<Qp*> qps;
    for (Context& context : device.contexts) {
      for (Qp& qp : context.qps) qps.push_back(&qp);
    }
    return qps;
  }

  int bind_counter(Device& device) {
    if (!Host::get().has_capability(CAP_NET_ADMIN)) return EPERM;
    if (const int error = device.injected_error(Call::kBindCounter)) return error;
    if (device.profile().driver != Driver::kMlx5) return EOPNOTSUPP;
    if (argument(RDMA_NLDEV_ATTR_STAT_MODE) != std::uint32_t{RDMA_COUNTER_MODE_MANUAL} ||
        device.port(static_cast<int>(argument(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(0))) == nullptr)
      return EINVAL;
    for (Qp* qp : all_qps(device)) {
      if (argument(RDMA_NLDEV_ATTR_RES_LQPN) != qp->number) continue;
      if (qp->counter_id != 0) return EINVAL;
      qp->counter_id = device.new_handle();
      qp->counter_waits = qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_RTS;
      begin_about(device);
      mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_STAT_COUNTER_ID, qp->counter_id);
      mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_RES_LQPN, qp->number);
      send();
      return 0;
    }
    return ENOENT;
  }

  void put_counter(const Qp& qp) {
    mnl_attr_put_u32(reply_, RDMA_NLDEV_ATTR_STAT_COUNTER_ID, qp.counter_id);
    nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, [&] {
      nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY, [&] {
        mnl_attr_put_strz(reply_, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, "out_of_buffer");
        mnl_attr_put_u64(reply_, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, static_cast<std::uint32_t>(qp.own_drops));
      });
    });
  }

  int read_counters(Device& device) {
    device.catch_up();
    for (const Qp* qp : all_qps(device)) {
      if (qp->counter_id == 0) continue;
      begin_about(device);
      nest(RDMA_NLDEV_ATTR_STAT_COUNTER, [&] { nest(RDMA_NLDEV_ATTR_STAT_COUNTER_ENTRY, [&] { put_counter(*qp); }); });
      send();
    }
    return 0;
  }

  const nlmsghdr& request_;
  sockaddr_nl client_;
  Numbers arguments_;
  Fd sender_{real_socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_USERSOCK)};
  alignas(nlmsghdr) std::array<char, kReplyRoom> buffer_{};
  nlmsghdr* reply_ = nullptr;
};

bool is_for_rdma_kernel(int fd, const sockaddr* to, socklen_t to_size) {
  if (to == nullptr || to_size < sizeof(sockaddr_nl) || to->sa_family != AF_NETLINK) return false;
  int protocol = 0;
  socklen_t size = sizeof protocol;
  return reinterpret_cast<const sockaddr_nl*>(to)->nl_pid == 0 &&
         ::getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 && protocol == NETLINK_USERSOCK;
}

// Binds the socket if it has no address yet, as sending to the kernel would.
sockaddr_nl netlink_address_of(int fd) {
  sockaddr_nl address{.nl_family = AF_NETLINK};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  static_cast<void>(::bind(fd, generic, size));
  ::getsockname(fd, generic, &size);
  return address;
}

ssize_t answer_requests(int fd, const void* data, std::size_t size) {
  int left = static_cast<int>(size);
  for (const auto* request = static_cast<const nlmsghdr*>(data); mnl_nlmsg_ok(request, left);
       request = mnl_nlmsg_next(request, &left))
    NetlinkExchange(*request, netlink_address_of(fd)).answer();
  return static_cast<ssize_t>(size);
}

}  // namespace

SIMNIC_EXPORT int socket(int domain, int type, int protocol) noexcept {
  return real_socket(domain, type, domain == AF_NETLINK && protocol == NETLINK_RDMA ? NETLINK_USERSOCK : protocol);
}

SIMNIC_EXPORT ssize_t sendto(int fd, const void* data, std::size_t size, int flags, const sockaddr* to,
                             socklen_t to_size) {
  return is_for_rdma_kernel(fd, to, to_size) ? answer_requests(fd, data, size)
                                             : real_sendto(fd, data, size, flags, to, to_size);
}

SIMNIC_EXPORT ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  static auto* const real = next_definition<decltype(::sendmsg)>("sendmsg");
  const bool ours = message->msg_iovlen == 1 &&
                    is_for_rdma_kernel(fd, static_cast<const sockaddr*>(message->msg_name), message->msg_namelen);
  return ours ? answer_requests(fd, message->msg_iov->iov_base, message->msg_iov->iov_len) : real(fd, message, flags);
}

}  // namespace rocesniff::simnic
