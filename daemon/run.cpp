#include "run.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "config_file.h"
#include "heap.h"
#include "progress.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/signals.h"
#include "rocesniff/pipeline/pipeline.h"
#include "rocesniff/pipeline/threads.h"

namespace rocesniff::service {
namespace {

// Better now than after a day's capture.
void check_summary_path(const std::string& summary) {
  if (summary.empty() || summary == "-" || access(summary.c_str(), W_OK) == 0) return;
  if (access(std::filesystem::absolute(summary).parent_path().c_str(), W_OK) != 0) {
    throw Error(fmt::format("cannot write {}: {}. Give --summary another place", summary, errno_text(errno)));
  }
}

void announce(const Settings& settings, const serve::Server& server) {
  const store::StoreOptions& store = settings.pipeline.store;
  const capture::VerbsOptions& verbs = settings.pipeline.sources.verbs;
  if (verbs.whole_frames_wanted && verbs.mode == capture::Mode::kHeaders) {
    log::warn("-s asks for more than the slice, so whole frames are copied although the mode is headers");
  }
  const std::string folder = std::filesystem::absolute(store.dir).lexically_normal();
  const std::string kept = !store.snaplen        ? "headers only"
                           : *store.snaplen == 0 ? "whole packets"
                                                 : fmt::format("{} bytes of each packet", *store.snaplen);
  if (store.output == store::Output::kRotating) {
    log::info("files: {} ({}; {} each, {} in all)", folder, kept, format_size(store.settings.rotate_size),
              format_size(store.settings.disk_budget));
  } else if (store.output == store::Output::kSingleFile) {
    log::info("file: {} ({})", store.file == "-" ? "standard output" : store.file, kept);
  } else {
    log::info("files: none");
  }
  if (store.incidents && store.output != store::Output::kRotating) log::info("incidents: {}/incidents", folder);
  if (!server.control_path().empty()) log::info("control: {}", server.control_path());
  if (settings.server.tls && !server.url().empty()) log::info("{}", settings.server.tls->describe());
  if (server.serves_page() && !server.url().empty()) log::info("page: {}/", server.url());
  if (!server.url().empty()) log::info("metrics: {}/metrics", server.url());
}

void reload(const Invocation& invocation, const Assignments& running, pipeline::Pipeline& pipeline,
            serve::Server& server) {
  pipeline.rotate();
  if (invocation.config_file.empty()) log::info("starting new files");
  try {
    const Assignments wanted = invocation.load();
    const Settings settings = resolve(wanted);
    server.reconfigure(settings.server);
    pipeline.reconfigure(settings.pipeline.settings, settings.pipeline.store.settings);
    if (settings.server.tls) log::info("{}", settings.server.tls->describe());
    if (const std::vector<std::string_view> names = needing_restart(running, wanted); !names.empty()) {
      log::warn("only a restart applies the change to: {}", fmt::join(names, ", "));
    }
    if (!invocation.config_file.empty()) log::info("reloaded {}", invocation.config_file);
  } catch (const Error& error) {
    log::error("{}\nThe settings stay as they were", error.what());
  }
}

int conclude(const Settings& settings, const pipeline::Status& last, const std::string& read_failure) {
  log::info("{}", describe_counts(last));
  if (!settings.summary_file.empty()) write_file(settings.summary_file, summary_json(last));
  if (!read_failure.empty()) throw Error(read_failure);
  const bool copy_is_short = !settings.pipeline.sources.file.empty() && last.ports.front().writes.dropped > 0;
  return (last.disk.writer.failed || copy_is_short) && !last.disk.writer.reader_left ? 1 : 0;
}

}  // namespace

Assignments Invocation::load() const {
  return merge(config_file.empty() ? Assignments() : read_config(config_file), flags);
}

int run(const Invocation& invocation) {
  log::set_format(log_format_in(invocation.flags));  // For mistakes in the file.
  const Assignments assignments = invocation.load();
  log::set_format(log_format_in(assignments));
  const Settings settings = resolve(assignments);
  check_outputs(
      {{"-w", settings.pipeline.store.file, Content::kCapture}, {"--summary", settings.summary_file, Content::kText}},
      {settings.pipeline.sources.file, invocation.config_file, settings.tls.certificate, settings.tls.key,
       settings.tls.client_ca});
  check_summary_path(settings.summary_file);
  pipeline::run_modestly(settings.nice, settings.cpus);

  HeapTrimmer heap;
  Signals signals;
  // The folder and the addresses come before the card, so that a second daemon is refused before it can do harm.
  const std::unique_ptr<pipeline::Pipeline> pipeline = pipeline::Pipeline::make(settings.pipeline);
  serve::Server server(settings.server, *pipeline);
  pipeline->start();
  announce(settings, server);

  Progress progress;
  progress.ready();
  const Nanos started = steady_now();
  for (auto status = pipeline->status(); !signals.stop_asked(); status = pipeline->step(signals.fd())) {
    if (signals.take_hangup()) reload(invocation, assignments, *pipeline, server);
    progress.update(*status);
    heap.tick(steady_now());
    const bool input_ended = !status->ports.empty() && status->all_ended();
    if (input_ended && (!settings.stay || !pipeline->read_failure().empty())) break;
    if (pipeline->reached_packet_limit() || status->disk.writer.failed) break;
    if (settings.duration && steady_now() - started >= *settings.duration) break;
  }
  progress.stopping();
  // At a file's end, stop() waits for the output's reader, so a request to stop may still come.
  const pipeline::Periodic listener("signals", 100 * kMillisecond, [&] {
    if (signals.stop_asked()) pipeline->hurry();
  });
  const std::shared_ptr<const pipeline::Status> last = pipeline->stop();
  return conclude(settings, *last, pipeline->read_failure());
}

}  // namespace rocesniff::service
