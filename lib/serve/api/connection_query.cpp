#include "rocesniff/serve/api/connection_query.h"

#include <fmt/format.h>

#include <algorithm>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/serve/api/views.h"
#include "rocesniff/serve/workload.h"

namespace rocesniff::serve {
namespace {

using analysis::Connection;
using analysis::Traffic;
using pipeline::Sides;

struct PortConnection {
  const pipeline::Status& status;
  const pipeline::PortStatus& port;
  const Connection& connection;

  const host::Owner* owner() const {
    const host::OwnedQp* qp = pipeline::find_owner(*status.owners, port, connection);
    return qp == nullptr ? nullptr : qp->owner.get();
  }
};

constexpr const char* kUnknownOwner = "unknown";

bool has_source_port(const Traffic& way) { return way.packets > 0 && way.encap == wire::Encap::kRoceV2; }

std::string process_name(const PortConnection& seen) {
  const host::Owner* owner = seen.owner();
  return owner == nullptr ? kUnknownOwner : owner->to_string();
}

std::string job_name(const PortConnection& seen) {
  const host::Owner* owner = seen.owner();
  return owner == nullptr ? kUnknownOwner : workload_of(*owner);
}

std::string peer_name(const PortConnection& seen) { return Sides(seen.connection).far->address.to_string(); }
std::string own_port_name(const PortConnection& seen) { return port_name(seen.port.device, seen.port.port); }

std::string path_name(const PortConnection& seen) {
  const std::optional<std::uint16_t> path = path_of(seen.connection);
  return path ? fmt::format("{} path:{}", peer_name(seen), *path) : peer_name(seen);
}

// Texts that sort as the values do.
std::string address_order(const analysis::Endpoint& end) {
  return {end.address.bytes.begin(), end.address.bytes.end()};
}
std::string local_order(const PortConnection& seen) { return address_order(*Sides(seen.connection).near); }
std::string peer_order(const PortConnection& seen) { return address_order(*Sides(seen.connection).far); }
std::string path_order(const PortConnection& seen) {
  return peer_order(seen) + fmt::format("{:05}", path_of(seen.connection).value_or(0));
}
std::string port_order(const PortConnection& seen) {
  return fmt::format("{:05}", &seen.port - seen.status.ports.data());
}
std::string process_order(const PortConnection& seen) {
  return (seen.owner() == nullptr ? "1" : "0") + process_name(seen);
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

// With neither function, rows stay in the order of port and id. Groups go by their own order in place of `text`.
struct ConnectionQuery::Order {
  std::string_view name;
  double (*figure)(const Figures&) = nullptr;
  std::string (*text)(const PortConnection&) = nullptr;
};

struct ConnectionQuery::Grouping {
  std::string_view name;
  std::string (*group)(const PortConnection&);
  std::string (*order)(const PortConnection&);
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
    {"local", nullptr, local_order},
    {"peer", nullptr, peer_order},
    {"path", nullptr, path_order},
    {"process", nullptr, process_order},
    {"id"},
};

constexpr ConnectionQuery::Grouping kGroupings[] = {{"job", job_name, job_name},
                                                    {"peer", peer_name, peer_order},
                                                    {"path", path_name, path_order},
                                                    {"port", own_port_name, port_order},
                                                    {"process", process_name, process_order}};

}  // namespace

std::optional<std::uint16_t> path_of(const Connection& connection) {
  const bool a_is_near = Sides(connection).near == &connection.a;
  const Traffic& out = a_is_near ? connection.a_to_b : connection.b_to_a;
  const Traffic& in = a_is_near ? connection.b_to_a : connection.a_to_b;
  if (has_source_port(out)) return out.udp_source_port;
  return has_source_port(in) ? std::optional(in.udp_source_port) : std::nullopt;
}

ConnectionQuery::ConnectionQuery(const pipeline::Status& status, const Arguments& arguments)
    : status_(status),
      filter_(arguments.text("filter")),
      order_(choose(kOrders, arguments.text("sort", "trouble"), "sort")),
      reverse_(arguments.flag("reverse")),
      limit_(arguments.number("limit", 100, kMostRows)) {
  arguments.allow_only({"filter", "sort", "reverse", "group", "member", "key", "ends", "after", "limit", "brief"});
  for (const pipeline::PortStatus& port : status.ports) ports_.push_back({port_name(port.device, port.port)});
  if (arguments.has("group") || arguments.has("member"))
    grouping_ = choose(kGroupings, arguments.text("group"), "group");
  if (arguments.has("member")) member_ = arguments.text("member");
  if (arguments.has("key")) only_ = parse_key(arguments.text("key"));
  if (arguments.has("after")) after_ = parse_key(arguments.text("after"));
  if (arguments.has("ends")) ends_ = Ends::parse(arguments.text("ends"));
}

ConnectionQuery::Place ConnectionQuery::parse_key(const std::string& key) const {
  const std::size_t slash = key.rfind('/');
  const auto port = std::find_if(ports_.begin(), ports_.end(),
                                 [&](const PortRows& each) { return each.name == key.substr(0, slash); });
  const auto id = to_unsigned(key.substr(slash + 1));
  if (port == ports_.end() || !id) {
    throw UsageError(fmt::format("'{}' is not the key of a connection of this daemon, such as mlx5_0:1/42.", key));
  }
  return {port - ports_.begin(), *id};
}

bool ConnectionQuery::wanted(std::size_t port_index, const Connection& connection) const {
  const std::pair place(port_index, connection.id);
  const PortConnection seen{status_, status_.ports[port_index], connection};
  if ((only_ && place != *only_) || (after_ && place <= *after_)) return false;
  if (ends_ && (ends_->port != ports_[port_index].name || !ends_->matches(connection))) return false;
  if (member_ && grouping_->group(seen) != *member_) return false;
  if (filter_.empty()) return true;
  std::array<std::uint16_t, 2> source_ports{};
  std::size_t known = 0;
  for (const Traffic* way : {&connection.a_to_b, &connection.b_to_a}) {
    if (has_source_port(*way)) source_ports.at(known++) = way->udp_source_port;
  }
  return filter_.matches(std::array{connection.a, connection.b}, seen.owner(),
                         {ports_[port_index].name, connection.transport, name(connection.state),
                          name(health_of(connection, seen.port)), connection.service ? connection.service->name : ""},
                         std::span(source_ports).first(known));
}

void ConnectionQuery::offer(std::size_t port_index, const Connection& connection) {
  if (port_index >= ports_.size()) return;  // The port appeared during the walk.
  PortRows& port = ports_[port_index];
  ++offered_;
  port.shares.count(connection);
  if (!wanted(port_index, connection)) return;
  ++matched_;
  const PortConnection seen{status_, status_.ports[port_index], connection};
  if (grouped()) {
    auto& [sort_text, figures] = port.groups[grouping_->group(seen)];
    if (figures.connections == 0) sort_text = grouping_->order(seen);
    figures += Figures::of(connection, seen.port);
    return;
  }
  candidate_.figures = Figures::of(connection, seen.port);
  candidate_.place = {port_index, connection.id};
  if (order_->text != nullptr) candidate_.sort_text = order_->text(seen);
  keep_if_among_first(port.rows, connection);
}

void ConnectionQuery::keep_if_among_first(std::vector<Row>& heap, const Connection& connection) {
  const auto in_order = [this](const Row& a, const Row& b) { return before(a, b); };
  if (heap.size() == limit_) {
    if (heap.empty() || !before(candidate_, heap.front())) return;
    std::pop_heap(heap.begin(), heap.end(), in_order);
    heap.pop_back();
  }
  heap.emplace_back(candidate_).connection = connection;
  std::push_heap(heap.begin(), heap.end(), in_order);
}

std::vector<ConnectionQuery::Row> ConnectionQuery::first_groups() {
  std::map<std::string, std::pair<std::string, Figures>> groups;
  for (std::size_t index = 0; index < ports_.size(); ++index) {
    for (auto& [group, entry] : ports_[index].groups) {
      ports_[index].shares.scale(entry.second, status_.ports[index]);
      auto& [sort_text, figures] = groups[group];
      sort_text = entry.first;
      figures += entry.second;
    }
  }
  matched_ = groups.size();
  std::vector<Row> rows;
  for (const auto& [group, entry] : groups) {
    candidate_.group = group;
    std::tie(candidate_.sort_text, candidate_.figures) = entry;
    ++candidate_.place.second;
    keep_if_among_first(rows, {});
  }
  return rows;
}

std::vector<ConnectionQuery::Row> ConnectionQuery::first_connections() {
  std::vector<Row> rows;
  for (std::size_t index = 0; index < ports_.size(); ++index) {
    for (Row& row : ports_[index].rows) {
      ports_[index].shares.scale(row.figures, status_.ports[index]);
      ports_[index].shares.scale(row.connection, status_.ports[index]);
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

std::vector<ConnectionQuery::Row> ConnectionQuery::finish() {
  std::vector<Row> rows = grouped() ? first_groups() : first_connections();
  std::sort(rows.begin(), rows.end(), [this](const Row& a, const Row& b) { return before(a, b); });
  rows.resize(std::min(rows.size(), limit_));
  return rows;
}

// The highest figure and then the heaviest; or the lowest text. Then by port and id.
bool ConnectionQuery::before(const Row& a, const Row& b) const {
  const auto rank = [this](const Row& row) {
    const bool by_figure = order_->figure != nullptr;
    return std::tuple(by_figure ? -order_->figure(row.figures) : 0, by_figure ? -row.figures.bytes_per_second : 0,
                      std::string_view(row.sort_text), row.place);
  };
  return reverse_ ? rank(b) < rank(a) : rank(a) < rank(b);
}

}  // namespace rocesniff::serve
