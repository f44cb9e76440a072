#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "rocesniff/pipeline/controller.h"
#include "rocesniff/serve/api/arguments.h"
#include "rocesniff/serve/api/history.h"
#include "rocesniff/serve/job_queue.h"

namespace rocesniff::serve {

struct Answer {
  enum class Outcome { kDone, kUnknown, kWrongUsage, kBusy, kFailed };

  Outcome outcome = Outcome::kDone;
  std::string text;  // JSON if it is done; otherwise why not.
};

// The requests that one front door takes. Each door has its own, so that a crowd at one does not hold up the other.
class Api {
 public:
  enum class Access { kReadOnly, kControl };

  Api(pipeline::Controller& controller, const History& history, Access access)
      : controller_(controller), history_(history), access_(access) {}

  // Never blocks. `reply` is called once, perhaps later and on another thread.
  void ask(std::string_view name, const Arguments& arguments, const std::function<void(Answer)>& reply);

 private:
  pipeline::Controller& controller_;
  const History& history_;
  Access access_;
  JobQueue tables_;
  JobQueue switches_;
  JobQueue snapshots_;
};

}  // namespace rocesniff::serve
