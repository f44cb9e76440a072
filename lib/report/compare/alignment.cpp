#include "rocesniff/report/compare/alignment.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/base/error.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"

namespace rocesniff::report::compare {
namespace {

Nanos median_of(std::span<Nanos> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

// A packet from A to B shows the clocks' offset plus the delay, and one from B to A shows it less the delay. So this is
// the round trip if `out` runs from A to B, and its negative if not. Both lists are in A's order; neither is empty.
Nanos round_trip_of(const std::vector<Anchor>& out, const std::vector<Anchor>& back) {
  std::vector<Nanos> trips;
  for (const Anchor& returning : back) {
    const auto after = std::partition_point(out.begin(), out.end(),
                                            [&](const Anchor& anchor) { return anchor.time[kA] < returning.time[kA]; });
    const Anchor& next = after == out.end() ? out.back() : *after;
    const Anchor& previous = after == out.begin() ? out.front() : after[-1];
    // Drift between two anchors can be more than the delay.
    const auto span = static_cast<double>(next.time[kA] - previous.time[kA]);
    const double share = span == 0 ? 0 : static_cast<double>(returning.time[kA] - previous.time[kA]) / span;
    const auto drift = static_cast<Nanos>(share * static_cast<double>(next.gap() - previous.gap()));
    trips.push_back(previous.gap() - returning.gap() + drift);
  }
  return median_of(trips);
}

Nanos median_gap(const std::vector<Anchor>& anchors) {
  std::vector<Nanos> gaps(anchors.size());
  std::transform(anchors.begin(), anchors.end(), gaps.begin(), [](const Anchor& anchor) { return anchor.gap(); });
  return median_of(gaps);
}

// Positive if `out` runs from A to B, negative if from B to A, and 0 if these packets do not show it.
Nanos orientation_of(const std::vector<Anchor>& out, const std::vector<Anchor>& back) {
  Nanos path_progress = 0;
  for (const Anchor& anchor : out) path_progress += anchor.path_progress;
  for (const Anchor& anchor : back) path_progress -= anchor.path_progress;
  if (path_progress != 0 || out.empty() || back.empty()) return path_progress;
  return round_trip_of(out, back);
}

std::string no_overlap_message(const Comparison& comparison) {
  std::string message = "the two captures have no packet in common";
  for (const Capture& capture : comparison.captures) {
    if (capture.packets == 0)
      return printable(capture.path) + " holds no RDMA packet. rocesniff read says what it does hold";
    message += fmt::format("\n{}: {} from {} to {}", printable(capture.path), count_of(capture.packets, "RDMA packet"),
                           format_time(capture.first, 3), format_time(capture.last, 3));
  }
  return message + "\nCapture at both ends at the same time. If you did, nothing gets through: see rocesniff report";
}

}  // namespace

Alignment::Alignment(const Options& options, Comparison& comparison) : stated_(options.hosts) {
  const Sample a = survey(options, kA, comparison.captures[kA]);
  const std::vector<Anchor> anchors = Sample::anchors(a, survey(options, kB, comparison.captures[kB]));
  if (anchors.empty()) throw Error(no_overlap_message(comparison));
  place_hosts(anchors, comparison);

  std::array<std::vector<Anchor>, 2> by_sender;
  for (const Anchor& anchor : anchors) by_sender[senders_.at({anchor.src, anchor.dst})].push_back(anchor);
  comparison.clock_offset = median_gap(anchors);
  if (!by_sender[kA].empty() && !by_sender[kB].empty()) {
    comparison.round_trip = std::max<Nanos>(0, round_trip_of(by_sender[kA], by_sender[kB]));
    comparison.clock_offset = std::midpoint(median_gap(by_sender[kA]), median_gap(by_sender[kB]));
  }
  for (const Side sender : {kA, kB}) {
    for (const Side clock : {kA, kB}) {
      std::vector<Times>& times = anchors_[sender][clock];
      for (const Anchor& anchor : by_sender[sender].empty() ? anchors : by_sender[sender]) times.push_back(anchor.time);
      std::sort(times.begin(), times.end(), [clock](const Times& x, const Times& y) { return x[clock] < y[clock]; });
    }
  }
}

Sample Alignment::survey(const Options& options, Side side, Capture& capture) {
  Sample sample;
  analysis::Tracker tracker({}, std::make_shared<analysis::Budget>(), analysis::Tracker::Keep::kEnded);
  Stream stream(options.paths[side], options.udp_port, /*check_icrc=*/false, Stream::Reading::kFirst);
  capture = {.path = options.paths[side], .first = std::numeric_limits<Nanos>::max()};
  bool thinned = false;
  while (stream.next_batch()) {
    const std::span<const wire::Frame> frames = stream.batch().frames;
    tracker.consume(frames, stream.packets());
    thinned |= stream.batch().file->thinned;
    for (std::size_t i = 0; i < frames.size(); ++i) {
      capture.first = std::min(capture.first, frames[i].time);
      capture.last = std::max(capture.last, frames[i].time);
      const wire::Packet& packet = stream.packets()[i];
      if (packet.kind != wire::FrameKind::kPacket) continue;
      ++capture.packets;
      sample.add(frames[i], packet);
      const Hosts hosts{packet.src, packet.dst};
      if (surplus_in_a_.size() < Direction::kMaxFlows || surplus_in_a_.contains(hosts)) {
        surplus_in_a_[hosts] += side == kA ? 1 : -1;
      }
    }
  }
  if (thinned)
    log::warn("{}: the write budget left packets out of it, so it will seem to have missed them", capture.path);
  capture.files = stream.files();
  capture.damaged = stream.damaged();

  tracker.finish();
  for (const analysis::Connection& connection : tracker.connections()) {
    if (!connection.a.qp || !connection.b.qp) continue;
    const FlowKey forth{connection.a.address, connection.b.address, *connection.b.qp};
    const FlowKey back{connection.b.address, connection.a.address, *connection.a.qp};
    reverse_.emplace(forth, back);
    reverse_.emplace(back, forth);
  }
  return sample;
}

void Alignment::place_hosts(const std::vector<Anchor>& anchors, Comparison& comparison) {
  std::map<Hosts, std::vector<Anchor>> between;
  for (const Anchor& anchor : anchors) {
    between[{anchor.src, anchor.dst}].push_back(anchor);
    between.try_emplace({anchor.dst, anchor.src});
  }
  std::vector<Hosts> unclear;
  for (const auto& [hosts, out] : between) {
    if (hosts.second < hosts.first) continue;
    const Nanos orientation = orientation_of(out, between.at({hosts.second, hosts.first}));
    if (const auto sender = stated_sender(hosts); sender || orientation != 0) {
      place(hosts, sender.value_or(orientation > 0 ? kA : kB));
    } else {
      unclear.push_back(hosts);
    }
  }
  for (const Hosts& hosts : unclear) {
    const bool from_a = hosts_[kA].contains(hosts.first) || hosts_[kB].contains(hosts.second);
    const bool from_b = hosts_[kB].contains(hosts.first) || hosts_[kA].contains(hosts.second);
    if (from_a != from_b) {
      place(hosts, from_a ? kA : kB);
      continue;
    }
    // Packets get lost and are not made, so the end with more of them is more likely their sender.
    comparison.ends_guessed = true;
    const std::int64_t out = surplus_in_a_[hosts];
    const std::int64_t back = surplus_in_a_[{hosts.second, hosts.first}];
    const bool first_spoke_first = !between[hosts].empty() && anchors.front().src == hosts.first;
    place(hosts, out > back || (out == back && first_spoke_first) ? kA : kB);
  }
  for (const Side side : {kA, kB}) comparison.captures[side].hosts.assign(hosts_[side].begin(), hosts_[side].end());
}

std::optional<Side> Alignment::stated_sender(const Hosts& hosts) const {
  const bool from_a = stated_at(kA, hosts.first) || stated_at(kB, hosts.second);
  const bool from_b = stated_at(kB, hosts.first) || stated_at(kA, hosts.second);
  if (from_a == from_b) return std::nullopt;
  return from_a ? kA : kB;
}

void Alignment::place(const Hosts& hosts, Side sender) {
  senders_.emplace(hosts, sender);
  senders_.emplace(Hosts{hosts.second, hosts.first}, other(sender));
  if (!hosts.first.is_multicast()) hosts_[sender].insert(hosts.first);
  if (!hosts.second.is_multicast()) hosts_[other(sender)].insert(hosts.second);
}

std::optional<Side> Alignment::sender_of(const wire::Address& src, const wire::Address& dst) const {
  if (const auto known = senders_.find({src, dst}); known != senders_.end()) return known->second;
  // Nothing got through between these two, yet each is known to be at one end.
  const auto is_at = [this](Side side, const wire::Address& host) {
    return hosts_[side].contains(host) || stated_at(side, host);
  };
  for (const Side side : {kA, kB}) {
    if (is_at(side, src) && is_at(other(side), dst)) return side;
  }
  return std::nullopt;
}

bool Alignment::stated_at(Side side, const wire::Address& host) const {
  return std::any_of(stated_[side].begin(), stated_[side].end(),
                     [&](const wire::Network& network) { return network.contains(host); });
}

Nanos Alignment::shift(Side sender, Side clock, Nanos time) const {
  // The median of the nearest few follows drift, steps and queues, and ignores a false match.
  constexpr std::size_t kNearest = 5;
  const std::vector<Times>& times = anchors_[sender][clock];
  const std::size_t count = std::min(kNearest, times.size());
  auto last = std::partition_point(times.begin(), times.end(), [&](const Times& at) { return at[clock] < time; });
  auto first = last;
  std::array<Nanos, kNearest> shifts{};
  for (Nanos& nearest : std::span(shifts).first(count)) {
    const bool earlier =
        last == times.end() || (first != times.begin() && time - first[-1][clock] < (*last)[clock] - time);
    const Times& anchor = earlier ? *--first : *last++;
    nearest = anchor[other(clock)] - anchor[clock];
  }
  return median_of(std::span(shifts).first(count));
}

const FlowKey* Alignment::reverse_of(const FlowKey& flow) const {
  const auto found = reverse_.find(flow);
  return found == reverse_.end() ? nullptr : &found->second;
}

}  // namespace rocesniff::report::compare
