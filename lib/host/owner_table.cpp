#include <algorithm>
#include <functional>
#include <tuple>

#include "rocesniff/host/qp_owners.h"

namespace rocesniff::host {
namespace {

using QpKey = std::tuple<std::string_view, std::uint32_t>;

QpKey key_of(const OwnedQp& qp) { return {qp.device, qp.qp}; }

bool in_table_order(const OwnedQp& a, const OwnedQp& b) {
  return std::tie(a.device, a.qp, b.alive, b.last_seen) < std::tie(b.device, b.qp, a.alive, a.last_seen);
}

// The entries of a sorted table that have this number.
template <typename Table>
auto holders_of(Table& qps, const QpKey& key) {
  const auto first = std::partition_point(qps.begin(), qps.end(), [&key](auto& qp) { return key_of(qp) < key; });
  return std::span(first, std::find_if(first, qps.end(), [&key](auto& qp) { return key_of(qp) != key; }));
}

bool is_nameless(const Owner& owner) { return owner.command.empty() && owner.module.empty(); }

// QP 0 and QP 1 exist on each port; other numbers are the device's.
bool on_port(const OwnedQp& qp, int port) { return qp.port == port || qp.port == 0; }

// A QP gains its port and peer as it connects. A dying one loses them again, and its process's name.
bool is_same_qp(const OwnedQp& before, const OwnedQp& now) {
  return before.alive && (now.port == 0 || on_port(before, now.port)) &&
         (!before.remote_qp || !now.remote_qp || before.remote_qp == now.remote_qp) &&
         (is_nameless(*now.owner) ||
          (before.owner->pid == now.owner->pid && before.owner->module == now.owner->module));
}

void inherit(const OwnedQp& before, OwnedQp& now) {
  now.first_seen = before.first_seen;
  if (before.failed_since != 0 && now.failed_since != 0) now.failed_since = before.failed_since;
  if (now.port == 0) now.port = before.port;
  if (!now.remote_qp) now.remote_qp = before.remote_qp;
  if (!now.local) now.local = before.local;
  if (!now.remote) now.remote = before.remote;
  if (is_nameless(*now.owner)) now.owner = before.owner;
}

}  // namespace

OwnerTable::OwnerTable(const OwnerTable& before, std::vector<OwnedQp> alive, Nanos now) : qps_(std::move(alive)) {
  if (qps_.size() > kMostAlive) {
    left_out_ = qps_.size() - kMostAlive;
    qps_.resize(kMostAlive);
  }
  for (OwnedQp& qp : qps_) qp.first_seen = qp.last_seen = now;
  std::ranges::sort(qps_, in_table_order);

  std::vector<OwnedQp> gone;
  for (const OwnedQp& old : before.qps_) {
    const auto holders = holders_of(qps_, key_of(old));
    const auto same = std::find_if(holders.begin(), holders.end(), [&old](auto& qp) { return is_same_qp(old, qp); });
    if (same != holders.end()) {
      inherit(old, *same);
    } else {
      gone.push_back(old);
      gone.back().alive = false;
    }
  }
  if (gone.size() > kMostRemembered) {
    std::ranges::nth_element(gone, gone.begin() + kMostRemembered, std::greater<>(), &OwnedQp::last_seen);
    gone.resize(kMostRemembered);
  }
  qps_.insert(qps_.end(), std::make_move_iterator(gone.begin()), std::make_move_iterator(gone.end()));
  std::ranges::sort(qps_, in_table_order);
}

const OwnedQp* OwnerTable::find(std::string_view device, int port, std::uint32_t qp,
                                std::optional<std::uint32_t> remote_qp) const {
  const OwnedQp* without_peer = nullptr;
  for (const OwnedQp& holder : holders_of(qps_, {device, qp})) {
    if (!on_port(holder, port)) continue;
    if (!remote_qp || holder.remote_qp == remote_qp) return &holder;
    if (!holder.remote_qp && without_peer == nullptr) without_peer = &holder;
  }
  return without_peer;
}

}  // namespace rocesniff::host
