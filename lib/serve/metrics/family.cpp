#include "rocesniff/serve/metrics/family.h"

#include <map>
#include <tuple>

#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

void add_counts(analysis::SeriesCounts& sum, const analysis::SeriesCounts& more) {
  sum.packets += more.packets;
  sum.bytes += more.bytes;
  sum.cnp += more.cnp;
  sum.ce += more.ce;
  sum.icrc_errors += more.icrc_errors;
  sum.resent += more.resent;
  sum.naks += more.naks;
}

PortView::Flow label_flow(const host::OwnerTable& owners, const pipeline::PortStatus& port,
                          const analysis::FlowSeries& series) {
  PortView::Flow flow{.src = series.src.to_string(),
                      .dst = series.dst.to_string(),
                      .qp = wire::format_qp(series.qp),
                      .counts = series.counts};
  if (series.direction == wire::Direction::kUnknown) return flow;
  const bool sent = series.direction == wire::Direction::kTx;
  const analysis::Endpoint sender{series.src, series.src_qp};
  const analysis::Endpoint receiver{series.dst, series.qp};
  flow.local_address = sent ? flow.src : flow.dst;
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
  // Two flows have the same labels when a QP number is used again, and Prometheus takes each series only once.
  std::map<std::tuple<wire::Address, wire::Address, std::uint32_t>, analysis::FlowSeries> distinct;
  for (const analysis::FlowSeries& series : own.traffic->series) {
    const auto [entry, is_new] = distinct.try_emplace({series.src, series.dst, series.qp}, series);
    if (!is_new) add_counts(entry->second.counts, series.counts);
  }
  flows.reserve(distinct.size() + 1);
  for (const auto& entry : distinct) flows.push_back(label_flow(*whole.owners, own, entry.second));
  flows.push_back({.src = "other", .dst = "other", .qp = "other", .counts = own.traffic->other});
}

void Series::add_labels(Labels labels) {
  const auto append = [this](std::string_view value) { label_values.append(value).push_back('\0'); };
  if (port_ != nullptr) {
    append(port_->device);
    append(port_->port);
  }
  for (const std::string_view value : labels) append(value);
}

}  // namespace rocesniff::serve
