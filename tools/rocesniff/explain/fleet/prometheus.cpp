#include "explain/fleet/prometheus.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "explain/json_fields.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/units.h"

namespace rocesniff::tool {
namespace {

constexpr std::size_t kLargestAnswer = 64 * kMiB;
constexpr long kConnectSeconds = 10;
constexpr long kQuerySeconds = 60;

struct CurlCleanup {
  void operator()(CURL* handle) const { curl_easy_cleanup(handle); }
  void operator()(CURLU* url) const { curl_url_cleanup(url); }
  void operator()(curl_slist* list) const { curl_slist_free_all(list); }
  void operator()(char* text) const { curl_free(text); }
};

// Without the user and password, so that it can be printed.
std::string without_credentials(const std::string& url) {
  const std::unique_ptr<CURLU, CurlCleanup> parts(curl_url());
  char* text = nullptr;
  if (curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      curl_url_set(parts.get(), CURLUPART_USER, nullptr, 0) != CURLUE_OK ||
      curl_url_set(parts.get(), CURLUPART_PASSWORD, nullptr, 0) != CURLUE_OK ||
      curl_url_get(parts.get(), CURLUPART_URL, &text, 0) != CURLUE_OK) {
    throw UsageError("--prometheus: that is not a URL. Write one such as http://prometheus.example.com:9090");
  }
  return printable(std::unique_ptr<char, CurlCleanup>(text).get());
}

// People copy the address from a browser.
std::string base_url(std::string_view url) {
  url = trim(url.substr(0, url.find_first_of("?#")));
  while (url.ends_with('/')) url.remove_suffix(1);
  for (const std::string_view page : {"/graph", "/query", "/api/v1"}) {
    if (url.ends_with(page) && !url.substr(0, url.size() - page.size()).ends_with('/')) url.remove_suffix(page.size());
  }
  if (url.find("://") == url.npos) return "http://" + std::string(url);
  if (!url.starts_with("http://") && !url.starts_with("https://")) throw UsageError("--prometheus takes http or https");
  return std::string(url);
}

std::size_t append_body(const char* bytes, std::size_t /*one*/, std::size_t size, void* body) {
  std::string& text = *static_cast<std::string*>(body);
  if (text.size() + size > kLargestAnswer) return 0;
  text.append(bytes, size);
  return size;
}

std::string seconds_text(Nanos time) { return fmt::format("{}.{:03}", time / kSecond, time % kSecond / kMillisecond); }

Prometheus::Series read_series(const nlohmann::json& item) {
  constexpr double kLatestSecond = 9e9;  // Nanos can hold it.
  Prometheus::Series series{.labels = item.at("metric")};
  const auto add = [&](const nlohmann::json& sample) {
    const double seconds = std::clamp(sample.at(0).get<double>(), 0.0, kLatestSecond);
    const double value = std::strtod(sample.at(1).get_ref<const std::string&>().c_str(), nullptr);
    if (std::isfinite(value)) series.samples.push_back({std::llround(seconds * 1e3) * kMillisecond, value});
  };
  if (item.contains("value")) add(item["value"]);
  for (const nlohmann::json& sample : report::member(item, "values")) add(sample);
  return series;
}

}  // namespace

class Prometheus::Connection {
 public:
  struct Reply {
    long status = 0;
    std::string body;
  };

  explicit Connection(const Options& options)
      : url_(base_url(options.url)), name_(without_credentials(url_)), handle_(curl_easy_init()) {
    if (!handle_) throw Error("cannot set up libcurl");
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_TIMEOUT, kQuerySeconds + kConnectSeconds);
    set(CURLOPT_ACCEPT_ENCODING, "");
    set(CURLOPT_NETRC, CURL_NETRC_OPTIONAL);
    set(CURLOPT_WRITEFUNCTION, append_body);
    set(CURLOPT_ERRORBUFFER, error_);
    if (!options.ca_file.empty()) set(CURLOPT_CAINFO, options.ca_file.c_str());
    if (!options.cert_file.empty()) set(CURLOPT_SSLCERT, options.cert_file.c_str());
    if (!options.key_file.empty()) set(CURLOPT_SSLKEY, options.key_file.c_str());
    for (const std::string& header : options.headers) add_header(header);
    if (!options.token_file.empty()) {
      const std::optional<std::string> token = read_file(options.token_file);
      if (!token) throw Error(fmt::format("cannot read {}: {}", printable(options.token_file), errno_text(errno)));
      add_header(fmt::format("Authorization: Bearer {}", trim(*token)));
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  Reply post(const std::string& path, const std::map<std::string, std::string>& form) {
    std::string fields = fmt::format("timeout={}s", kQuerySeconds);
    for (const auto& [key, value] : form) {
      const std::unique_ptr<char, CurlCleanup> escaped(
          curl_easy_escape(handle_.get(), value.data(), static_cast<int>(value.size())));
      fields += fmt::format("&{}={}", key, escaped.get());
    }
    Reply reply;
    set(CURLOPT_URL, (url_ + path).c_str());
    set(CURLOPT_COPYPOSTFIELDS, fields.c_str());
    set(CURLOPT_WRITEDATA, &reply.body);
    const CURLcode result = curl_easy_perform(handle_.get());
    if (result == CURLE_WRITE_ERROR) fail("its answer is larger than " + format_size(kLargestAnswer));
    if (result != CURLE_OK) fail(error_[0] != '\0' ? error_ : curl_easy_strerror(result));
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &reply.status);
    return reply;
  }

