#include "doctor/examination.h"

#include <fmt/core.h>

#include <algorithm>

#include "doctor/observation.h"
#include "rocesniff/base/text.h"
#include "rocesniff/host/port_counters.h"
#include "rocesniff/pipeline/port/other_functions.h"

namespace rocesniff::tool::doctor {
namespace {

using Outcome = Check::Result;

// Enough for a trial that needs no depth, and little enough to fit beside a running daemon's locked memory.
constexpr std::uint64_t kSmallPool = 4 * kMiB;
// Fewer packets than this prove nothing by their absence.
constexpr std::uint64_t kEnoughPackets = 20;

capture::VerbsOptions slices_only(capture::VerbsOptions options, std::uint64_t pool_limit) {
  options.mode = capture::Mode::kHeaders;
  options.pool_limit = pool_limit;
  return options;
}

std::optional<std::uint64_t> rise(std::optional<std::uint64_t> before, std::optional<std::uint64_t> after) {
  if (!before || !after) return std::nullopt;
  return *after - *before;
}

Check check_direction(const char* id, std::uint64_t seen, std::optional<std::uint64_t> counted,
                      std::uint64_t of_unknown_direction, bool wire_is_busy) {
  std::string detail = fmt::format("{} seen", count_of(seen, "RDMA packet"));
  if (counted) detail += fmt::format(", of {} that the port counted", with_commas(*counted));
  if (seen > 0) return {id, Outcome::kOk, detail};
  if (of_unknown_direction > 0)
    return {id, Outcome::kUnknown,
            fmt::format("{}; {} had no local address", detail, with_commas(of_unknown_direction))};
  if (counted.value_or(0) >= kEnoughPackets)
    return {id, Outcome::kProblem,
            detail + ": the traffic may cross another member of a bond, or never leave the card"};
  return {id, Outcome::kUnknown,
          detail + (wire_is_busy ? ": the wire's traffic is other functions'" : ": run traffic and try again")};
}

Check check_other_functions(const pipeline::OtherFunctions& others) {
  const char* id = "other_functions";
  if (!others.measured()) return {id, Outcome::kUnavailable, "the card has no counters of the physical port"};
  if (others.any()) return {id, Outcome::kProblem, others.describe()};
  return {id, Outcome::kOk, "the wire carries no traffic that this function cannot see"};
}

Check check_counters(host::PortCounters& counters, std::size_t ports) {
  const host::PollPace& pace = counters.pace();
  const std::string detail = fmt::format(
      "traffic and errors take {} to read, every {}; ethtool's take {} under the RTNL lock, every {} with {}",
      format_duration(pace.cheap.value()), format_duration(pace.cheap_period()), format_duration(pace.costly.value()),
      format_duration(pace.costly_period(ports)), count_of(ports, "port"));
  const std::string unreadable = counters.take_warning();
  if (!unreadable.empty()) return {"counter_cost", Outcome::kProblem, fmt::format("{}; {}", detail, unreadable)};
  return {"counter_cost", Outcome::kOk, detail};
}

Check check_icrc(const char* id, const Observation::DirectionCounts& counts, const char* if_all_bad) {
  const std::string detail =
      fmt::format("{} good, {} bad", with_commas(counts.icrc_good), with_commas(counts.icrc_bad));
  if (counts.icrc_bad == 0) return {id, counts.icrc_good > 0 ? Outcome::kOk : Outcome::kUnknown, detail};
  return {id, Outcome::kProblem,
          fmt::format("{}: {}", detail, counts.icrc_good == 0 ? if_all_bad : "packets are corrupt")};
}

Check check_timestamps(const Observation& seen) {
  const char* id = "timestamps";
  if (!seen.health.hardware_clock) return {id, Outcome::kUnavailable, "software stamps are used"};
  if (!seen.least_delay) return {id, Outcome::kUnknown, "the card offers them, but no frame came"};
  const Nanos distance = std::abs(*seen.least_delay);
  return {id, distance < 100 * kMillisecond ? Outcome::kOk : Outcome::kProblem,
          fmt::format("hardware stamps, within {} of system time", format_duration(distance))};
}

Check check_long_frames(const Observation& seen) {
  const char* id = "long_frames";
  const std::uint64_t lost = seen.health.oversized;
  if (lost > 0) {
    const bool survived = seen.health.failure.empty();
    return {
        id, survived ? Outcome::kOk : Outcome::kProblem,
        fmt::format("{} did not fit, and the queue {}", count_of(lost, "frame"), survived ? "carried on" : "stopped")};
  }
  return {id, Outcome::kUnknown, fmt::format("none outgrew its buffer; the longest had {} bytes", seen.longest)};
}

Check check_presence(const char* id, std::uint64_t count, const char* noun) {
  return {id, count > 0 ? Outcome::kOk : Outcome::kUnknown, count_of(count, noun) + " seen"};
}

Check try_slicing(const capture::VerbsOptions& options, Nanos duration) {
  const char* id = "slicing";
  Probe probe(slices_only(options, kSmallPool));
  if (!probe.seen().health.slicing) {
    if (options.history->slicing_failed)
      return {id, Outcome::kProblem, "a sliced receive failed; whole frames are used"};
    return {id, Outcome::kUnavailable, "the card has no null MR; whole frames are used"};
  }
  probe.run(duration);
  const Observation& seen = probe.finish();
  if (!seen.health.failure.empty()) return {id, Outcome::kProblem, seen.health.failure};
  if (seen.cut_without_length > 0) {
    return {id, Outcome::kProblem, count_of(seen.cut_without_length, "cut packet") + " lost their wire length"};
  }
  if (seen.cut == 0) return {id, Outcome::kUnknown, "the card accepts it, but no packet was longer than a slice"};
  return {id, Outcome::kOk,
          fmt::format("{} cut to {} bytes, with their wire lengths", count_of(seen.cut, "packet"), options.slice)};
}

// Lets the shallowest queue run empty, to see whether the counter notices.
Check try_drops(const capture::VerbsOptions& options, Nanos duration) {
  const char* id = "drop_count";
  Probe probe(slices_only(options, 0));
  if (!probe.seen().health.dropped) return {id, Outcome::kUnavailable, "the card has no out_of_buffer counter"};
  probe.source().set_intake(false);
  const auto filled = [&probe] { return probe.seen().frames >= probe.source().info().queue_depth; };
  for (const Nanos end = steady_now() + duration; !filled() && steady_now() < end;) probe.run(kMillisecond);
  if (filled()) probe.run(50 * kMillisecond);
  const Observation& seen = probe.finish();
  const char* counter = seen.health.dropped_is_upper_bound ? "the port's shared counter" : "the QP's own counter";
  const std::uint64_t dropped = seen.health.dropped.value_or(0);
  if (!filled()) return {id, Outcome::kUnknown, fmt::format("too little traffic to make {} move", counter)};
  return {id, dropped > 0 ? Outcome::kOk : Outcome::kUnknown,
          fmt::format("{} rose by {} while the queue was left empty on purpose", counter, with_commas(dropped))};
}

// Reads each completion both ways. The queue is the shallowest, so that little traffic takes the rings round.
Check try_direct_rings(const capture::VerbsOptions& options, Nanos duration) {
  const char* id = "direct_rings";
  constexpr std::uint64_t kEnoughSleeps = 5;
  capture::VerbsOptions compared = slices_only(options, 0);
  compared.rings = capture::Rings::kCompared;
  Probe probe(compared);
  if (options.history->direct_failed) return {id, Outcome::kProblem, "they could not be read; plain verbs are used"};
  if (!probe.source().info().direct_rings) return {id, Outcome::kUnavailable, "plain verbs are used"};
  probe.run(duration);
  const Observation& seen = probe.finish();
  if (!seen.health.failure.empty()) return {id, Outcome::kProblem, seen.health.failure + ": try --rings verbs"};
  // A wrong sequence number would still let the first wake-up through.
  if (seen.wakeups <= 1 && seen.missed_wakeups >= kEnoughSleeps)
    return {id, Outcome::kProblem, "the card does not wake a sleeping reader: try --rings verbs"};
  const std::string detail = fmt::format("{} read alike directly and through verbs, with {}",
                                         count_of(seen.frames, "frame"), count_of(seen.wakeups, "wake-up"));
  if (seen.frames > 2 * probe.source().info().queue_depth) return {id, Outcome::kOk, detail};
  return {id, Outcome::kUnknown, detail + ": too few to go round the rings"};
}

Check try_second_sniffer(const capture::VerbsOptions& options, Nanos duration) {
  const char* id = "second_sniffer";
  Probe first(slices_only(options, kSmallPool));
  Probe second(slices_only(options, kSmallPool));
  first.run(kMillisecond);
  const std::uint64_t alone = first.seen().frames;
  // Both are polled once more after the time is up, or a busy host could make one of them seem starved.
  const Nanos end = steady_now() + duration;
  for (bool last_round = false; !last_round;) {
    last_round = steady_now() >= end;
    second.run(kMillisecond);
    first.run(kMillisecond);
    if (first.seen().frames > alone && second.seen().frames > 0) return {id, Outcome::kOk, "both get frames"};
  }
  const std::uint64_t most = std::max(first.seen().frames - alone, second.seen().frames);
  if (most >= 5 * kEnoughPackets) return {id, Outcome::kProblem, "two can attach, but only one gets frames"};
  return {id, Outcome::kUnknown, "two can attach; too little traffic to tell more"};
}

template <typename Trial>
Check attempt(const char* id, Trial trial, const capture::VerbsOptions& options, Nanos duration) {
  try {
    return trial(options, duration);
  } catch (const capture::OpenError& error) {
    return {id, Outcome::kProblem, error.advice().cause};
  }
}

void watch_traffic(Examination& result, const capture::VerbsOptions& options, Nanos duration, std::size_t ports) {
  using wire::Direction;
  const capture::RdmaPort& port = result.port;
  host::PortCounters counters({port.sysfs_path, port.name.port, port.netdev});
  Probe probe(options);
  result.capture = probe.source().info().description;
  // The counters are read while the rule is attached, so whatever they count should have been copied.
  pipeline::OtherFunctions others;
  std::vector<host::CounterReading> readings;
  for (const Nanos wait : {Nanos{0}, duration / 2, duration / 2}) {
    if (duration == 0) break;
    probe.run(wait);
    const Observation& so_far = probe.seen();
    const analysis::ByDirection packets{so_far.in_direction(Direction::kRx).packets,
                                        so_far.in_direction(Direction::kTx).packets,
                                        so_far.in_direction(Direction::kUnknown).packets};
    others.add(readings.emplace_back(counters.read()), packets, so_far.frames - analysis::sum(packets));
  }
  const Observation& seen = probe.finish();

  for (const std::string& warning : seen.health.warnings) {
    const auto same = [&warning](const capture::Advice& caveat) { return caveat.text() == warning; };
    if (std::none_of(result.caveats.begin(), result.caveats.end(), same)) result.notes.push_back(warning);
  }
  if (!seen.health.failure.empty()) result.notes.push_back("the capture stopped early: " + seen.health.failure);
  if (duration == 0) return;
  const host::CounterReading& before = readings.front();
  const host::CounterReading& after = readings.back();
  const auto received = rise(before.rdma_packets_received(), after.rdma_packets_received());
  const auto sent = rise(before.rdma_packets_sent(), after.rdma_packets_sent());
  result.saw_nothing = seen.health.failure.empty() && received.value_or(0) + sent.value_or(0) >= kEnoughPackets &&
                       std::ranges::none_of(seen.by_direction, &Observation::DirectionCounts::packets);
  const std::uint64_t of_unknown_direction = seen.in_direction(Direction::kUnknown).packets;
  const auto flaps = rise(before.find("link_downed"), after.find("link_downed"));
  result.checks = {
      check_direction("received_copies", seen.in_direction(Direction::kRx).packets, received, of_unknown_direction,
                      others.any()),
      check_direction("transmitted_copies", seen.in_direction(Direction::kTx).packets, sent, of_unknown_direction,
                      others.any()),
      check_other_functions(others),
      check_counters(counters, ports),
      check_icrc("received_icrc", seen.in_direction(Direction::kRx), "something on the path rewrites packets"),
      check_icrc("transmitted_icrc", seen.in_direction(Direction::kTx),
                 "the card copies what it sends before the ICRC is final, so those count as unchecked"),
      check_timestamps(seen),
      check_long_frames(seen),
      check_presence("vlan_tags", seen.tagged, "tagged packet"),
      check_presence("pause_frames", seen.pause_frames, "pause frame"),
      {"link_flaps", Outcome::kUnknown,
       fmt::format("{} meanwhile; flap the link under rocesniffd, and see whether packets come again",
                   count_of(flaps.value_or(0), "flap"))}};
}

}  // namespace

Examination examine(const capture::RdmaPort& port, const capture::VerbsOptions& options, Nanos duration,
                    std::size_t ports) {
  Examination result{.port = port, .caveats = port.caveats};
  if (port.obstacle) {
    result.obstacle = port.obstacle->advice();
    return result;
  }
  capture::VerbsOptions own = options;
  own.port = port.name;
  own.history = std::make_shared<capture::PortHistory>();
  if (!port.link_up) duration = 0;
  try {
    watch_traffic(result, own, duration, ports);
  } catch (const capture::OpenError& error) {
    result.obstacle = error.advice();
    std::erase_if(result.caveats, [&error](const auto& caveat) { return caveat.id == error.advice().id; });
    return result;
  }
  if (duration == 0) return result;
  result.checks.push_back(attempt("slicing", try_slicing, own, duration / 2));
  result.checks.push_back(attempt("drop_count", try_drops, own, duration / 4));
  result.checks.push_back(attempt("direct_rings", try_direct_rings, own, duration / 2));
  result.checks.push_back(attempt("second_sniffer", try_second_sniffer, own, duration / 4));
  result.checks.push_back(port.virtual_function
                              ? Check{"virtual_function", Outcome::kOk, "this VF accepts a sniffer rule"}
                              : Check{"virtual_function", Outcome::kUnknown, "this is a physical function"});
  result.checks.push_back({"workload_impact", Outcome::kUnknown,
                           "under load, run: rocesniff doctor --impact " + shell_quoted(port.name.to_string())});
  return result;
}

}  // namespace rocesniff::tool::doctor
