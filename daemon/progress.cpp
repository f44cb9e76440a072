#include "progress.h"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "rocesniff/base/log_format.h"
#include "rocesniff/base/system.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/report/json.h"

namespace rocesniff::service {
namespace {

using nlohmann::json;
using pipeline::PortStatus;

template <typename Count>
std::uint64_t over_ports(const pipeline::Status& status, Count count) {
  std::uint64_t sum = 0;
  for (const PortStatus& port : status.ports) sum += count(port);
  return sum;
}

std::uint64_t packets_of(const PortStatus& port) { return port.traffic->totals.packets; }
std::uint64_t missed_by_source(const PortStatus& port) { return port.capture.dropped.value_or(0); }

json totals_of(const PortStatus& port) {
  json totals = report::to_json(port.traffic->totals);
  totals["written"] = port.writes.written;
  totals["skipped"] = port.writes.skipped;
  totals["dropped"] = missed_by_source(port) + port.writes.dropped;
  totals["dropped_by_writer"] = port.writes.dropped;
  totals["dropped_by_source"] = report::or_null(port.capture.dropped);
  totals["oversized"] = port.capture.oversized;
  return totals;
}

void add_up(json& sum, const json& part, bool greatest) {
  if (part.is_array()) {
    for (std::size_t i = 0; i < part.size(); ++i) add_up(sum[i], part[i], greatest);
  } else if (part.is_number()) {
    const std::uint64_t before = sum.is_null() ? 0 : sum.get<std::uint64_t>();
    sum = greatest ? std::max(before, part.get<std::uint64_t>()) : before + part.get<std::uint64_t>();
  }
}

void show_on_terminal(const std::string& line) {
  std::fprintf(stderr, "\r\x1b[K%s", line.substr(0, terminal_columns(STDERR_FILENO).value_or(80) - 1).c_str());
}

}  // namespace

Progress::Progress() : terminal_(isatty(STDERR_FILENO) != 0 && log::current_format() == log::Format::kText) {}

void Progress::ready() { sd_notify(0, "READY=1"); }
void Progress::stopping() { sd_notify(0, "STOPPING=1"); }

void Progress::update(const pipeline::Status& status) {
  const Nanos now = steady_now();
  if (now - shown_at_ < 500 * kMillisecond) return;
  const double seconds = to_seconds(now - std::exchange(shown_at_, now));
  const std::uint64_t bytes = over_ports(status, [](const PortStatus& port) { return port.traffic->totals.bytes; });
  const double rate = static_cast<double>(bytes - std::exchange(shown_bytes_, bytes)) / seconds;
  const std::uint64_t up = over_ports(status, [](const PortStatus& port) { return port.capture.up(); });

  std::string line =
      fmt::format("{}; {}{}", describe_counts(status), format_bit_rate(rate), status.partial() ? " (partial)" : "");
  if (up == 0 || up < status.ports.size())
    line += fmt::format("; {} of {} up", up, count_of(status.ports.size(), "port"));
  if (terminal_) show_on_terminal(line);
  sd_notify(0, fmt::format("{}STATUS={}", status.responsive ? "WATCHDOG=1\n" : "", line).c_str());
}

std::string describe_counts(const pipeline::Status& status) {
  const std::uint64_t written = over_ports(status, [](const PortStatus& port) { return port.writes.written; });
  const std::uint64_t skipped = over_ports(status, [](const PortStatus& port) { return port.writes.skipped; });
  const std::uint64_t by_writer = over_ports(status, [](const PortStatus& port) { return port.writes.dropped; });
  const std::uint64_t by_source = over_ports(status, missed_by_source);
  const auto uncounted = [](const PortStatus& port) {
    return port.capture.live && !port.capture.dropped && packets_of(port) > 0;
  };
  const auto inexact = [](const PortStatus& port) {
    return port.capture.dropped_is_upper_bound && missed_by_source(port) > 0;
  };

  std::string text =
      fmt::format("{} seen, {} written, ", count_of(over_ports(status, packets_of), "packet"), with_commas(written));
  if (skipped > 0) text += with_commas(skipped) + " skipped, ";
  text += with_commas(by_source + by_writer) + " dropped";
  if (by_writer > 0) text += fmt::format(" ({} by the writer)", with_commas(by_writer));
  if (over_ports(status, inexact) > 0) text += " (an upper bound)";
  if (over_ports(status, uncounted) > 0) text += " (the card's own drops are unknown)";
  return text;
}

std::string summary_json(const pipeline::Status& status) {
  json summary = {{"totals", totals_of({.traffic = std::make_shared<analysis::Snapshot>()})}, {"ports", json::array()}};
  for (const PortStatus& port : status.ports) {
    const json totals = totals_of(port);
    for (const auto& item : totals.items())
      add_up(summary["totals"][item.key()], item.value(), item.key().starts_with("busiest_"));
    summary["ports"].push_back({{"device", port.device}, {"port", port.port}, {"totals", totals}});
  }
  return report::dump(summary, 2) + "\n";
}

}  // namespace rocesniff::service
