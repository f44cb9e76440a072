#include "setup/port_traffic.h"

#include <fmt/core.h>

#include "rocesniff/base/error.h"
#include "rocesniff/traffic/demo.h"
#include "rocesniff/traffic/recording.h"
#include "rocesniff/traffic/scenario.h"
#include "setup/replay_file.h"

namespace rocesniff::simnic {
namespace {

traffic::StreamPtr make_played(const PortSettings& port) {
  const TrafficSettings& wanted = port.traffic;
  if (!wanted.replay.empty() && !wanted.scenario.empty())
    throw UsageError("a port plays either --replay or --scenario, not both");
  traffic::Recording recording = wanted.scenario.empty()
                                     ? read_replay_file(wanted.replay)
                                     : traffic::make_scenario(wanted.scenario, wanted.seed, port.site).recording;
  if (recording.link() != port.site.link()) {
    throw Error(fmt::format("{} holds {}; use a --profile such as {}", wanted.replay,
                            port.profile->infiniband ? "Ethernet" : "InfiniBand",
                            port.profile->infiniband ? "cx5" : "cx3pro-ib"));
  }
  traffic::StreamPtr played = traffic::play(std::move(recording), {port.identity(), wanted.after, wanted.loop});
  if (wanted.mix == 0) return played;
  return traffic::padded(std::move(played), traffic::make_load(wanted.load, port.site), wanted.mix);
}

PortTraffic at_rate(traffic::StreamPtr frames, const traffic::Pace& pace) {
  return {traffic::paced(std::move(frames), pace), Timing::kPaced};
}

PortTraffic make_background(const PortSettings& port, Background background) {
  const TrafficSettings& wanted = port.traffic;
  if (background == Background::kNone) return {traffic::play(traffic::Recording(), {})};
  if (background == Background::kDemo) {
    if (wanted.pace.rate > 0)
      throw UsageError("--rate needs --load, --replay or --scenario; the demo has its own pace");
    return {traffic::make_demo(wanted.seed, port.site, wanted.demo_loss)};
  }
  traffic::StreamPtr load = traffic::make_load(wanted.load, port.site);
  if (wanted.pace.rate > 0) return at_rate(std::move(load), wanted.pace);
  return {traffic::on_demand(std::move(load)), Timing::kOnDemand};
}

PortTraffic make_unlimited(const PortSettings& port) {
  const TrafficSettings& wanted = port.traffic;
  if (wanted.pace.burst > 0 && wanted.pace.rate == 0) throw UsageError("--burst needs --rate");
  if (wanted.replay.empty() && wanted.scenario.empty())
    return make_background(port, wanted.background.value_or(Background::kDemo));

  traffic::StreamPtr played = make_played(port);
  const Background background = wanted.background.value_or(Background::kNone);
  if (background != Background::kNone) {
    if (wanted.mix > 0) throw UsageError("--mix brings its own load; leave out --load and --demo");
    PortTraffic both = make_background(port, background);
    both.frames = traffic::merged(std::move(both.frames), std::move(played));
    return both;
  }
  if (wanted.pace.rate == 0) return {std::move(played), wanted.realtime ? Timing::kPaced : Timing::kRecorded};
  if (wanted.realtime) throw UsageError("a file is paced either by --rate or by --realtime, not both");
  return at_rate(std::move(played), wanted.pace);
}

}  // namespace

PortTraffic make_traffic(const PortSettings& port) {
  PortTraffic made = make_unlimited(port);
  made.frames = traffic::limited(std::move(made.frames), port.traffic.count);
  return made;
}

}  // namespace rocesniff::simnic
