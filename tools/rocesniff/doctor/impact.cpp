#include "doctor/impact.h"

#include <fmt/core.h>

#include <chrono>
#include <thread>

#include "doctor/observation.h"
#include "rocesniff/host/port_counters.h"
#include "rocesniff/host/qp_owners.h"
#include "rocesniff/pipeline/port_sample.h"

namespace rocesniff::tool::doctor {
namespace {

// A daemon that sniffs the port as well; null if there is none, or the kernel does not say.
std::shared_ptr<const host::Owner> running_daemon(const capture::PortName& port) {
  try {
    for (const host::OwnedQp& qp : host::list_qps({port.device})) {
      if (qp.owner->command == "rocesniffd" && (qp.port == port.port || qp.port == 0)) return qp.owner;
    }
  } catch (const Error&) {
    return nullptr;
  }
  return nullptr;
}

}  // namespace

PortImpact measure_impact(const capture::RdmaPort& port, capture::VerbsOptions options, int rounds, Nanos phase) {
  // Counters are cached, and a stall outlasts its cause, so the start of each phase counts for neither side.
  constexpr Nanos kSettling = 200 * kMillisecond;

  if (port.obstacle) throw capture::OpenError(*port.obstacle);
  options.port = port.name;
  options.history = std::make_shared<capture::PortHistory>();
  host::PortCounters counters({port.sysfs_path, port.name.port, port.netdev});
  analysis::ImpactTrial trial;
  const auto measure = [&](bool attached, const auto& pass_time) {
    for (const Nanos length : {kSettling, phase}) {
      pass_time(length);
      trial.add(pipeline::sample_of(counters.read()), attached);
    }
  };

  PortImpact result{.port = port.name};
  for (int round = 0; round < rounds; ++round) {
    {
      Probe probe(options);
      result.capture = probe.source().info().description;
      measure(true, [&probe](Nanos length) { probe.run(length); });
      const Observation& seen = probe.finish();
      if (!seen.health.failure.empty()) {
        throw Error(fmt::format("{}: the capture stopped, so there is nothing to compare: {}. Run rocesniff doctor",
                                port.name.to_string(), seen.health.failure));
      }
      result.frames += seen.frames;
    }
    measure(false, [](Nanos length) { std::this_thread::sleep_for(std::chrono::nanoseconds(length)); });
  }
  result.impact = trial.result();
  const auto daemon = running_daemon(port.name);
  if (daemon && result.impact.verdict == analysis::Impact::Verdict::kHarmless) {
    result.impact.verdict = analysis::Impact::Verdict::kUnknown;
    result.impact.summary = fmt::format(
        "{} is sniffing this port too, so it was never left alone. Run rocesniff pause first.", daemon->to_string());
  }
  return result;
}

}  // namespace rocesniff::tool::doctor
