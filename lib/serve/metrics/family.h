#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/analysis/totals.h"
#include "rocesniff/pipeline/status.h"

namespace prometheus {
struct ClientMetric;
struct MetricFamily;
}  // namespace prometheus

namespace rocesniff::serve {

struct Family;

// One port as a scrape sees it, with the labels that several families share worked out once.
struct PortView {
  struct Flow {
    std::string src;
    std::string dst;
    std::string qp;
    const analysis::SeriesCounts* counts = nullptr;
    std::optional<wire::Address> local_address;  // Absent if its direction is not known.
    const host::OwnedQp* owner = nullptr;
  };

  PortView(const pipeline::Status& whole, const pipeline::PortStatus& own);

  const pipeline::Status& daemon;
  const pipeline::PortStatus& status;
  const analysis::Totals& totals;
  std::string device;
  std::string port;
  bool names_processes = true;
  std::vector<Flow> flows;  // In order, and `other` last.
};

// The series of one family in one scrape. Label values are given in the order of the family's labels.
class Series {
 public:
  using Labels = std::initializer_list<std::string_view>;

  Series(const Family& family, prometheus::MetricFamily& out);

  // Later series start with this port's `device` and `port`.
  void set_port(const PortView& port) { port_ = &port; }

  template <typename Number>
  void add(Labels labels, Number value) {
    add_number(labels, static_cast<double>(value));
  }
  // What is not known is absent, not 0.
  template <typename Number>
  void add(Labels labels, const std::optional<Number>& value) {
    if (value) add(labels, *value);
  }
  // Gives every `step`th bucket.
  void add(Labels labels, const analysis::Histogram& histogram, std::size_t step = 1);

 private:
  void add_number(Labels labels, double value);
  prometheus::ClientMetric& add_labelled(Labels labels);

  const Family& family_;
  prometheus::MetricFamily& out_;
  const PortView* port_ = nullptr;
};

struct Family {
  enum class Type { kCounter, kGauge, kHistogram };

  std::string name;
  Type type;
  std::vector<std::string> labels;
  std::string help;
  // It has one of these two.
  std::function<void(const PortView&, Series&)> of_port;
  std::function<void(const pipeline::Status&, Series&)> of_daemon;
};

// Every metric. docs/metrics.md lists them, and a test keeps it true.
std::vector<Family> metric_families();

}  // namespace rocesniff::serve
