#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::host {

// Who made a QP. What is unknown or hidden is empty or 0. The text has been through printable().
struct Owner {
  std::uint32_t pid = 0;
  std::string command;
  std::string slurm_job;
  std::string pod;     // The Kubernetes pod's UID.
  std::string module;  // For a QP of the kernel's own, such as nvme_rdma.
  std::string pod_namespace;
  std::string pod_name;
  std::string cgroup;  // Only for a process outside any job or pod.

  // "ml/trainer-0", or else the UID. Empty outside a pod.
  std::string pod_label() const;
  // "python3[4242] job 77", "python3[4242] pod ml/trainer-0", "[nvme_rdma]", "pid 4242" or "unknown".
  std::string to_string() const;
  friend bool operator==(const Owner&, const Owner&) = default;
};

struct SocketAddress {
  wire::Address address;
  std::uint16_t port = 0;
};

struct OwnedQp {
  std::string device;
  int port = 0;  // 0 until the QP is given one.
  std::uint32_t qp = 0;
  std::optional<std::uint32_t> remote_qp;  // Connected QPs only.
  std::string_view type;                   // "RC", "UD", ...
  std::optional<SocketAddress> local;      // Users of the RDMA CM only.
  std::optional<SocketAddress> remote;
  std::shared_ptr<const Owner> owner;  // Never null.
  Nanos first_seen = 0;                // System time.
  Nanos last_seen = 0;
  Nanos failed_since = 0;  // When it was first seen in the error state; 0 if it was not in it at the last listing.
  bool alive = true;
};

// The QPs of this host at one moment, and those that have gone. Immutable, so any thread may read it.
class OwnerTable {
 public:
  static constexpr std::size_t kMostAlive = 262'144;
  static constexpr std::size_t kMostRemembered = 65'536;

  OwnerTable() = default;
  // What `before` becomes once a listing at `now` has found just these QPs.
  OwnerTable(const OwnerTable& before, std::vector<OwnedQp> alive, Nanos now);

  // The latest holder of this local QP number, or null. Cards reuse numbers, so give the peer's if it is known: a QP
  // that was connected to another is then passed over.
  const OwnedQp* find(std::string_view device, int port, std::uint32_t qp,
                      std::optional<std::uint32_t> remote_qp = std::nullopt) const;
  // By device and number, the latest first.
  std::span<const OwnedQp> all() const { return qps_; }
  // Living QPs beyond kMostAlive.
  std::size_t left_out() const { return left_out_; }

 private:
  std::vector<OwnedQp> qps_;
  std::size_t left_out_ = 0;
};

// Asks the kernel, now. With no names, every device. It queries each QP, so it can take seconds. Throws Error.
std::vector<OwnedQp> list_qps(const std::vector<std::string>& devices = {});

// Keeps an OwnerTable up to date on a thread of its own, which is busy for 2% of the time at most. Any thread may call
// any method; each takes a lock for a moment, and none waits for the kernel.
class QpOwners {
 public:
  QpOwners();
  QpOwners(const QpOwners&) = delete;
  QpOwners& operator=(const QpOwners&) = delete;
  ~QpOwners();

  // Adds an RDMA device to those that are asked about. It need not be present.
  void add_device(const std::string& device);
  // Lists again as soon as the cost allows: a new or failed QP, and its process, may not last.
  void list_soon();
  // Never null.
  std::shared_ptr<const OwnerTable> table() const;

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace rocesniff::host
