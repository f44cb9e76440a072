#include "rocesniff/serve/metrics/family.h"

#include <algorithm>
#include <tuple>

#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

std::string joined(Series::Labels labels) {
  std::string text;
  for (const std::string_view value : labels) text.append(value).push_back('\0');
  text.pop_back();
  return text;
}

PortView::Flow label_flow(const host::OwnerTable& owners, const pipeline::PortStatus& port,
                          const analysis::FlowSeries& series) {
  PortView::Flow flow{.labels = joined({series.src.to_string(), series.dst.to_string(), wire::format_qp(series.qp)}),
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
      labels(joined({printable(own.device), std::to_string(own.port)})) {
  std::vector<const analysis::FlowSeries*> in_order;
  in_order.reserve(own.traffic->series.size());
  for (const analysis::FlowSeries& series : own.traffic->series) in_order.push_back(&series);
  std::sort(in_order.begin(), in_order.end(), [](const auto* a, const auto* b) {
    return std::tie(a->src, a->dst, a->qp) < std::tie(b->src, b->dst, b->qp);
  });
  flows.reserve(in_order.size() + 1);
  for (const analysis::FlowSeries* series : in_order) flows.push_back(label_flow(*whole.owners, own, *series));
  flows.push_back({.labels = joined({"other", "other", "other"}), .counts = &own.traffic->other});
}

void Series::clear() {
  label_values.clear();
  values.clear();
  port_ = nullptr;
}

void Series::add(Labels labels, const analysis::Histogram& histogram) {
  add_labels(labels);
  values.push_back(static_cast<double>(histogram.count()));
  values.push_back(to_seconds(histogram.sum));
  std::uint64_t so_far = 0;
  for (std::size_t bucket = 0; bucket < analysis::Histogram::kBounds; ++bucket) {
    so_far += histogram.buckets[bucket];
    values.push_back(static_cast<double>(so_far));
  }
}

void Series::add_labels(Labels labels) {
  if (port_ != nullptr) label_values.append(port_->labels).push_back('\0');
  for (const std::string_view value : labels) label_values.append(value).push_back('\0');
}

}  // namespace rocesniff::serve
