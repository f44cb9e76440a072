#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rocesniff/capture/verbs/devices.h"
#include "rocesniff/capture/verbs/handles.h"
#include "rocesniff/capture/verbs/port_clock.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::capture::verbs {

class DeviceList {
 public:
  DeviceList();

  const std::vector<ibv_device*>& devices() const { return devices_; }
  int error() const { return error_; }

 private:
  Handle<ibv_device*> list_;
  std::vector<ibv_device*> devices_;
  int error_ = 0;
};

// What is known of a port without opening its device.
RdmaPort port_from_sysfs(const ibv_device& device, int port);

// An open device, and what can be asked of it. Used by the supervising thread.
class Card {
 public:
  // Throws FailedCall.
  explicit Card(ibv_device& device);

  ibv_context* context() const { return context_.get(); }
  const ibv_device_attr& limits() const { return attributes_.orig_attr; }
  bool has_flow_steering() const { return (limits().device_cap_flags & IBV_DEVICE_MANAGED_FLOW_STEERING) != 0; }

  // Everything but the obstacle and the caveats. Throws FailedCall.
  RdmaPort describe(int port) const;
  // Both are absent if the port cannot be queried.
  std::optional<bool> link_up(int port) const;
  std::optional<wire::LocalIdentity> identity(const RdmaPort& port) const;
  // Absent if the card has no clock whose rate is known.
  std::optional<ClockReading> read_clock();
  // The same without the scale. It only reads a mapped register, so the capture thread may call it too.
  ClockReading read_counter() const;

 private:
  std::vector<ibv_gid> gids(int port, int table_length) const;
  void refresh_clock_scale();

  Handle<ibv_context> context_;
  ibv_device_attr_ex attributes_{};
  bool mlx5_;
  CounterScale scale_;
};

}  // namespace rocesniff::capture::verbs