  [[noreturn]] void fail(std::string_view why) const {
    constexpr std::size_t kLongestReason = 400;
    throw Error(fmt::format("Prometheus at {}: {}", name_, printable(why.substr(0, kLongestReason))));
  }

 private:
  template <typename T>
  void set(CURLoption option, T value) {
    if (const CURLcode result = curl_easy_setopt(handle_.get(), option, value); result != CURLE_OK) {
      fail(curl_easy_strerror(result));
    }
  }

  void add_header(const std::string& header) {
    if (header.find_first_of("\r\n") != header.npos || header.find(':') == header.npos) {
      throw UsageError("a token is one line, and a header is one line such as 'X-Scope-OrgID: gpu'");
    }
    headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
  }

  const std::string url_;
  const std::string name_;
  char error_[CURL_ERROR_SIZE] = {};
  std::unique_ptr<curl_slist, CurlCleanup> headers_;
  std::unique_ptr<CURL, CurlCleanup> handle_;
};

std::string Prometheus::Series::label(std::string_view name) const {
  const auto found = labels.find(name);
  return found == labels.end() ? "" : found->second;
}

Prometheus::Prometheus(const Options& options) : connection_(std::make_unique<Connection>(options)) {}
Prometheus::~Prometheus() = default;

std::vector<Prometheus::Series> Prometheus::query(const std::string& expression, Nanos time) {
  return post("/api/v1/query", {{"query", expression}, {"time", seconds_text(time)}});
}

std::vector<Prometheus::Series> Prometheus::query_range(const std::string& expression, Nanos from, Nanos to,
                                                        Nanos step) {
  // The last step falls on `to`.
  from = to - (to - from) / step * step;
  return post(
      "/api/v1/query_range",
      {{"query", expression}, {"start", seconds_text(from)}, {"end", seconds_text(to)}, {"step", seconds_text(step)}});
}

std::vector<Prometheus::Series> Prometheus::post(const std::string& path,
                                                 const std::map<std::string, std::string>& form) {
  const Connection::Reply reply = connection_->post(path, form);
  if (reply.status == 401 || reply.status == 403) {
    connection_->fail(fmt::format(
        "access was refused (HTTP {}). Put the user and password in ~/.netrc, or give --prometheus-token-file",
        reply.status));
  }
  const nlohmann::json answer = nlohmann::json::parse(reply.body, nullptr, false);
  if (string_at(answer, "status") == "error") {
    connection_->fail(fmt::format("{}: {}", string_at(answer, "errorType"), string_at(answer, "error")));
  }
  if (reply.status != 200 || string_at(answer, "status") != "success") {
    connection_->fail(fmt::format("{} did not answer as Prometheus does (HTTP {}). Check the scheme, port and path",
                                  path, reply.status));
  }
  try {
    for (const std::string warning : report::member(answer, "warnings")) {
      if (std::count(warnings_.begin(), warnings_.end(), warning) == 0) warnings_.push_back(warning);
    }
    std::vector<Series> found;
    for (const nlohmann::json& item : answer.at("data").at("result")) {
      if (Series series = read_series(item); !series.samples.empty()) found.push_back(std::move(series));
    }
    return found;
  } catch (const nlohmann::json::exception& error) {
    connection_->fail(fmt::format("its answer has an unknown form: {}", error.what()));
  }
}

// JSON's escapes are a subset of PromQL's, and dump() also replaces invalid UTF-8, which PromQL refuses.
std::string promql_string(std::string_view text) { return report::dump(text); }

std::string regex_escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("\\.+*?()|[]{}^$").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string promql_duration(Nanos duration) { return fmt::format("{}s", std::max<Nanos>(duration / kSecond, 1)); }

}  // namespace rocesniff::tool
