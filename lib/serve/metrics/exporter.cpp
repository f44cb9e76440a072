#include "rocesniff/serve/metrics/exporter.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <charconv>
#include <stdexcept>

#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

void number_values(prometheus::ClientMetric& metric, std::size_t first, bool histogram) {
  metric.counter.value = metric.gauge.value = static_cast<double>(first);
  if (!histogram) return;
  metric.histogram = {.sample_count = first, .sample_sum = static_cast<double>(first + 1)};
  for (std::size_t bucket = 0; bucket < analysis::Histogram::kBounds; ++bucket) {
    metric.histogram.bucket.push_back({first + 2 + bucket, to_seconds(analysis::Histogram::upper_bound(bucket))});
  }
}

// In place of each value stands its index in `series.values`.
std::string serialize(const Family& family, const Series& series) {
  using prometheus::MetricType;
  constexpr std::array kTypes{MetricType::Counter, MetricType::Gauge, MetricType::Histogram};
  std::vector<prometheus::MetricFamily> one{
      {.name = family.name, .help = family.help, .type = kTypes.at(static_cast<std::size_t>(family.type))}};
  std::vector<prometheus::ClientMetric>& metrics = one.front().metric;
  const bool histogram = family.type == Family::Type::kHistogram;
  const std::size_t values_each = histogram ? Series::kHistogramValues : 1;
  metrics.resize(series.values.size() / values_each);

  const std::vector<std::string_view> labels = split(series.label_values, '\0');
  if (labels.size() - 1 != metrics.size() * family.labels.size()) {
    throw std::logic_error(family.name +
                           ": its row in the table of metrics adds series that do not fit its labels or type");
  }
  std::size_t next = 0;
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    for (const std::string& name : family.labels) metrics[i].label.push_back({name, std::string(labels[next++])});
    number_values(metrics[i], i * values_each, histogram);
  }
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
  Series series;
  for (std::size_t i = 0; i < families_.size(); ++i) {
    const Family& family = families_[i];
    series.clear();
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

Exporter::Form Exporter::form_of(const Family& family, const Series& series) {
  Form form{.label_values = series.label_values, .values = series.values.size()};
  const std::string text = serialize(family, series);
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with('#')) {
      form.comments.append(line).push_back('\n');
    } else if (!line.empty()) {
      const std::size_t head = line.rfind(' ') + 1;
      const auto index = static_cast<std::size_t>(std::stod(std::string(line.substr(head))));
      form.lines.push_back({std::string(line.substr(0, head)), index});
    }
  }
  return form;
}

void Exporter::append(const Family& family, const Series& series, Form& form, std::string& out) {
  if (form.comments.empty() || form.label_values != series.label_values || form.values != series.values.size()) {
    form = form_of(family, series);
  }
  out += form.comments;
  for (const Form::Line& line : form.lines) {
    out += line.head;
    append_number(series.values.at(line.value), out);
    out += '\n';
  }
}

}  // namespace rocesniff::serve
