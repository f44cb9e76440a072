#include "rocesniff/capture/verbs/advice.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/capture/privileges.h"
#include "rocesniff/capture/sysfs.h"
#include "rocesniff/capture/verbs/parts.h"

namespace rocesniff::capture::verbs {
namespace {

using OpenKind = OpenError::Kind;

constexpr std::string_view kRaiseMemlock =
    "Raise the limit: ulimit -l unlimited (in a unit, LimitMEMLOCK=infinity; in Docker, --ulimit memlock=-1)";

Part::Roce roce_of(const RdmaPort& port) {
  const Part* part = port.driver == Driver::kMlx4 ? find_part(kMellanoxOui, port.part_id) : nullptr;
  return part != nullptr && !port.infiniband ? part->roce : Part::Roce::kBoth;
}

std::string netdev_word(const RdmaPort& port) { return port.netdev.empty() ? "NETDEV" : shell_quoted(port.netdev); }

Advice virtual_function_advice(std::string cause) {
  return {"virtual_function", std::move(cause),
          "Sniff the physical function, on the host or the hypervisor; rocesniff doctor there lists it"};
}

Advice bond_advice(const RdmaPort& port) {
  if (port.bond_peers.empty()) {
    return {"bond", "this device serves a whole bond, and its sniffer may see only one member's traffic",
            "If rocesniff_capture_coverage_ratio stays below 1, mirror the bond's switch ports and capture there with "
            "--iface"};
  }
  std::string flags = "--dev " + shell_quoted(port.name.device);
  for (const std::string& peer : port.bond_peers) flags += " --dev " + shell_quoted(peer);
  return {"bond", "this port is one member of a bond, and its sniffer sees only that member's traffic",
          "Sniff every member: rocesniffd " + flags};
}

std::string memlock_limit_text() {
  const auto limit = locked_memory_limit();
  return limit ? fmt::format("the locked-memory limit is {}", format_size(*limit))
               : "the locked-memory limit or the free memory is too low";
}

Advice memlock_advice(MemoryNeed need) {
  return {"memlock_limit",
          fmt::format("cannot pin the receive queue: {}. It needs {} (ulimit -l {}), or at the very least {}",
                      memlock_limit_text(), format_size(need.wanted), need.wanted / kKiB + 1, format_size(need.least)),
          std::string(kRaiseMemlock)};
}

// The errno of a failed open misleads, so the device node is the better witness.
Advice device_node_advice(const RdmaPort& port, bool denied) {
  const std::string node = shell_quoted(port.node_path);
  if (!denied && !sysfs::exists(port.node_path)) {
    return {"no_device_node", fmt::format("the uverbs device {} is missing or out of reach", port.node_path),
            fmt::format("Run sudo modprobe ib_uverbs, and check its permissions. In a container, pass --device {}; in "
                        "a unit, drop PrivateDevices=",
                        node)};
  }
  return {"device_node_denied", fmt::format("no permission to open the uverbs device {}", port.node_path),
          fmt::format("Run sudo chmod 0666 {} (in a unit, DeviceAllow=char-infiniband_verbs rw)", node)};
}

Advice missing_provider_advice(const std::string& devices) {
  return {"missing_provider", fmt::format("the kernel has {}, but libibverbs has no provider for it", devices),
          "Install the providers: sudo apt install ibverbs-providers (or dnf install libibverbs), then sudo modprobe "
          "ib_uverbs"};
}

OpenError explain_unsupported(const RdmaPort& port, const std::string& failure) {
  const std::string subject = port.name.to_string();
  if (port.virtual_function) {
    return {
        OpenKind::kUnsupported, subject,
        virtual_function_advice(failure + ": this is a virtual function (VF), which its firmware does not let sniff")};
  }
  if (port.driver == Driver::kMlx4) return explain_no_steering(port);
  if (port.driver == Driver::kMlx5) {
    return {OpenKind::kUnsupported, subject,
            Advice{"no_sniffer_support",
                   fmt::format("{}: firmware {} offers this function no sniffer", failure, port.firmware),
                   "Use the physical function, not a virtual one, and update the firmware (mlxup or mstflint); or "
                   "mirror the switch port and capture with --iface"}};
  }
  return {OpenKind::kUnsupported, subject,
          Advice{"no_sniffer_support", failure + ": this driver has no sniffer rule for a raw packet QP",
                 "Mirror the switch port to an ordinary interface, and capture there with --iface"}};
}

}  // namespace

std::optional<OpenError> refusal_of(const RdmaPort& port) {
  const auto refuse = [&port](Advice advice) {
    return OpenError(OpenKind::kUnsupported, port.name.to_string(), std::move(advice));
  };
  if (port.driver == Driver::kSoftware) {
    return refuse({"soft_roce",
                   fmt::format("{} has no raw packet QP or sniffer rule, but its packets cross the kernel", port.part),
                   fmt::format("Capture on its interface: rocesniffd --iface {}", netdev_word(port))});
  }
  if (port.representor) return explain_representor(port.name);
  if (port.infiniband && port.driver != Driver::kMlx4) {
    return refuse({"infiniband_link",
                   "the link is InfiniBand, not Ethernet, and on this card only a firmware command can sniff that, not "
                   "verbs",
                   fmt::format("Pipe the vendor's ibdump in: ibdump -d {} -i {} -w - | rocesniffd -r -",
                               shell_quoted(port.name.device), port.name.port)});
  }
  if (roce_of(port) == Part::Roce::kNotSniffable) {
    return refuse({"card_too_old", fmt::format("a {} speaks RoCEv1 only, and cannot sniff Ethernet", port.part),
                   "Use a ConnectX-3 Pro or later, or mirror the switch port and capture with --iface"});
  }
  return std::nullopt;
}

OpenError explain_no_steering(const RdmaPort& port) {
  return {
      OpenKind::kUnsupported, port.name.to_string(),
      Advice{"mlx4_no_steering",
             fmt::format("mlx4 sniffs only with device-managed flow steering, which is off{}",
                         port.infiniband ? " (on InfiniBand it also needs firmware 2.33.5000 and no SR-IOV)" : ""),
             "Run echo 'options mlx4_core log_num_mgm_entry_size=-1' | sudo tee /etc/modprobe.d/mlx4-steering.conf, "
             "then reload mlx4_core or reboot"}};
}

OpenError explain_failure(const FailedCall& failure, const RdmaPort& port, MemoryNeed need) {
  const std::string what = fmt::format("{} failed ({})", failure.call, errno_text(failure.error));
  const auto because = [&](OpenKind kind, Advice advice) {
    advice.cause = what + ": " + advice.cause;
    return OpenError(kind, port.name.to_string(), std::move(advice));
  };
  const int error = failure.error;
  const bool denied = error == EPERM || error == EACCES;
  const bool privileged = failure.step == FailedCall::kCreateQp || failure.step == FailedCall::kCreateFlow;
  const bool pins = failure.step == FailedCall::kRegisterMr || failure.step == FailedCall::kCreateCq ||
                    failure.step == FailedCall::kCreateQp;

  if (error == ENODEV || error == EIO) {
    return because(OpenKind::kAbsent, {"device_gone", "the device is being reset or removed",
                                       "Wait for it to return; sudo dmesg says what happened"});
  }
  if (error == EMFILE || error == ENFILE) {
    return because(OpenKind::kFailed, {"descriptor_limit", "there are no file descriptors left",
                                       "Raise the limit: ulimit -n 4096 (in a unit, LimitNOFILE=4096)"});
  }
  if (failure.step == FailedCall::kOpen && (denied || access(port.node_path.c_str(), R_OK | W_OK) != 0)) {
    return because(denied ? OpenKind::kDenied : OpenKind::kFailed, device_node_advice(port, denied));
  }
  if (privileged && denied) return because(OpenKind::kDenied, explain_no_cap_net_raw());
  // A limit of 0 gives EPERM.
  if (pins && (error == ENOMEM || error == EPERM)) return because(OpenKind::kDenied, memlock_advice(need));
  if (privileged && (error == EOPNOTSUPP || error == ENXIO || error == ENOSYS)) return explain_unsupported(port, what);
  if (error == ENOMEM) {
    return because(OpenKind::kFailed, {"out_of_memory", "the host or the card is out of memory for verbs objects",
                                       "Free some; rdma resource show lists who holds the card's"});
  }
  if (failure.step == FailedCall::kCreateFlow && (error == EBUSY || error == EEXIST)) {
    return because(OpenKind::kFailed, {"sniffer_in_use", "another sniffer may hold this port",
                                       "Stop the other ibdump, tcpdump or rocesniffd; rdma resource show qp finds it"});
  }
  return because(OpenKind::kFailed,
                 {"verbs_call_failed", "the driver or the firmware refused it",
                  "Check sudo dmesg for their reason, and run rocesniff doctor " + shell_quoted(port.name.device)});
}

OpenError explain_representor(const PortName& name) {
  return {OpenKind::kUnsupported, name.to_string(),
          Advice{"representor", "this is a switchdev representor, where a sniffer would get the uplink's traffic again",
                 fmt::format("Sniff the uplink: --dev {}:1", shell_quoted(name.device))}};
}

OpenError explain_no_such_port(const PortName& name) {
  return {OpenKind::kUnsupported, name.to_string(),
          Advice{"no_such_port", fmt::format("the device has no port {}", name.port),
                 fmt::format("Ports count from 1, and most devices have only that one: try {}:1",
                             shell_quoted(name.device))}};
}

Advice explain_empty_list(int list_error) {
  const std::vector<std::string> known = sysfs::entries(sysfs::root() + "/class/infiniband");
  if (list_error != 0 && list_error != ENOSYS) {
    return {"device_list_failed", fmt::format("ibv_get_device_list failed ({})", errno_text(list_error)),
            "Check that /sys is readable and that netlink sockets are allowed"};
  }
  if (list_error == 0 && !known.empty()) return missing_provider_advice(fmt::to_string(fmt::join(known, ", ")));
  if (list_error == ENOSYS) {
    return {"no_kernel_rdma", "there is no RDMA device: the kernel has no RDMA support loaded",
            "Load the drivers: sudo modprobe -a ib_uverbs mlx5_ib. Without a card, capture with --iface or try simnic"};
  }
  return {"no_devices", "there is no RDMA device",
          "Look for a card (lspci -d 15b3:), load its driver (sudo modprobe mlx5_ib) and install its provider "
          "(ibverbs-providers)"};
}

OpenError explain_absence(const std::string& device, int list_error, const std::vector<std::string>& present) {
  if (list_error == 0 && sysfs::exists(fmt::format("{}/class/infiniband/{}", sysfs::root(), device))) {
    return {OpenKind::kAbsent, device, missing_provider_advice(device)};
  }
  if (present.empty()) return {OpenKind::kAbsent, device, explain_empty_list(list_error)};
  return {OpenKind::kAbsent, device,
          Advice{"no_such_device", fmt::format("no such RDMA device; this host has {}", fmt::join(present, ", ")),
                 "Check the name with rocesniff doctor; an ordinary interface is captured with --iface"}};
}

std::vector<Advice> caveats_of(const RdmaPort& port) {
  std::vector<Advice> caveats;
  if (port.virtual_function) {
    caveats.push_back(virtual_function_advice("this is a virtual function (VF), which may not be allowed to sniff"));
  }
  if (roce_of(port) == Part::Roce::kV1Only) {
    caveats.push_back({"roce_v1_only",
                       fmt::format("a {} speaks RoCEv1 only, so there are no IP headers, ECN marks or CNPs", port.part),
                       "RoCEv2 needs a ConnectX-3 Pro or later; to filter RoCEv1, use: ether proto 0x8915"});
  }
  if (port.bonded) caveats.push_back(bond_advice(port));
  if (!port.link_up) {
    caveats.push_back({"port_down", "the port is down, so nothing is captured until it comes up",
                       port.infiniband ? "Check the cable and the switch port: ibstat " + shell_quoted(port.name.device)
                                       : "Check the cable, and run sudo ip link set " + netdev_word(port) + " up"});
  }
  return caveats;
}

Advice explain_shallow_queue(std::uint32_t depth, std::uint32_t wanted_depth, MemoryNeed need) {
  return {"memlock_limit",
          fmt::format("the queue holds {} frames instead of {}, so bursts are dropped sooner: {}, and it needs {}",
                      with_commas(depth), with_commas(wanted_depth), memlock_limit_text(), format_size(need.wanted)),
          std::string(kRaiseMemlock)};
}

}  // namespace rocesniff::capture::verbs
