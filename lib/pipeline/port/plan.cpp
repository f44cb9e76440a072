#include "rocesniff/pipeline/port/plan.h"

#include <algorithm>
#include <utility>

#include "rocesniff/base/log.h"
#include "rocesniff/capture/af_packet/af_packet_source.h"
#include "rocesniff/capture/file/file_source.h"
#include "rocesniff/capture/verbs/port_pattern.h"
#include "rocesniff/pipeline/own_drop_counter.h"

namespace rocesniff::pipeline {
namespace {

template <typename T>
bool contains(const std::vector<T>& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

// RDMA is in the kernel but has no device yet, as early in a boot.
bool drivers_may_still_load() {
  return capture::rdma_device_names().empty() && capture::explain_no_devices().id == "no_devices";
}

void expect_devices(bool wait) {
  const std::vector<capture::RdmaPort> present = capture::list_rdma_ports();
  const std::string why = present.empty()
                              ? capture::explain_no_devices().text()
                              : "no device that was chosen can be sniffed:\n" + capture::describe_ports(present);
  if (!wait) throw Error(why);
  log::warn("{}\nWaiting for a device", why);
}

PortPlan plan_verbs(const capture::PortName& name, capture::VerbsOptions options) {
  options.port = name;
  options.history = std::make_shared<capture::PortHistory>();
  options.bind_drop_counter = own_drop_counter;
  return {
      .kind = PortPlan::Kind::kVerbs, .name = name, .open = [options] { return capture::open_verbs_source(options); }};
}

void open_to_learn_name(PortPlan& plan) {
  plan.opened = plan.open();
  const capture::SourceInfo& info = plan.opened->info();
  plan.name = {info.device, info.port};
  plan.location = {info.sysfs_path, info.port, info.netdev};
}

PortPlan plan_interface(const std::string& interface) {
  PortPlan plan{.kind = PortPlan::Kind::kInterface, .name = {interface, 1}, .open = [interface] {
                  return capture::open_af_packet_source(interface);
                }};
  try {
    open_to_learn_name(plan);
  } catch (const capture::OpenError&) {
    // The port tries for itself, and then gives the reason.
  }
  return plan;
}

PortPlan plan_file(const std::string& path) {
  PortPlan plan{.kind = PortPlan::Kind::kFile, .open = [path] { return capture::open_file_source(path); }};
  open_to_learn_name(plan);
  return plan;
}

}  // namespace

std::vector<PortPlan> PortFinder::find_first() {
  std::vector<PortPlan> plans;
  if (!sources_.file.empty()) {
    plans.push_back(plan_file(sources_.file));
    return plans;
  }
  device_names_ = capture::rdma_device_names();
  std::vector<std::string> interfaces;
  for (const std::string& word : sources_.interfaces) {
    const bool is_rdma_device = contains(device_names_, capture::PortPattern(word).literal().device);
    std::vector<std::string>& words = is_rdma_device ? sources_.devices.include : interfaces;
    if (!contains(words, word)) words.push_back(word);
  }
  if (interfaces.empty() || !sources_.devices.include.empty()) plans = plan_new_devices();
  for (const std::string& interface : interfaces) {
    PortPlan plan = plan_interface(interface);
    if (contains(planned_, plan.name)) plan.name.device = interface;
    planned_.push_back(plan.name);
    plans.push_back(std::move(plan));
  }
  return plans;
}

void PortFinder::open_first(std::vector<PortPlan> plans, const std::function<bool(const PortPlan&)>& paused,
                            const std::function<void(PortPlan)>& take) const {
  if (plans.empty()) expect_devices(sources_.wait.value_or(drivers_may_still_load()));
  std::optional<capture::OpenError> first_error;
  std::vector<std::string> left_out;
  std::vector<PortPlan> kept;
  const auto hand_over = [&] {
    for (PortPlan& plan : std::exchange(kept, {})) take(std::move(plan));
  };
  bool any_works = false;
  for (PortPlan& plan : plans) {
    try {
      if (!plan.opened && !paused(plan) && !sources_.wait.value_or(false)) plan.opened = plan.open();
      any_works = true;
    } catch (const capture::OpenError& error) {
      const bool may_come =
          error.kind() == capture::OpenError::Kind::kAbsent && plan.kind == PortPlan::Kind::kVerbs && !sources_.wait;
      if (plan.named_by_user && !may_come) throw;
      if (!first_error) first_error = error;
      if (!may_come) {
        left_out.emplace_back(error.what());
        continue;
      }
    }
    kept.push_back(std::move(plan));
    if (any_works) hand_over();
  }
  if (first_error && !any_works && !drivers_may_still_load()) throw Error(first_error->what());
  for (const std::string& why : left_out) log::warn("{}. Going on without it", why);
  hand_over();
}

std::vector<PortPlan> PortFinder::find_more() {
  std::vector<std::string> names = capture::rdma_device_names();
  if (names == device_names_) return {};
  device_names_ = std::move(names);
  return plan_new_devices();
}

std::vector<PortPlan> PortFinder::plan_new_devices() {
  const std::vector<capture::RdmaPort> present = capture::list_rdma_ports();
  std::vector<PortPlan> plans;
  for (const capture::PortName& name : capture::select_ports(sources_.devices, present)) {
    if (contains(planned_, name)) continue;
    planned_.push_back(name);
    PortPlan& plan = plans.emplace_back(plan_verbs(name, sources_.verbs));
    const std::vector<std::string>& words = sources_.devices.include;
    plan.named_by_user = !open_ended() || contains(words, name.device) || contains(words, name.to_string());
    for (const capture::RdmaPort& port : present) {
      if (port.name != name) continue;
      plan.location = {port.sysfs_path, name.port, port.netdev};
      plan.link_up = port.link_up;
      plan.link = port.infiniband ? wire::Link::kInfiniBand : wire::Link::kEthernet;
    }
  }
  return plans;
}

}  // namespace rocesniff::pipeline
