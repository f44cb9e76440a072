#include "rocesniff/serve/api/connection_query.h"

#include <fmt/format.h>

#include <algorithm>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/serve/api/views.h"

namespace rocesniff::serve {
namespace {

using analysis::Connection;
using analysis::Traffic;
using pipeline::Sides;

// A connection where it was seen.
struct Sighting {
  const pipeline::Status& status;
  const pipeline::PortStatus& port;
  const Connection& connection;

  const host::Owner* owner() const {
    const host::OwnedQp* qp = pipeline::find_owner(*status.owners, port, connection);
    return qp == nullptr ? nullptr : qp->owner.get();
  }
};

constexpr const char* kUnknownOwner = "unknown";

std::string process_of(const Sighting& seen) {
  const host::Owner* owner = seen.owner();
  return owner == nullptr ? kUnknownOwner : owner->to_string();
}

// A process outside any job or pod is a job of its own.
std::string job_of(const Sighting& seen) {
  const host::Owner* owner = seen.owner();
  if (owner == nullptr) return kUnknownOwner;
  if (!owner->slurm_job.empty()) return "job " + owner->slurm_job;
  return owner->pod.empty() ? owner->to_string() : "pod " + owner->pod;
}

std::string peer_of(const Sighting& seen) { return Sides(seen.connection).far->address.to_string(); }
std::string port_of(const Sighting& seen) { return port_name(seen.port.device, seen.port.port); }

std::string in_address_order(const analysis::Endpoint& end) {
  return {end.address.bytes.begin(), end.address.bytes.end()};
}

template <auto Field>
double figure_of(const Figures& figures) {
  return static_cast<double>(figures.*Field);
}

template <typename Entry, std::size_t N>
const Entry* choose(const Entry (&table)[N], const std::string& name, std::string_view verb) {
  std::vector<std::string_view> names;
  for (const Entry& entry : table) {
    if (entry.name == name) return &entry;
    names.push_back(entry.name);
  }
  throw UsageError(fmt::format("cannot {} by '{}'. Try {}.", verb, name, fmt::join(names, ", ")));
}

}  // namespace

// With neither function, rows stay in the order of port and id. Groups have no `text`, and stay in order of name.
struct ConnectionQuery::Order {
  std::string_view name;
  double (*figure)(const Figures&) = nullptr;
  std::string (*text)(const Sighting&) = nullptr;
};

struct ConnectionQuery::Grouping {
  std::string_view name;
  std::string (*group)(const Sighting&);
};

namespace {

constexpr ConnectionQuery::Order kOrders[] = {
    {"trouble", figure_of<&Figures::trouble>},
    {"rate", figure_of<&Figures::bytes_per_second>},
    {"bytes", figure_of<&Figures::bytes>},
    {"ce", figure_of<&Figures::ce>},
    {"cnp", figure_of<&Figures::cnp>},
    {"resent", figure_of<&Figures::resent>},
    {"naks", figure_of<&Figures::naks>},
    {"latency", [](const Figures& figures) { return static_cast<double>(figures.latency.mean()); }},
    {"connections", figure_of<&Figures::connections>},
    {"local", nullptr, [](const Sighting& seen) { return in_address_order(*Sides(seen.connection).near); }},
    {"peer", nullptr, [](const Sighting& seen) { return in_address_order(*Sides(seen.connection).far); }},
    {"process", nullptr, [](const Sighting& seen) { return (seen.owner() == nullptr ? "1" : "0") + process_of(seen); }},
    {"id"},
};

constexpr ConnectionQuery::Grouping kGroupings[] = {
    {"job", job_of}, {"peer", peer_of}, {"port", port_of}, {"process", process_of}};

}  // namespace

void Figures::add(const Connection& connection, const pipeline::PortStatus& port) {
  ++connections;
  for (const Traffic* way : {&connection.a_to_b, &connection.b_to_a}) {
    bytes_per_second += way->bytes_per_second;
    bytes += way->bytes;
    packets += way->packets;
    ce += way->ce;
    cnp += way->cnp;
    resent += way->resent;
    naks += way->seq_naks + way->rnr_naks + way->fatal_naks;
    latency.samples += way->ack_latency.samples;
    latency.sum += way->ack_latency.sum;
  }
  trouble += connection.trouble();
  partial |= port.partial;
}

ConnectionQuery::ConnectionQuery(const pipeline::Status& status, const Arguments& arguments)
    : status_(status),
      filter_(arguments.text("filter")),
      order_(choose(kOrders, arguments.text("sort", "trouble"), "sort")),
      reverse_(arguments.flag("reverse")),
      limit_(arguments.number("limit", 100, kMostRows)) {
  arguments.allow_only({"filter", "sort", "reverse", "group", "member", "key", "after", "limit", "brief"});
  for (const pipeline::PortStatus& port : status.ports) port_names_.push_back(port_name(port.device, port.port));
  if (arguments.has("group") || arguments.has("member"))
    grouping_ = choose(kGroupings, arguments.text("group"), "group");
  if (arguments.has("member")) member_ = arguments.text("member");
  if (arguments.has("key")) only_ = parse_key(arguments.text("key"));
  if (arguments.has("after")) after_ = parse_key(arguments.text("after"));
}

ConnectionQuery::Place ConnectionQuery::parse_key(const std::string& key) const {
  const std::size_t slash = key.rfind('/');
  const auto port = std::find(port_names_.begin(), port_names_.end(), key.substr(0, slash));
  const auto id = to_unsigned(key.substr(slash + 1));
  if (port == port_names_.end() || !id) {
    throw UsageError(fmt::format("'{}' is not the key of a connection of this daemon, such as mlx5_0:1/42.", key));
  }
  return {port - port_names_.begin(), *id};
}

bool ConnectionQuery::wanted(std::size_t port_index, const Connection& connection) const {
  const std::pair place(port_index, connection.id);
  const Sighting seen{status_, status_.ports[port_index], connection};
  if ((only_ && place != *only_) || (after_ && place <= *after_)) return false;
  if (member_ && grouping_->group(seen) != *member_) return false;
  return filter_.empty() || filter_.matches(std::array{connection.a, connection.b}, seen.owner(),
                                            {port_names_[port_index], connection.transport, name(connection.state),
                                             connection.service ? connection.service->name : ""});
}

void ConnectionQuery::offer(std::size_t port_index, const Connection& connection) {
  if (port_index >= status_.ports.size()) return;  // The port appeared during the walk.
  ++offered_;
  if (!wanted(port_index, connection)) return;
  ++matched_;
  const Sighting seen{status_, status_.ports[port_index], connection};
  if (grouped()) {
    groups_[grouping_->group(seen)].add(connection, seen.port);
    return;
  }
  Figures figures;
  figures.add(connection, seen.port);
  Rank rank = rank_of(figures, {port_index, connection.id});
  if (order_->text != nullptr) rank.text = order_->text(seen);
  if (has_room_for(rank)) keep({.rank = std::move(rank), .figures = figures, .connection = connection});
}

std::vector<ConnectionQuery::Row> ConnectionQuery::finish() {
  std::uint64_t place = 0;
  for (const auto& [group, figures] : groups_) {
    const Rank rank = rank_of(figures, {0, place++});
    if (has_room_for(rank)) keep({.rank = rank, .figures = figures, .group = group});
  }
  std::sort(rows_.begin(), rows_.end(), [this](const Row& a, const Row& b) { return before(a.rank, b.rank); });
  return std::move(rows_);
}

bool ConnectionQuery::before(const Rank& a, const Rank& b) const {
  const auto in_order = [](const Rank& x, const Rank& y) {
    return std::tie(y.figure, x.text, y.rate, x.place) < std::tie(x.figure, y.text, x.rate, y.place);
  };
  return reverse_ ? in_order(b, a) : in_order(a, b);
}

ConnectionQuery::Rank ConnectionQuery::rank_of(const Figures& figures, Place place) const {
  if (order_->figure == nullptr) return {.place = place};
  return {.figure = order_->figure(figures), .rate = figures.bytes_per_second, .place = place};
}

bool ConnectionQuery::has_room_for(const Rank& rank) const {
  return rows_.size() < limit_ || (limit_ > 0 && before(rank, rows_.front().rank));
}

void ConnectionQuery::keep(Row row) {
  const auto in_order = [this](const Row& a, const Row& b) { return before(a.rank, b.rank); };
  rows_.push_back(std::move(row));
  std::push_heap(rows_.begin(), rows_.end(), in_order);
  if (rows_.size() <= limit_) return;
  std::pop_heap(rows_.begin(), rows_.end(), in_order);
  rows_.pop_back();
}

}  // namespace rocesniff::serve
