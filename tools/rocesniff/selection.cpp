#include "selection.h"

#include "rocesniff/base/error.h"

namespace rocesniff::tool {
namespace {

// A time of day is the next one after `from`, even if that is still to come. A long range across midnight is more
// likely two times in the wrong order, so that one ends before it starts.
Nanos end_of_range(const std::string& text, Nanos from) {
  constexpr Nanos kDay = 24 * kHour;
  const Nanos next = parse_time(text, from + kDay - 1);
  return next / kDay == from / kDay || next - from <= kDay / 2 ? next : parse_time(text, from);
}

}  // namespace

void Selection::add_flags(cli::Command command) {
  const std::string heading = "Selection (a packet must meet every flag given, and any one value of each)";
  const auto add = [&](const char* name, const char* value, cli::Command::Parser parser, const char* help) {
    return command.option(name, value, std::move(parser), help).group(heading);
  };
  add(
      "--host", "ADDRESS", [this](const std::string& text) { packets.add_hosts(text); },
      "To or from this IP address, network, GID or lid:N")
      .repeatable();
  add(
      "--qp", "QP", [this](const std::string& text) { packets.add_qps(text); },
      "The connection with this QP at either end, in decimal or 0x hex")
      .repeatable();
  add(
      "--opcode", "OPCODE", [this](const std::string& text) { packets.add_opcodes(text); },
      "A number, a name such as RC_SEND_ONLY, or part of one: write, read_response, ack, cnp, ud")
      .repeatable();
  add(
      "--from", "TIME", [this](const std::string& text) { packets.from = parse_time(from_ = text, system_now()); },
      "Not before this time: 2026-01-02T03:04:05Z, or 03:04:05.5; UTC unless it has an offset");
  add(
      "--to", "TIME", [this](const std::string& text) { packets.to = parse_time(to_ = text, system_now()); },
      "Not after this time");
  command.flag("--bad-icrc", packets.bad_icrc, "Only packets that fail their ICRC").group(heading);
  add(
      "-f,--filter", "EXPRESSION", [this](const std::string& text) { filter = capture::Filter(text); },
      "A tcpdump filter, in quotes");
}

void Selection::resolve_times(Nanos now) {
  if (!from_.empty()) packets.from = parse_time(from_, now);
  if (!to_.empty()) packets.to = from_.empty() ? parse_time(to_, now + kHour) : end_of_range(to_, packets.from);
  if (packets.from > packets.to) {
    throw UsageError("--from " + format_time(packets.from, 3) + " is later than --to " + format_time(packets.to, 3));
  }
}

}  // namespace rocesniff::tool
