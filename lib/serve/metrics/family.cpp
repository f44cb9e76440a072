#include "rocesniff/serve/metrics/family.h"

#include <prometheus/metric_family.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>

#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

PortView::Flow label_flow(const host::OwnerTable& owners, const pipeline::PortStatus& port,
                          const analysis::FlowSeries& series) {
  PortView::Flow flow{.src = series.src.to_string(),
                      .dst = series.dst.to_string(),
                      .qp = wire::format_qp(series.qp),
                      .counts = &series.counts};
  if (series.direction == wire::Direction::kUnknown) return flow;
  const bool sent = series.direction == wire::Direction::kTx;
  const analysis::Endpoint sender{series.src, series.src_qp};
  const analysis::Endpoint receiver{series.dst, series.qp};
  flow.local_address = sent ? series.src : series.dst;
  flow.owner = pipeline::find_owner(owners, port.device, port.port, sent ? sender : receiver, sent ? receiver : sender);
  return flow;
}

}  // namespace

PortView::PortView(const pipeline::Status& whole, const pipeline::PortStatus& own)
    : daemon(whole),
      status(own),
      totals(own.traffic->totals),
      device(printable(own.device)),
      port(std::to_string(own.port)) {
  std::vector<const analysis::FlowSeries*> in_order;
  in_order.reserve(own.traffic->series.size());
  for (const analysis::FlowSeries& series : own.traffic->series) in_order.push_back(&series);
  std::sort(in_order.begin(), in_order.end(), [](const auto* a, const auto* b) {
    return std::tie(a->src, a->dst, a->qp) < std::tie(b->src, b->dst, b->qp);
  });
  flows.reserve(in_order.size() + 1);
  for (const analysis::FlowSeries* series : in_order) flows.push_back(label_flow(*whole.owners, own, *series));
  flows.push_back({.src = "other", .dst = "other", .qp = "other", .counts = &own.traffic->other});
}

Series::Series(const Family& family, prometheus::MetricFamily& out) : family_(family), out_(out) {
  using prometheus::MetricType;
  constexpr std::array kTypes{MetricType::Counter, MetricType::Gauge, MetricType::Histogram};  // By Family::Type.
  out = {.name = family.name, .help = family.help, .type = kTypes.at(static_cast<std::size_t>(family.type))};
}

void Series::add(Labels labels, const analysis::Histogram& histogram, std::size_t step) {
  prometheus::ClientMetric::Histogram& out = add_labelled(labels).histogram;
  out = {.sample_count = histogram.count(), .sample_sum = to_seconds(histogram.sum)};
  std::uint64_t so_far = 0;
  for (std::size_t bucket = 0; bucket < analysis::Histogram::kBounds; ++bucket) {
    so_far += histogram.buckets[bucket];
    if (bucket % step == 0) out.bucket.push_back({so_far, to_seconds(analysis::Histogram::upper_bound(bucket))});
  }
}

void Series::add_number(Labels labels, double value) {
  prometheus::ClientMetric& metric = add_labelled(labels);
  (family_.type == Family::Type::kCounter ? metric.counter.value : metric.gauge.value) = value;
}

prometheus::ClientMetric& Series::add_labelled(Labels labels) {
  if (labels.size() + (port_ != nullptr ? 2 : 0) != family_.labels.size()) {
    throw std::logic_error(family_.name + ": its row in the table of metrics adds a series with the wrong labels");
  }
  prometheus::ClientMetric& metric = out_.metric.emplace_back();
  metric.label.reserve(family_.labels.size());
  const auto append = [&](std::string_view value) {
    metric.label.push_back({family_.labels[metric.label.size()], std::string(value)});
  };
  if (port_ != nullptr) {
    append(port_->device);
    append(port_->port);
  }
  for (const std::string_view value : labels) append(value);
  return metric;
}

}  // namespace rocesniff::serve
