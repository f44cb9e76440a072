#include <netinet/in.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "rocesniff/base/text.h"
#include "rocesniff/host/netlink.h"
#include "rocesniff/host/process.h"
#include "rocesniff/host/qp_owners.h"

namespace rocesniff::host {
namespace {

constexpr std::uint64_t kErrorState = 6;  // The kernel's IB_QPS_ERR.

// The kernel's enum ib_qp_type.
std::string_view qp_type_name(std::optional<std::uint64_t> type) {
  constexpr std::string_view kNames[] = {"SMI",           "GSI", "RC",         "UC",      "UD",     "RAW_IPV6",
                                         "RAW_ETHERTYPE", "",    "RAW_PACKET", "XRC_INI", "XRC_TGT"};
  return type && *type < std::size(kNames) ? kNames[*type] : "";
}

std::optional<SocketAddress> socket_address(std::span<const std::uint8_t> bytes) {
  sockaddr_in6 v6{};
  sockaddr_in v4{};
  if (bytes.size() < sizeof v6) return std::nullopt;
  std::memcpy(&v6, bytes.data(), sizeof v6);
  std::memcpy(&v4, bytes.data(), sizeof v4);
  if (v6.sin6_family == AF_INET6) return {{wire::Address::from_gid(v6.sin6_addr.s6_addr), ntohs(v6.sin6_port)}};
  if (v4.sin_family != AF_INET) return std::nullopt;
  return {{wire::Address::from_ipv4(reinterpret_cast<const std::uint8_t*>(&v4.sin_addr)), ntohs(v4.sin_port)}};
}

// One listing of the host's QPs. The QPs of a process share one Owner, read from /proc once.
class QpListing {
 public:
  std::vector<OwnedQp> list(const std::vector<std::string>& devices) && {
    for (const auto& [name, index] : netlink_.device_indexes()) {
      if (!devices.empty() && std::ranges::find(devices, name) == devices.end()) continue;
      try {
        add_device(name, index);
      } catch (const NetlinkError& error) {
        if (error.code() != EINVAL && error.code() != ENODEV) throw;  // Those mean that the device has just gone.
      }
    }
    return std::move(qps_);
  }

 private:
  void add_device(const std::string& name, std::uint32_t index) {
    std::map<std::uint64_t, std::size_t> position_of;
    for_each_entry(RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, index, [&](const Attributes& entry) {
      const auto number = entry.number(RDMA_NLDEV_ATTR_RES_LQPN);
      if (!number) return;
      position_of[*number] = qps_.size();
      OwnedQp qp{.device = name,
                 .port = static_cast<int>(entry.number(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(0)),
                 .qp = static_cast<std::uint32_t>(*number),
                 .type = qp_type_name(entry.number(RDMA_NLDEV_ATTR_RES_TYPE)),
                 .owner = owner_of(entry)};
      if (const auto remote = entry.number(RDMA_NLDEV_ATTR_RES_RQPN); remote > 0U) qp.remote_qp = *remote;
      if (entry.number(RDMA_NLDEV_ATTR_RES_STATE) == kErrorState) qp.failed_since = system_now();
      qps_.push_back(std::move(qp));
    });
    for_each_entry(RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID, index, [&](const Attributes& entry) {
      const auto number = entry.number(RDMA_NLDEV_ATTR_RES_LQPN);
      if (!number || !position_of.contains(*number)) return;
      OwnedQp& qp = qps_[position_of[*number]];
      qp.local = socket_address(entry.bytes(RDMA_NLDEV_ATTR_RES_SRC_ADDR));
      qp.remote = socket_address(entry.bytes(RDMA_NLDEV_ATTR_RES_DST_ADDR));
      // A kernel QP may be listed under rdma_cm, which made it; the connection names the module that asked for it.
      if (!entry.text(RDMA_NLDEV_ATTR_RES_KERN_NAME).empty()) qp.owner = owner_of(entry);
    });
  }

  void for_each_entry(int command, int table, std::uint32_t device_index, const RdmaNetlink::Reply& take) {
    try {
      netlink_.dump(command, {{RDMA_NLDEV_ATTR_DEV_INDEX, device_index}}, [&](const Attributes& reply) {
        for (const Attributes& entry : reply.entries(table)) take(entry);
      });
    } catch (const NetlinkError& error) {
      if (error.code() != EOPNOTSUPP) throw;
    }
  }

  std::shared_ptr<const Owner> owner_of(const Attributes& entry) {
    const auto thread = static_cast<std::uint32_t>(entry.number(RDMA_NLDEV_ATTR_RES_PID).value_or(0));
    const std::string module = printable(entry.text(RDMA_NLDEV_ATTR_RES_KERN_NAME));
    std::shared_ptr<const Owner>& owner = owners_[{thread, module}];
    if (owner) return owner;
    owner = std::make_shared<const Owner>(thread != 0 ? owner_of_thread(thread, pods_) : Owner{.module = module});
    return owner;
  }

  RdmaNetlink netlink_;
  PodNames pods_;
  std::map<std::pair<std::uint32_t, std::string>, std::shared_ptr<const Owner>> owners_;
  std::vector<OwnedQp> qps_;
};

}  // namespace

std::vector<OwnedQp> list_qps(const std::vector<std::string>& devices) { return QpListing().list(devices); }

}  // namespace rocesniff::host
