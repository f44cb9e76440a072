#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "card/host.h"

// The kernel's side of a device node: the commands that libibverbs sends by ioctl.
namespace rocesniff::simnic {

// One command at work, with the device locked.
class Command {
 public:
  Command(Context& target, ib_uverbs_ioctl_hdr& header)
      : context(target), device(target.device), attributes_(header.attrs, header.num_attrs) {}

  // Why a command that needs the card cannot succeed, or 0.
  int refusal(Call call) const { return context.well() ? device.injected_error(call) : EIO; }
  Driver driver() const { return device.profile().driver; }

  // Null if it was not given.
  ib_uverbs_attr* attribute(std::uint16_t id) const {
    const auto found = std::ranges::find(attributes_, id, &ib_uverbs_attr::attr_id);
    return found == attributes_.end() ? nullptr : &*found;
  }
  std::size_t size_of(std::uint16_t id) const { return attribute(id) == nullptr ? 0 : attribute(id)->len; }

  // The program's structures may be older and shorter than ours, or newer and longer.
  template <typename T>
  T input(std::uint16_t id) const {
    T value;
    std::memset(&value, 0, sizeof value);
    if (const ib_uverbs_attr* given = attribute(id)) {
      const bool in_place = given->len <= sizeof given->data;
      std::memcpy(&value, in_place ? &given->data : reinterpret_cast<const void*>(given->data),
                  std::min<std::size_t>(given->len, sizeof value));
    }
    return value;
  }
  void output(std::uint16_t id, const void* data, std::size_t size) const;
  template <typename T>
  void output(std::uint16_t id, const T& value) const {
    output(id, &value, sizeof value);
  }

  // The four parts of a command of the write ABI.
  template <typename T>
  T request() const {
    return input<T>(UVERBS_ATTR_CORE_IN);
  }
  template <typename T>
  T driver_request() const {
    return input<T>(UVERBS_ATTR_UHW_IN);
  }
  void reply(const auto& value) const { output(UVERBS_ATTR_CORE_OUT, value); }
  void driver_reply(const auto& value) const { output(UVERBS_ATTR_UHW_OUT, value); }

  Context& context;
  Device& device;

 private:
  std::span<ib_uverbs_attr> attributes_;
};

// Null if the context has no such object.
template <typename T>
T* find_object(std::list<T>& objects, std::uint32_t handle) {
  const auto found = std::ranges::find(objects, handle, &T::handle);
  return found == objects.end() ? nullptr : &*found;
}

template <typename T>
void erase_object(std::list<T>& objects, const T* object) {
  objects.remove_if([object](const T& each) { return &each == object; });
}

// Opens an event file whose reads and closing come to this context. Returns the errno.
int open_event_file(Context& context, EventFile& file, std::size_t record_size);

// Each returns the errno.
namespace uverbs {

int get_context(const Command& command);
int alloc_uar(const Command& command);
int firmware_command(const Command& command);
int query_device(const Command& command);
int query_port(const Command& command);
int query_gid_entry(const Command& command);
int query_gid_table(const Command& command);

int alloc_pd(const Command& command);
int dealloc_pd(const Command& command);
int reg_mr(const Command& command);
int dereg_mr(const Command& command);

int create_comp_channel(const Command& command);
int create_cq(const Command& command);
int modify_cq(const Command& command);
int destroy_cq(const Command& command);

int create_qp(const Command& command);
int create_qp_ex(const Command& command);
int modify_qp(const Command& command);
int query_qp(const Command& command);
int destroy_qp(const Command& command);
int create_flow(const Command& command);
int destroy_flow(const Command& command);

}  // namespace uverbs
}  // namespace rocesniff::simnic
