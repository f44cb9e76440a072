#include "rocesniff/report/json.h"

#include <nlohmann/json.hpp>

namespace rocesniff::report {
namespace {

using analysis::Traffic;
using nlohmann::json;

struct TrafficCounter {
  const char* key;
  std::uint64_t Traffic::*field;
};

// Given for each direction, and summed for the connection.
constexpr TrafficCounter kTrafficCounters[] = {
    {"packets", &Traffic::packets},
    {"bytes", &Traffic::bytes},
    {"payload_bytes", &Traffic::payload_bytes},
    {"messages", &Traffic::messages},
    {"resent", &Traffic::resent},
    {"seq_naks", &Traffic::seq_naks},
    {"rnr_naks", &Traffic::rnr_naks},
    {"fatal_naks", &Traffic::fatal_naks},
    {"timeouts", &Traffic::timeouts},
    {"cnp", &Traffic::cnp},
    {"ce", &Traffic::ce},
    {"icrc_bad", &Traffic::icrc_errors},
    {"reordered", &Traffic::reordered},
    {"uncaptured", &Traffic::uncaptured},
    {"duplicates", &Traffic::duplicates},
};

template <typename T>
json null_unless(bool known, const T& value) {
  return known ? json(value) : json();
}

json latency_json(const analysis::Latency& latency) {
  if (latency.samples == 0) return nullptr;
  return {{"samples", latency.samples},
          {"mean_seconds", to_seconds(latency.mean())},
          {"max_seconds", to_seconds(latency.max)}};
}

json traffic_json(const Traffic& traffic) {
  const bool seen = traffic.packets > 0;
  const std::uint16_t tci = traffic.vlan_tci.value_or(0);
  json out = json::object();
  for (const TrafficCounter& counter : kTrafficCounters) out[counter.key] = traffic.*counter.field;
  out["smallest_message_bytes"] = null_unless(traffic.messages > 0, traffic.smallest_message);
  out["largest_message_bytes"] = null_unless(traffic.messages > 0, traffic.largest_message);
  out["stalled_seconds"] = to_seconds(traffic.stalled);
  out["ack_latency"] = latency_json(traffic.ack_latency);
  out["ce_to_cnp"] = latency_json(traffic.ce_to_cnp);
  out["bytes_per_second"] = traffic.bytes_per_second;
  out["bytes_per_second_before_congestion"] =
      null_unless(traffic.rate_before_congestion > 0, traffic.rate_before_congestion);
  out["bytes_per_second_in_congestion"] = null_unless(traffic.rate_in_congestion > 0, traffic.rate_in_congestion);
  out["direction"] = wire::direction_name(traffic.direction);
  out["encap"] = null_unless(seen, wire::encap_name(traffic.encap));
  out["udp_source_port"] = null_unless(seen && traffic.encap == wire::Encap::kRoceV2, traffic.udp_source_port);
  out["dscp"] = null_unless(seen && traffic.encap != wire::Encap::kInfiniBand, traffic.traffic_class >> 2);
  out["vlan"] = null_unless(traffic.vlan_tci.has_value(), tci & 0xfff);
  out["vlan_priority"] = null_unless(traffic.vlan_tci.has_value(), tci >> 13);
  return out;
}

json storage_json(const std::optional<storage::ConnectionSummary>& storage) {
  if (!storage) return nullptr;
  json commands = json::object();
  for (std::size_t i = 0; i < storage::kKindCount; ++i) {
    commands[std::string(name(static_cast<storage::Kind>(i)))] = storage->commands[i];
  }
  const auto mean = [&](Nanos sum) { return to_seconds(Latency{storage->latency.samples, sum}.mean()); };
  const json parts = {
      {"network", mean(storage->network)}, {"transfer", mean(storage->transfer)}, {"target", mean(storage->target())}};
  return {{"protocol", storage->protocol},
          {"commands", std::move(commands)},
          {"errors", storage->errors},
          {"unanswered", storage->unanswered},
          {"out_of_credits", storage->out_of_credits},
          {"latency", latency_json(storage->latency)},
          {"mean_seconds", null_unless(storage->latency.samples > 0, parts)}};
}

json service_json(const std::optional<analysis::Service>& service) {
  if (!service) return nullptr;
  return {{"port", null_unless(service->port != 0, service->port)},
          {"name", null_unless(!service->name.empty(), service->name)}};
}

}  // namespace

json to_json(const analysis::Totals& totals) {
  json out = json::object();
  const std::pair<const char*, std::uint64_t> counts[] = {
      {"frames", totals.frames},
      {"packets", totals.packets},
      {"bytes", totals.bytes},
      {"non_rdma", totals.non_rdma},
      {"malformed", totals.malformed},
      {"icrc_good", totals.count(wire::Icrc::kGood)},
      {"icrc_bad", totals.count(wire::Icrc::kBad)},
      {"icrc_unchecked", totals.count(wire::Icrc::kUnchecked)},
      {"cnp", analysis::sum(totals.cnp)},
      {"ce", totals.count(wire::Ecn::kCe)},
      {"payload_bytes", totals.payload_bytes},
      {"messages", totals.messages},
      {"resent", totals.resent},
      {"seq_naks", totals.seq_naks},
      {"rnr_naks", totals.rnr_naks},
      {"fatal_naks", totals.fatal_naks},
      {"timeouts", totals.timeouts},
      {"duplicates", totals.duplicates},
      {"mads", std::accumulate(totals.mads.begin(), totals.mads.end(), totals.other_mads,
                               [](std::uint64_t sum, const analysis::MadCount& mad) { return sum + mad.count; })},
      {"evictions", totals.evictions},
      {"untracked_packets", totals.untracked_packets},
      {"findings_left_out", totals.findings_left_out},
      {"busiest_ms_bytes", totals.peak.bytes},
      {"busiest_ms_ce", totals.peak.ce},
      {"busiest_ms_cnp", totals.peak.cnp},
  };
  for (const auto& [key, count] : counts) out[key] = count;
  out["pause_frames_by_priority"] = totals.pause_frames;
  return out;
}

json not_judged_json(const analysis::Verdict& verdict) {
  json gaps = json::array();
  for (const analysis::Verdict::Gap& gap : verdict.not_judged()) {
    gaps.push_back({{"reason", name(gap.reason)}, {"packets", or_null(gap.packets)}});
  }
  return gaps;
}

void put_verdict(const analysis::Verdict& verdict, json& object) {
  object["verdict"] = name(verdict.result());
  object["not_judged"] = not_judged_json(verdict);
  object["not_judged_text"] = or_null(verdict.not_judged_text());
}

json outline_json(const analysis::Connection& connection) {
  json out = json::object();
  out["id"] = connection.id;
  out["a"] = to_json(connection.a);
  out["b"] = to_json(connection.b);
  out["transport"] = null_unless(!connection.transport.empty(), connection.transport);
  out["paired_by"] = name(connection.paired_by);
  out["vni"] = or_null(std::optional<std::uint64_t>(connection.vni));
  out["state"] = name(connection.state);
  out["not_judged"] =
      connection.not_judged ? json(name(static_cast<analysis::Verdict::Reason>(*connection.not_judged))) : json();
  out["service"] = service_json(connection.service);
  return out;
}

json to_json(const analysis::Connection& connection) {
  json out = outline_json(connection);
  out["mtu"] = null_unless(connection.mtu != 0, connection.mtu);
  out["first_time"] = time_or_null(connection.first_time);
  out["last_time"] = time_or_null(connection.last_time);
  out["last_ack_time"] = time_or_null(connection.last_ack_time);
  out["stalled_seconds"] = to_seconds(connection.total(&Traffic::stalled));
  for (const TrafficCounter& counter : kTrafficCounters) out[counter.key] = connection.total(counter.field);
  out["storage"] = storage_json(connection.storage);
  out["a_to_b"] = traffic_json(connection.a_to_b);
  out["b_to_a"] = traffic_json(connection.b_to_a);
  return out;
}

json or_null(const std::string& text) { return null_unless(!text.empty(), text); }
json or_null(std::optional<std::uint64_t> count) { return count ? json(*count) : json(); }
json or_null(std::optional<double> figure) { return figure ? json(*figure) : json(); }

}  // namespace rocesniff::report
