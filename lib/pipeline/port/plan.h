#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rocesniff/capture/source.h"
#include "rocesniff/host/port_counters.h"
#include "rocesniff/pipeline/options.h"

namespace rocesniff::pipeline {

// A port to capture on, and how to open it again and again.
struct PortPlan {
  enum class Kind { kVerbs, kInterface, kFile };

  Kind kind = Kind::kVerbs;
  capture::PortName name;
  host::PortLocation location;  // As far as it is known before opening.
  wire::Link link = wire::Link::kEthernet;
  bool link_up = true;
  bool named_by_user = true;  // Otherwise a glob matched it.
  std::function<std::unique_ptr<capture::Source>()> open;
  std::unique_ptr<capture::Source> opened;  // Where opening was the only way to learn its name.
};

// Turns the user's words into ports. Owned by one thread at a time.
class PortFinder {
 public:
  explicit PortFinder(Sources sources) : sources_(std::move(sources)) {}

  // All the ports there are now. Throws Error or UsageError.
  std::vector<PortPlan> find_first();
  // Opens them, and gives each to `take` at once, since a queue that nobody polls soon overflows. Throws Error for what
  // is most likely a mistake. An absent device is left to be waited for if another port works or no driver has loaded
  // yet, and so is everything if the user said to wait.
  void open_first(std::vector<PortPlan> plans, const std::function<bool(const PortPlan&)>& paused,
                  const std::function<void(PortPlan)>& take) const;
  // Whether find_more() can ever give any.
  bool open_ended() const { return sources_.devices.open_ended(); }
  // Ports that have appeared since.
  std::vector<PortPlan> find_more();

 private:
  std::vector<PortPlan> plan_new_devices();

  Sources sources_;
  std::vector<std::string> device_names_;
  std::vector<capture::PortName> planned_;
};

}  // namespace rocesniff::pipeline
