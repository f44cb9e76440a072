#include "rocesniff/serve/http_routes.h"

#include <nlohmann/json.hpp>

#include "rocesniff/report/chart_js.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/net/tcp_socket.h"

namespace rocesniff::embedded {
extern const std::string_view kPageHtml, kPageStyle, kPageScript, kPageFormat, kPageCharts, kPageViews, kPageIcon;
}

namespace rocesniff::serve {
namespace {

constexpr const char* kPlainType = "text/plain; charset=utf-8";
constexpr const char* kScriptType = "text/javascript; charset=utf-8";
constexpr std::string_view kApiPrefix = "/api/";

struct PageFile {
  std::string_view path;
  const char* type;
  const std::string_view* content;
};

constexpr PageFile kPageFiles[] = {
    {"/", "text/html; charset=utf-8", &embedded::kPageHtml},
    {"/style.css", "text/css; charset=utf-8", &embedded::kPageStyle},
    {"/app.js", kScriptType, &embedded::kPageScript},
    {"/format.js", kScriptType, &embedded::kPageFormat},
    {"/charts.js", kScriptType, &embedded::kPageCharts},
    {"/views.js", kScriptType, &embedded::kPageViews},
    {"/chart.min.js", kScriptType, &embedded::kChartJs},
    {"/icon.svg", "image/svg+xml", &embedded::kPageIcon},
};

HttpResponse response_of(unsigned status, std::string body, const char* type = kPlainType) {
  return {.status = status, .content_type = type, .body = std::make_shared<std::string>(std::move(body))};
}

HttpResponse api_response(Answer answer) {
  constexpr std::array kStatuses{200U, 404U, 400U, 503U, 500U};  // By Answer::Outcome.
  if (answer.outcome != Answer::Outcome::kDone) answer.text = report::dump({{"error", answer.text}});
  return response_of(kStatuses.at(static_cast<std::size_t>(answer.outcome)), std::move(answer.text) + '\n',
                     "application/json");
}

}  // namespace

HttpRoutes::HttpRoutes(pipeline::Controller& controller, const History& history, bool loopback)
    : controller_(controller),
      history_(history),
      loopback_(loopback),
      api_(controller, history, Api::Access::kReadOnly) {}

void HttpRoutes::handle(const HttpRequest& request, const HttpReply& reply) {
  const std::string_view target = request.target;
  const std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));

  if (path == "/metrics") {
    return reply({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                  .body = exporter_.render(*controller_.status(), metric_names_)});
  }
  if (path == "/healthz") return reply(health());
  if (!page_) {
    return reply(response_of(404, "Only /metrics and /healthz are served here. --page on adds the page and /api/.\n"));
  }
  if (loopback_ && !is_literal_host(request.host)) {
    return reply(response_of(403, "On loopback, the page and /api/ answer only to localhost or an IP address.\n"));
  }
  if (path.starts_with(kApiPrefix)) {
    return api_.ask(path.substr(kApiPrefix.size()), Arguments::from_query(query),
                    [reply](Answer answer) { reply(api_response(std::move(answer))); });
  }
  for (const PageFile& file : kPageFiles) {
    if (path == file.path) return reply(response_of(200, std::string(*file.content), file.type));
  }
  reply(response_of(404, "Not found. There are /, /metrics, /healthz and /api/.\n"));
}

// A port that is down is no reason to restart the daemon, so it does not count here.
HttpResponse HttpRoutes::health() const {
  const bool healthy = controller_.status()->responsive && !history_.stale();
  return healthy ? response_of(200, "ok\n") : response_of(503, "the pipeline is stuck\n");
}

}  // namespace rocesniff::serve
