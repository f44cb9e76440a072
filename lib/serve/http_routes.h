#pragma once

#include <atomic>

#include "rocesniff/serve/api/api.h"
#include "rocesniff/serve/metrics/exporter.h"
#include "rocesniff/serve/net/servers.h"

namespace rocesniff::serve {

// What each path answers. Owned by the HTTP thread; any thread may call page() and the setters.
class HttpRoutes {
 public:
  HttpRoutes(pipeline::Controller& controller, const History& history, bool loopback);

  void handle(const HttpRequest& request, const HttpReply& reply);

  bool page() const { return page_; }
  void set_page(std::optional<bool> page) { page_ = page.value_or(loopback_); }
  void set_metric_names(bool on) { metric_names_ = on; }

 private:
  HttpResponse health() const;

  pipeline::Controller& controller_;
  const History& history_;
  bool loopback_;
  std::atomic<bool> page_ = false;
  std::atomic<bool> metric_names_ = false;
  Exporter exporter_;
  Api api_;
};

}  // namespace rocesniff::serve
