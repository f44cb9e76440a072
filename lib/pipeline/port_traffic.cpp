#include "rocesniff/pipeline/port_traffic.h"

#include <algorithm>

#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {
namespace {

using Amounts = Measure::ByDirection;

constexpr auto kRxIndex = static_cast<std::size_t>(wire::Direction::kRx);
constexpr auto kTxIndex = static_cast<std::size_t>(wire::Direction::kTx);
constexpr auto kUnknownIndex = static_cast<std::size_t>(wire::Direction::kUnknown);

constexpr std::size_t kMostPoints = 6;
// The kernel caches a counter for 10 ms, which is then well under 1% of the span.
constexpr Nanos kRateSpan = 2500 * kMillisecond;
// Totals are interpolated between readings, and so run this late. One that rose in steps of a second would put
// Prometheus's rate over a minute out by 2%. So would a lag that changed with the pace of the readings.
constexpr Nanos kTotalsLag = 3 * kSecond;
// How long a counter may fail to answer before packets take its place.
constexpr Nanos kCounterPatience = 10 * kSecond;

double sum_of(const Amounts& amounts) { return amounts[0] + amounts[1] + amounts[2]; }

Amounts amounts_of(const analysis::ByDirection& counts) {
  return {static_cast<double>(counts[0]), static_cast<double>(counts[1]), static_cast<double>(counts[2])};
}

Amounts undirected(std::uint64_t count) {
  Amounts amounts{};
  amounts[kUnknownIndex] = static_cast<double>(count);
  return amounts;
}

Amounts seen_bytes(const analysis::Totals& totals) {
  analysis::ByDirection bytes{};
  for (const analysis::ByDirection& of_opcode : totals.bytes_by_opcode) {
    for (std::size_t way = 0; way < bytes.size(); ++way) bytes[way] += of_opcode[way];
  }
  return amounts_of(bytes);
}

Amounts seen_marks(const analysis::Totals& totals) {
  return amounts_of(totals.ecn[static_cast<std::size_t>(wire::Ecn::kCe)]);
}

std::optional<double> amount_of(std::optional<std::uint64_t> count, double unit = 1) {
  return count ? std::optional(static_cast<double>(*count) * unit) : std::nullopt;
}

// Adds the last known value of a counter, if the card has it.
std::optional<double> plus(std::optional<double> amount, const host::CounterReading& card, std::string_view counter) {
  const host::CounterValue* value = card.last_known(counter);
  return amount && value != nullptr ? *amount + static_cast<double>(value->total) : amount;
}

// The counters of one reading are read in turn, and slow firmware takes a while over each.
Nanos time_of(const host::CounterReading& card, std::string_view counter, Nanos otherwise) {
  const host::CounterValue* value = card.last_known(counter);
  return value != nullptr && value->fresh ? value->time : otherwise;
}

}  // namespace

void TrafficMeter::Window::add(const Reading& reading, double scale) {
  if (points_.empty()) return points_.push_back({reading, reading.seen});
  const Point last = points_.back();
  if (reading.time <= last.reading.time) return;
  const bool complete = reading.card_rx && (reading.card_tx || !last.reading.card_tx);
  if (last.reading.card_rx && !complete && reading.time - last.reading.time < kCounterPatience) return;

  compare_with_card(reading);
  Point point{reading, last.total, reading.card_rx && last.reading.card_rx && card_counts_};
  Amounts rise{};
  for (std::size_t way = 0; way < rise.size(); ++way) rise[way] = (reading.seen[way] - last.reading.seen[way]) * scale;
  if (point.from_card) {
    rise[kRxIndex] = *reading.card_rx - *last.reading.card_rx;
    if (reading.card_tx && last.reading.card_tx) rise[kTxIndex] = *reading.card_tx - *last.reading.card_tx;
    rise[kUnknownIndex] = 0;  // The card knows which way they went.
  }
  for (std::size_t way = 0; way < rise.size(); ++way) point.total[way] += std::max(rise[way], 0.0);

  if (points_.size() == 1 || point.from_card != last.from_card) start_of_mean_ = last;
  points_.push_back(point);
  if (points_.size() > kMostPoints) points_.pop_front();
}

// A card does not count a mirror's traffic, and some counters exist and never move. Packets are read a moment after the
// card, so they are taken one reading short: what the card is about to count must not be held against it.
void TrafficMeter::Window::compare_with_card(const Reading& reading) {
  const auto counted = [](const Reading& each) { return each.card_rx.value_or(0) + each.card_tx.value_or(0); };
  const auto seen = [&reading](const Reading& each) {
    return sum_of(each.seen) - (reading.card_tx ? 0 : each.seen[kTxIndex]);
  };
  const auto first =
      std::find_if(points_.begin(), points_.end(), [](const Point& each) { return each.reading.card_rx.has_value(); });
  if (!reading.card_rx || first == points_.end()) return;
  constexpr double kLeastShare = 0.8;  // Cards differ in which bytes of a frame they count.
  const double by_card = counted(reading) - counted(first->reading);
  const double by_packets = seen(points_.back().reading) - seen(first->reading);
  if (by_card > 0 || by_packets > 0) card_counts_ = by_card >= kLeastShare * by_packets;
}

