#include "rocesniff/host/netlink.h"

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace rocesniff::host {
namespace {

constexpr std::size_t kLargestReply = 32768;
constexpr timeval kReplyTimeout = {.tv_sec = 5, .tv_usec = 0};

std::span<const std::uint8_t> payload_of(const nlattr* attribute) {
  return {static_cast<const std::uint8_t*>(mnl_attr_get_payload(attribute)), mnl_attr_get_payload_len(attribute)};
}

std::span<const std::uint8_t> payload_of(const nlmsghdr* message) {
  return {static_cast<const std::uint8_t*>(mnl_nlmsg_get_payload(message)), mnl_nlmsg_get_payload_len(message)};
}

// A dump that fails part of the way says so in its NLMSG_DONE, which mnl_cb_run would take for success.
void check_closing_status(const nlmsghdr* message) {
  const auto payload = payload_of(message);
  int status = 0;
  if (payload.size() >= sizeof status) std::memcpy(&status, payload.data(), sizeof status);
  if (status < 0) throw NetlinkError(-status);
}

}  // namespace

Attributes::Attributes(std::span<const std::uint8_t> payload) {
  const auto keep = [](const nlattr* attribute, void* list) {
    static_cast<std::vector<const nlattr*>*>(list)->push_back(attribute);
    return MNL_CB_OK;
  };
  if (!payload.empty()) mnl_attr_parse_payload(payload.data(), payload.size(), keep, &attributes_);
}

std::span<const std::uint8_t> Attributes::bytes(int type) const {
  for (const nlattr* attribute : attributes_) {
    if (mnl_attr_get_type(attribute) == type) return payload_of(attribute);
  }
  return {};
}

std::optional<std::uint64_t> Attributes::number(int type) const {
  const auto value = bytes(type);
  const auto load = [&value](auto integer) {
    std::memcpy(&integer, value.data(), sizeof integer);
    return integer;
  };
  switch (value.size()) {
    case 1: return value[0];
    case 4: return load(std::uint32_t{});
    case 8: return load(std::uint64_t{});
    default: return std::nullopt;
  }
}

std::string_view Attributes::text(int type) const {
  const auto value = bytes(type);
  const std::string_view whole(reinterpret_cast<const char*>(value.data()), value.size());
  return whole.substr(0, whole.find('\0'));
}

std::vector<Attributes> Attributes::entries(int table_type) const {
  const Attributes table(bytes(table_type));
  std::vector<Attributes> found;
  found.reserve(table.attributes_.size());
  for (const nlattr* entry : table.attributes_) found.emplace_back(payload_of(entry));
  return found;
}

void RdmaNetlink::Close::operator()(mnl_socket* socket) const noexcept { mnl_socket_close(socket); }

RdmaNetlink::RdmaNetlink() : socket_(mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC)) {
  if (!socket_ || mnl_socket_bind(socket_.get(), 0, MNL_SOCKET_AUTOPID) != 0) throw NetlinkError(errno);
  setsockopt(mnl_socket_get_fd(socket_.get()), SOL_SOCKET, SO_RCVTIMEO, &kReplyTimeout, sizeof kReplyTimeout);
}

void RdmaNetlink::dump(int command, std::initializer_list<Argument> arguments, const Reply& reply) {
  exchange(command, NLM_F_DUMP, arguments, reply);
}

void RdmaNetlink::call(int command, std::initializer_list<Argument> arguments, const Reply& reply) {
  exchange(command, NLM_F_ACK, arguments, reply);
}

std::map<std::string, std::uint32_t> RdmaNetlink::device_indexes() {
  std::map<std::string, std::uint32_t> indexes;
  dump(RDMA_NLDEV_CMD_GET, {}, [&indexes](const Attributes& device) {
    if (const auto index = device.number(RDMA_NLDEV_ATTR_DEV_INDEX)) {
      indexes.emplace(device.text(RDMA_NLDEV_ATTR_DEV_NAME), *index);
    }
  });
  return indexes;
}

void RdmaNetlink::exchange(int command, int flags, std::initializer_list<Argument> arguments, const Reply& reply) {
  std::vector<std::uint8_t> buffer(kLargestReply);
  nlmsghdr* request = mnl_nlmsg_put_header(buffer.data());
  request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
  request->nlmsg_flags = NLM_F_REQUEST | flags;
  request->nlmsg_seq = ++sequence_;
  for (const Argument& argument : arguments) mnl_attr_put_u32(request, argument.type, argument.value);
  if (mnl_socket_sendto(socket_.get(), request, request->nlmsg_len) < 0) throw NetlinkError(errno);

  while (true) {
    int length = static_cast<int>(mnl_socket_recvfrom(socket_.get(), buffer.data(), buffer.size()));
    if (length < 0 && errno == EINTR) continue;
    if (length <= 0) throw NetlinkError(length == 0 ? EPIPE : errno);
    for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer.data()); mnl_nlmsg_ok(message, length);
         message = mnl_nlmsg_next(message, &length)) {
      if (message->nlmsg_seq != sequence_) continue;
      if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR) {
        check_closing_status(message);
        return;
      }
      reply(Attributes(payload_of(message)));
    }
  }
}

}  // namespace rocesniff::host
