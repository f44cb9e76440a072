#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/base/time.h"

namespace rocesniff::tool {

// A client of Prometheus's HTTP API.
class Prometheus {
 public:
  struct Options {
    std::string url;  // It may hold a path prefix, and a user and password.
    std::string token_file;
    std::string ca_file;
    std::string cert_file;
    std::string key_file;
    std::vector<std::string> headers;
  };

  struct Sample {
    Nanos time = 0;
    double value = 0;
  };

  struct Series {
    std::map<std::string, std::string, std::less<>> labels;
    std::vector<Sample> samples;  // Oldest first; never empty.

    std::string label(std::string_view name) const;
    double value() const { return samples.back().value; }
  };

  explicit Prometheus(const Options& options);
  ~Prometheus();

  // Both throw Error, with the server's own words if it gave any.
  std::vector<Series> query(const std::string& expression, Nanos time);
  std::vector<Series> query_range(const std::string& expression, Nanos from, Nanos to, Nanos step);
  // The server's, each once. An answer that came with one may be incomplete.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  class Connection;

  std::vector<Series> post(const std::string& path, const std::map<std::string, std::string>& form);

  std::unique_ptr<Connection> connection_;
  std::vector<std::string> warnings_;
};

// PromQL for any text: a string literal, and a part of a regular expression that matches just that text.
std::string promql_string(std::string_view text);
std::string regex_escaped(std::string_view text);
// "90s", at least one second.
std::string promql_duration(Nanos duration);

}  // namespace rocesniff::tool
