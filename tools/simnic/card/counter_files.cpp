// A counter's file is made up to date as it is opened, and costs firmware commands, as a card's does.
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "card/entry.h"

namespace rocesniff::simnic {

int refresh_counter_file(std::string_view path) {
  Host* host = Host::started();
  if (host == nullptr || !path.starts_with(host->sysfs_root()) || path.find("counters/") == std::string_view::npos)
    return 0;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  for (Device& device : host->devices()) {
    Lock lock = device.lock();
    for (Port& port : device.ports) {
      if (!path.starts_with(fmt::format("{}/ports/{}/", device.folder().path(), port.settings.name.port))) continue;
      const auto counter = std::ranges::find(port.counters.all(), name, &Counter::name);
      if (!device.plugged() || counter == port.counters.all().end() || counter->state == Counter::State::kMissing)
        return 0;
      const int error = counter->state == Counter::State::kUnreadable ? EIO : 0;
      const Nanos cost = port.charge_read(counter->place);
      device.catch_up();
      device.publish_counters(&lock);
      std::this_thread::sleep_for(std::chrono::nanoseconds(cost));
      return error;
    }
  }
  return 0;
}

}  // namespace rocesniff::simnic
