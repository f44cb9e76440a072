#include "rocesniff/host/drop_counter.h"

#include <rdma/rdma_netlink.h>

#include <cerrno>

#include "rocesniff/host/netlink.h"

namespace rocesniff::host {
namespace {

std::string why_no_counter(int error) {
  switch (error) {
    case EPERM:
    case EACCES: return "a drop counter of its own needs CAP_NET_ADMIN";
    case EOPNOTSUPP: return "this card has no counters for single QPs";
    case EINVAL: return "the kernel refused the QP a counter; `rdma statistic qp mode` must show auto off";
    default: return "cannot give the QP a counter of its own: " + errno_text(error);
  }
}

}  // namespace

QpDropCounter::QpDropCounter(const std::string& device, int port, std::uint32_t qp) : port_(port) {
  std::optional<std::uint64_t> id;
  try {
    RdmaNetlink netlink;
    const auto indexes = netlink.device_indexes();
    if (!indexes.contains(device)) throw NetlinkError(ENODEV);
    device_index_ = indexes.at(device);
    netlink.call(RDMA_NLDEV_CMD_STAT_SET,
                 {{RDMA_NLDEV_ATTR_DEV_INDEX, device_index_},
                  {RDMA_NLDEV_ATTR_PORT_INDEX, port_},
                  {RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_QP},
                  {RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_MANUAL},
                  {RDMA_NLDEV_ATTR_RES_LQPN, qp}},
                 [&id](const Attributes& reply) { id = reply.number(RDMA_NLDEV_ATTR_STAT_COUNTER_ID); });
  } catch (const NetlinkError& error) {
    throw Error(why_no_counter(error.code()));
  }
  if (!id) throw Error(why_no_counter(EPROTO));
  counter_id_ = static_cast<std::uint32_t>(*id);
}

std::optional<std::uint64_t> QpDropCounter::read() const {
  std::optional<std::uint64_t> dropped;
  const auto look_in = [this, &dropped](const Attributes& reply) {
    for (const Attributes& counter : reply.entries(RDMA_NLDEV_ATTR_STAT_COUNTER)) {
      if (counter.number(RDMA_NLDEV_ATTR_STAT_COUNTER_ID) != counter_id_) continue;
      for (const Attributes& value : counter.entries(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS)) {
        if (value.text(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME) != "out_of_buffer") continue;
        dropped = value.number(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE);
      }
    }
  };
  try {
    RdmaNetlink().dump(RDMA_NLDEV_CMD_STAT_GET,
                       {{RDMA_NLDEV_ATTR_DEV_INDEX, device_index_},
                        {RDMA_NLDEV_ATTR_PORT_INDEX, port_},
                        {RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_QP}},
                       look_in);
  } catch (const NetlinkError&) {
    return std::nullopt;
  }
  return dropped;
}

}  // namespace rocesniff::host
