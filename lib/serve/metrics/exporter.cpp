#include "rocesniff/serve/metrics/exporter.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <charconv>

#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

prometheus::ClientMetric::Histogram to_prometheus(const analysis::Histogram& histogram) {
  prometheus::ClientMetric::Histogram out{.sample_count = histogram.count(), .sample_sum = to_seconds(histogram.sum)};
  std::uint64_t so_far = 0;
  for (std::size_t bucket = 0; bucket < analysis::Histogram::kBounds; ++bucket) {
    so_far += histogram.buckets[bucket];
    out.bucket.push_back({so_far, to_seconds(analysis::Histogram::upper_bound(bucket))});
  }
  return out;
}

// Counters and gauges come out as 0.
std::string serialize(const Family& family, const Series& series) {
  using prometheus::MetricType;
  constexpr std::array kTypes{MetricType::Counter, MetricType::Gauge, MetricType::Histogram};
  std::vector<prometheus::MetricFamily> one{
      {.name = family.name, .help = family.help, .type = kTypes.at(static_cast<std::size_t>(family.type))}};
  std::vector<prometheus::ClientMetric>& metrics = one.front().metric;
  metrics.resize(series.values.size() + series.histograms.size());

  const std::vector<std::string_view> values = split(series.label_values, '\0');
  std::size_t next = 0;
  for (prometheus::ClientMetric& metric : metrics) {
    for (const std::string& label : family.labels) metric.label.push_back({label, std::string(values.at(next++))});
  }
  for (std::size_t i = 0; i < series.histograms.size(); ++i)
    metrics[i].histogram = to_prometheus(*series.histograms[i]);
  return prometheus::TextSerializer().Serialize(one);
}

void append_number(double value, std::string& out) {
  std::array<char, 32> digits{};
  const bool whole = value >= 0 && value < 0x1p63 && value == static_cast<double>(static_cast<std::int64_t>(value));
  const auto end = whole ? std::to_chars(digits.begin(), digits.end(), static_cast<std::int64_t>(value))
                         : std::to_chars(digits.begin(), digits.end(), value);
  out.append(digits.begin(), end.ptr);
}

}  // namespace

std::shared_ptr<const std::string> Exporter::render(const pipeline::Status& status) {
  if (text_ && generation_ == status.generation) return text_;

  std::vector<PortView> ports;
  ports.reserve(status.ports.size());
  for (const pipeline::PortStatus& port : status.ports) ports.emplace_back(status, port);

  std::string text;
  text.reserve(text_ ? text_->size() + text_->size() / 8 : 0);
  for (std::size_t i = 0; i < families_.size(); ++i) {
    const Family& family = families_[i];
    Series series;
    if (family.of_daemon) {
      family.of_daemon(status, series);
    } else {
      for (const PortView& port : ports) {
        series.set_port(&port);
        family.of_port(port, series);
      }
    }
    append(family, series, forms_[i], text);
  }
  generation_ = status.generation;
  text_ = std::make_shared<const std::string>(std::move(text));
  return text_;
}

void Exporter::append(const Family& family, const Series& series, Form& form, std::string& out) {
  if (family.type == Family::Type::kHistogram) {
    out += serialize(family, series);
    return;
  }
  if (form.comments.empty() || form.label_values != series.label_values || form.heads.size() != series.values.size()) {
    form = {.label_values = series.label_values};
    const std::string text = serialize(family, series);
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with('#')) {
        form.comments.append(line).push_back('\n');
      } else if (!line.empty()) {
        form.heads.emplace_back(line.substr(0, line.rfind(' ') + 1));
      }
    }
  }
  out += form.comments;
  for (std::size_t i = 0; i < series.values.size(); ++i) {
    out += form.heads[i];
    append_number(series.values[i], out);
    out += '\n';
  }
}

}  // namespace rocesniff::serve
