#include "rocesniff/serve/metrics/exporter.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace rocesniff::serve {

std::shared_ptr<const std::string> Exporter::render(const pipeline::Status& status, bool name_processes) {
  if (text_ && generation_ == status.generation && named_processes_ == name_processes) return text_;

  std::vector<PortView> ports;
  ports.reserve(status.ports.size());
  for (const pipeline::PortStatus& port : status.ports)
    ports.emplace_back(status, port).names_processes = name_processes;

  std::vector<prometheus::MetricFamily> collected(families_.size());
  for (std::size_t i = 0; i < families_.size(); ++i) {
    const Family& family = families_[i];
    Series series(family, collected[i]);
    if (family.of_daemon) {
      family.of_daemon(status, series);
      continue;
    }
    for (const PortView& port : ports) {
      series.set_port(port);
      family.of_port(port, series);
    }
  }
  generation_ = status.generation;
  named_processes_ = name_processes;
  text_ = std::make_shared<const std::string>(prometheus::TextSerializer().Serialize(collected));
  return text_;
}

}  // namespace rocesniff::serve
