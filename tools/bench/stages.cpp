// The daemon's stages one after another on one thread, each timed. Prints nanoseconds a packet as JSON.

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/base/cpu_time.h"
#include "rocesniff/capture/verbs/verbs_source.h"
#include "rocesniff/cli/command.h"
#include "rocesniff/store/store.h"

namespace rocesniff::bench {
namespace {

int time_stages(std::uint64_t wanted, const std::string& dir, const capture::VerbsOptions& card) {
  store::Store store({.dir = dir});
  store::PortJournal& journal = store.add_port("bench", 1, true);
  analysis::Tracker tracker;
  const std::unique_ptr<capture::Source> source = capture::open_verbs_source(card);
  const wire::DecodeOptions options{.local = source->service().local.value_or(wire::LocalIdentity{})};

  std::array<wire::Frame, capture::kBatchFrames> all_frames;
  std::array<wire::Packet, capture::kBatchFrames> all_packets{};
  std::array<analysis::Tag, capture::kBatchFrames> all_tags;
  std::vector<analysis::QuietConnection> quiet;
  Nanos capturing = 0, decoding = 0, tracking = 0, journaling = 0;
  const Nanos other_threads_before = process_cpu_time() - thread_cpu_time();
  Nanos mark = steady_now();
  const auto charge = [&mark](Nanos& stage) {
    const Nanos before = std::exchange(mark, steady_now());
    stage += mark - before;
  };

  std::uint64_t taken = 0;
  while (taken < wanted) {
    const capture::Poll poll = source->poll(all_frames);
    if (poll.count == 0) {
      ::usleep(500);
      mark = steady_now();  // Waiting for the card is not work.
      continue;
    }
    const auto frames = std::span(all_frames).first(poll.count);
    const auto packets = std::span(all_packets).first(poll.count);
    const auto tags = std::span(all_tags).first(poll.count);
    charge(capturing);
    wire::decode(frames, options, packets);
    charge(decoding);
    tracker.consume(frames, packets, tags);
    tracker.take_quiet(quiet);
    charge(tracking);
    journal.append(poll.link, frames, packets, tags, poll.system_offset);
    journal.note_quiet(quiet);
    quiet.clear();
    charge(journaling);
    source->release(poll.token);
    taken += poll.count;
  }
  source->detach();
  store.close();
  const Nanos writing = process_cpu_time() - thread_cpu_time() - other_threads_before;

  const auto each = [](Nanos time, std::uint64_t packets) {
    return static_cast<double>(time) / static_cast<double>(packets);
  };
  fmt::print(R"({{"capture": {}, "decode": {}, "track": {}, "journal": {}, "write": {}}})"
             "\n",
             each(capturing, taken), each(decoding, taken), each(tracking, taken), each(journaling, taken),
             each(writing, journal.counts().written));
  return 0;
}

}  // namespace
}  // namespace rocesniff::bench

int main(int argc, char** argv) {
  std::uint64_t count = 0;
  std::string dir, mode = "auto", rings = "direct";
  return rocesniff::cli::run("bench-stages", "Times each stage.", argc, argv, [&](rocesniff::cli::Command command) {
    command.count("--count", count, "Frames to take", 1).required();
    command.text("--dir", "DIR", dir, "Where the files go").required();
    command.text("--mode", "MODE", mode, "As for rocesniffd");
    command.text("--rings", "WAY", rings, "As for rocesniffd");
    command.on_run([&] {
      using namespace rocesniff::capture;
      return rocesniff::bench::time_stages(
          count, dir, {.port = {"mlx5_0", 1}, .mode = parse_mode(mode), .rings = parse_rings(rings)});
    });
  });
}
