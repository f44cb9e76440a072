#include <nlohmann/json.hpp>

#include "rocesniff/report/compare/comparison.h"
#include "rocesniff/report/json.h"
#include "rocesniff/wire/opcode.h"

namespace rocesniff::report::compare {
namespace {

using nlohmann::json;

json flow_json(const FlowKey& flow) {
  return {{"src", flow.src.to_string()}, {"dst", flow.dst.to_string()}, {"dest_qp", flow.dest_qp}};
}

json sighting_json(const Sighting& sighting, const Capture& capture) {
  json object = flow_json(sighting.flow);
  object["frame"] = sighting.frame;
  object["time"] = format_time(sighting.time);
  object["psn"] = sighting.psn;
  object["opcode_name"] = wire::opcode_name(sighting.opcode);
  if (capture.files.size() > 1 && sighting.file < capture.files.size()) object["file"] = capture.files[sighting.file];
  return object;
}

json counts_json(const Direction& direction, const Counts& counts) {
  return {{"sent", counts.sent()},
          {"arrived", counts.arrived},
          {"lost", direction.count(counts, Verdict::kLost)},
          {"undetermined", direction.count(counts, Verdict::kUndetermined)},
          {"missed_by_receiver_capture", direction.count(counts, Verdict::kMissedByCapture)},
          {"missed_by_sender_capture", counts.missed_by_sender},
          {"outside_overlap", counts.outside},
          {"ce_marked", counts.ce_marked},
          {"remarked", counts.remarked},
          {"corrupted", counts.corrupted}};
}

json direction_json(const Comparison& comparison, Side sender) {
  const Direction& direction = comparison.directions[sender];
  json object = counts_json(direction, direction.totals);
  for (const char* list : {"flows", "remarks", "missing", "marked"}) object[list] = json::array();
  for (const auto& [flow, counts] : direction.flows) {
    object["flows"].emplace_back(flow_json(flow)).update(counts_json(direction, counts));
  }
  for (const auto& [remark, packets] : direction.remarks) {
    object["remarks"].push_back(
        {{"field", remark.field}, {"from", remark.from}, {"to", remark.to}, {"packets", packets}});
  }
  for (const MissingPacket& missing : direction.missing) {
    json& entry = object["missing"].emplace_back(sighting_json(missing.sent, comparison.captures[sender]));
    entry["verdict"] = name(direction.verdict(missing.evidence));
    entry["evidence"] = name(missing.evidence);
  }
  for (const Sighting& marked : direction.marked) {
    object["marked"].push_back(sighting_json(marked, comparison.captures[other(sender)]));
  }
  object["missing_left_out"] = direction.totals.all_missing() - direction.missing.size();
  object["marked_left_out"] = direction.totals.ce_marked - direction.marked.size();
  return object;
}

json capture_json(const Capture& capture) {
  json hosts = json::array();
  for (const wire::Address& host : capture.hosts) hosts.push_back(host.to_string());
  return {{"path", capture.path},
          {"hosts", hosts},
          {"packets", capture.packets},
          {"unrelated", capture.unrelated},
          {"first", format_time(capture.first)},
          {"last", format_time(capture.last)}};
}

}  // namespace

std::string to_json_text(const Comparison& comparison) {
  const json round_trip = comparison.round_trip ? json(to_seconds(*comparison.round_trip)) : json();
  return dump({{"a", capture_json(comparison.captures[kA])},
               {"b", capture_json(comparison.captures[kB])},
               {"clock_offset_seconds", to_seconds(comparison.clock_offset)},
               {"round_trip_seconds", round_trip},
               {"ends_guessed", comparison.ends_guessed},
               {"a_to_b", direction_json(comparison, kA)},
               {"b_to_a", direction_json(comparison, kB)}}) +
         "\n";
}

}  // namespace rocesniff::report::compare