const TrafficMeter::Window::Point& TrafficMeter::Window::start_of_rate() const {
  const Point& last = points_.back();
  std::size_t at = points_.size() - 2;
  while (at > 0 && points_[at].from_card == last.from_card && last.reading.time - points_[at].reading.time < kRateSpan)
    --at;
  return points_[at];
}

Amounts TrafficMeter::Window::total_at(Nanos time) const {
  const auto after =
      std::find_if(points_.begin(), points_.end(), [time](const Point& each) { return each.reading.time > time; });
  if (after == points_.end()) return points_.back().total;
  if (after == points_.begin()) return after->total;
  const Point& before = *std::prev(after);
  const double share = to_seconds(time - before.reading.time) / to_seconds(after->reading.time - before.reading.time);
  Amounts total = before.total;
  for (std::size_t way = 0; way < total.size(); ++way) total[way] += share * (after->total[way] - total[way]);
  return total;
}

double TrafficMeter::Window::scale() const {
  if (!from_card()) return 1;
  const Point& first = start_of_rate();
  const double seen = sum_of(points_.back().reading.seen) - sum_of(first.reading.seen);
  return seen > 0 ? std::max(1.0, (sum_of(points_.back().total) - sum_of(first.total)) / seen) : 1;
}

Measure TrafficMeter::Window::measure(Nanos now, bool partial) const {
  if (points_.empty()) return {};
  Measure measure{.total = total_at(now - kTotalsLag), .estimated = partial && !from_card()};
  if (!measured()) return measure;
  const Point& last = points_.back();
  const auto seconds_since = [&last](const Point& first) { return to_seconds(last.reading.time - first.reading.time); };
  const Point& first = start_of_rate();
  for (std::size_t way = 0; way < measure.per_second.size(); ++way) {
    measure.per_second[way] = (last.total[way] - first.total[way]) / seconds_since(first);
    measure.mean_per_second[way] = (last.total[way] - start_of_mean_.total[way]) / seconds_since(start_of_mean_);
  }
  return measure;
}

void TrafficMeter::add_readings(const PortStatus& port, Nanos time) {
  constexpr double kBytesPerWord = 4;
  const analysis::Totals& seen = port.traffic->totals;
  const host::CounterReading& card = *port.counters;
  const CaptureStatus& capture = port.capture;

  const std::uint64_t dropped = capture.dropped_is_upper_bound ? 0 : capture.dropped.value_or(0);
  frames_.add({time, undirected(seen.frames), amount_of(seen.frames + dropped), 0.0}, 1);
  packets_.add({time_of(card, "port_rcv_packets", time), amounts_of(seen.packets_by_direction),
                amount_of(card.rdma_packets_received()), amount_of(card.rdma_packets_sent())},
               frames_.scale());
  const double scale = !packets_.from_card() ? frames_.scale() : port.partial ? packets_.scale() : 1;

  bytes_.add({time_of(card, "port_rcv_data_bytes", time), seen_bytes(seen),
              amount_of(card.find("port_rcv_data_bytes"), kBytesPerWord),
              amount_of(card.find("port_xmit_data_bytes"), kBytesPerWord)},
             scale);
  cnp_.add({time_of(card, "rp_cnp_handled", time), amounts_of(seen.cnp),
            plus(amount_of(card.find("rp_cnp_handled")), card, "rp_cnp_ignored"), amount_of(card.find("np_cnp_sent"))},
           scale);
  ce_.add({time_of(card, "np_ecn_marked_roce_packets", time), seen_marks(seen),
           amount_of(card.find("np_ecn_marked_roce_packets"))},
          scale);
  resent_.add({time, undirected(seen.resent)}, scale);
  last_reading_ = time;
}

PortTraffic TrafficMeter::update(const PortStatus& port, Nanos now) {
  if (port.capture.live) {
    if (port.counters->time > last_reading_.value_or(0)) add_readings(port, port.counters->time);
  } else if (!last_reading_ || now - *last_reading_ >= kSecond) {
    add_readings(port, now);
  }

  const bool partial = port.partial || (port.capture.live && port.capture.paused());
  PortTraffic traffic{.measured = packets_.measured(),
                      .bytes = bytes_.measure(now, partial),
                      .packets = packets_.measure(now, partial),
                      .cnp = cnp_.measure(now, partial),
                      .ce = ce_.measure(now, partial),
                      .resent = resent_.measure(now, partial)};
  if (!port.capture.live) {  // Nothing is missed from a file, and its totals must be whole as soon as it ends.
    const analysis::Totals& seen = port.traffic->totals;
    traffic.bytes.total = seen_bytes(seen);
    traffic.packets.total = amounts_of(seen.packets_by_direction);
    traffic.cnp.total = amounts_of(seen.cnp);
    traffic.ce.total = seen_marks(seen);
    traffic.resent.total = undirected(seen.resent);
  }
  return traffic;
}

}  // namespace rocesniff::pipeline
