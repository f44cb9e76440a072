#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rocesniff/serve/metrics/family.h"

namespace rocesniff::serve {

// Turns a Status into Prometheus's text format. Owned by one thread.
class Exporter {
 public:
  std::shared_ptr<const std::string> render(const pipeline::Status& status);

 private:
  // A family's text with the values cut out. prometheus-cpp takes microseconds for each series, and from one scrape to
  // the next the labels seldom change, so it runs only when they have.
  struct Form {
    struct Line {
      std::string head;   // `name{labels} `
      std::size_t value;  // An index into Series::values.
    };

    std::string label_values;
    std::size_t values = 0;
    std::string comments;
    std::vector<Line> lines;
  };

  static Form form_of(const Family& family, const Series& series);
  static void append(const Family& family, const Series& series, Form& form, std::string& out);

  std::vector<Family> families_ = metric_families();
  std::vector<Form> forms_{families_.size()};
  std::uint64_t generation_ = 0;
  std::shared_ptr<const std::string> text_;
};

}  // namespace rocesniff::serve
