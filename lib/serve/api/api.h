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

// Answers requests. HTTP and the control socket each have their own, so that a busy one does not delay the other.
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
