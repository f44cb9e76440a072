#include "rocesniff/serve/api/api.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "rocesniff/base/error.h"
#include "rocesniff/base/units.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/api/views.h"

namespace rocesniff::serve {
namespace {

using nlohmann::json;

json pause_ports(pipeline::Controller& controller, const Arguments& arguments) {
  arguments.allow_only({"device", "for"});
  std::optional<Nanos> duration;
  if (arguments.has("for")) duration = parse_duration(arguments.text("for"));
  if (duration == 0) throw UsageError("a pause must last longer than 0. Leave --for out to pause until `resume`.");
  return {{"ports", controller.pause(arguments.text("device"), duration)}};
}

json resume_ports(pipeline::Controller& controller, const Arguments& arguments) {
  arguments.allow_only({"device"});
  return {{"ports", controller.resume(arguments.text("device"))}};
}

json save_snapshot(pipeline::Controller& controller, const Arguments& arguments, Nanos asked) {
  arguments.allow_only({"note", "job"});
  json files = json::array();
  for (const store::SnapshotFile& saved : controller.snapshot(arguments.text("note"), arguments.text("job"), asked)) {
    json& file = files.emplace_back();
    file["path"] = saved.path;
    file["packets"] = saved.packets;
    file["device"] = saved.device;
    file["port"] = saved.port;
    file["first_time"] = format_time(saved.first_time);
    file["journal_time"] = format_time(saved.journal_time);
    file["last_time"] = format_time(saved.last_time);
  }
  return {{"files", files}};
}

Answer answer_from(const std::function<json()>& work) {
  try {
    return {.text = report::dump(work())};
  } catch (const UsageError& error) {
    return {Answer::Outcome::kWrongUsage, error.what()};
  } catch (const std::exception& error) {
    return {Answer::Outcome::kFailed, error.what()};
  }
}

}  // namespace

void Api::ask(std::string_view name, const Arguments& arguments, const std::function<void(Answer)>& reply) {
  const auto later = [this, &arguments, &reply](
                         JobQueue& jobs, const std::function<json(pipeline::Controller&, const Arguments&)>& work) {
    const auto job = [this, work, arguments, reply] {
      reply(answer_from([&] { return work(controller_, arguments); }));
    };
    if (!jobs.add(job)) reply({Answer::Outcome::kBusy, "the daemon has too many requests waiting. Try again."});
  };

  if (name == "status") return reply(answer_from([this] { return status_view(*controller_.status(), history_); }));
  if (name == "history") return reply(answer_from([this] { return history_view(history_); }));
  if (name == "findings") return later(tables_, findings_view);
  if (name == "connections") return later(tables_, connections_view);
  if (access_ == Access::kControl) {
    if (name == "pause") return later(switches_, pause_ports);
    if (name == "resume") return later(switches_, resume_ports);
    if (name == "snapshot") {
      return later(snapshots_, [asked = steady_now()](pipeline::Controller& controller, const Arguments& its) {
        return save_snapshot(controller, its, asked);
      });
    }
  }
  reply({Answer::Outcome::kUnknown,
         fmt::format("the daemon knows no '{}'. It has status, history, findings and connections.", name)});
}

}  // namespace rocesniff::serve
