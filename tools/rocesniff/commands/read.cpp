#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>

#include "inputs.h"
#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/capture/file/survey.h"
#include "rocesniff/storage/print.h"
#include "rocesniff/store/extract/choose.h"
#include "rocesniff/wire/print/printer.h"
#include "selection.h"
#include "storage_messages.h"

namespace rocesniff::tool {
namespace {

struct ReadOptions {
  Inputs inputs;
  Selection selection;
  bool json = false;
  bool verbose = false;
  bool addresses = false;
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();

  wire::PrintStyle style() const {
    if (json) return wire::PrintStyle::kJson;
    return verbose ? wire::PrintStyle::kVerbose : wire::PrintStyle::kTerse;
  }
};

// Frames that get no line, but that the reader should hear of.
class Unprinted {
 public:
  void add(const wire::Packet& packet) {
    if (packet.kind == wire::FrameKind::kMalformed) ++malformed_;
    if (packet.kind != wire::FrameKind::kPause) return;
    if (packet.has(wire::Packet::kLinkPause)) ++link_pauses_;
    for (std::size_t priority = 0; priority < pauses_.size(); ++priority) {
      pauses_[priority] += packet.pause_priorities >> priority & 1;
    }
  }

  void tell() const {
    if (malformed_ != 0) log::warn("not shown: {} with RDMA framing but no whole BTH", count_of(malformed_, "frame"));
    if (link_pauses_ != 0) log::info("{} for the whole link", count_of(link_pauses_, "pause frame"));
    for (std::size_t priority = 0; priority < pauses_.size(); ++priority) {
      if (pauses_[priority] != 0)
        log::info("{} for priority {}", count_of(pauses_[priority], "PFC pause frame"), priority);
    }
  }

 private:
  std::uint64_t malformed_ = 0;
  std::uint64_t link_pauses_ = 0;
  std::array<std::uint64_t, 8> pauses_{};
};

class ReadRun {
 public:
  explicit ReadRun(const ReadOptions& options)
      : options_(options),
        merge_(options.inputs.paths, {.decode = options.inputs.decode_options()}),
        decode_options_(options.inputs.decode_options()),
        printer_(options.style(), names_) {}

  int run() {
    try {
      read_batches();
    } catch (const Error&) {
      flush();
      throw;
    }
    if (options_.addresses) printer_.print_addresses();
    flush();
    if (!reader_gone_) tell_what_was_not_shown();
    return merge_.damaged() ? 1 : 0;
  }

 private:
  static constexpr std::size_t kFlushAfter = 64 << 10;

  void read_batches() {
    // A time of day, as the lines show it, means the one nearest to the capture's start.
    Selection selection = options_.selection;
    selection.resolve_times(std::min(merge_.start_time(), std::numeric_limits<Nanos>::max() / 2) + 12 * kHour);
    const store::Choice choice{selection.packets, selection.filter, /*handshake=*/true, /*prompt=*/true};
    store::choose_packets(merge_, choice, [this](const store::ChosenBatch& batch) {
      print_batch(batch);
      if (batch.file->pipe || printer_.text().size() >= kFlushAfter) flush();
      return selected_ < options_.count && !reader_gone_;
    });
  }

  void print_batch(const store::ChosenBatch& batch) {
    decode_options_.link = batch.link;
    if (!saw_rdma_) survey_.add(batch.frames, batch.link);
    const std::string_view file = merge_.file_count() > 1 ? batch.file->name : std::string_view();
    storage_.follow(batch.frames, batch.packets);
    auto chosen = batch.chosen.begin();
    for (std::uint32_t i = 0; i < batch.frames.size() && selected_ < options_.count; ++i) {
      const wire::Frame& frame = batch.frames[i];
      const wire::Packet& packet = batch.packets[i];
      if (packet.kind != wire::FrameKind::kPacket) {
        unprinted_.add(packet);
        continue;
      }
      saw_rdma_ = true;
      names_.learn(frame, packet);
      if (chosen == batch.chosen.end() || *chosen != i) continue;
      ++chosen;
      ++selected_;
      if (options_.addresses) continue;
      std::optional<storage::MessagePrinter> message;
      if (const storage::Decoded* decoded = storage_.at(i)) message.emplace(*decoded);
      printer_.print({batch.first_in_file + i, file}, frame, packet, decode_options_, message ? &*message : nullptr);
    }
  }

  void flush() {
    const int error = write_all(STDOUT_FILENO, printer_.text().data(), printer_.text().size());
    printer_.clear();
    if (error == EPIPE) {
      reader_gone_ = true;
    } else if (error != 0) {
      throw Error("cannot write to standard output: " + errno_text(error));
    }
  }

  void tell_what_was_not_shown() const {
    if (!saw_rdma_) {
      log::warn("{}", survey_.explain());
    } else if (options_.addresses && names_.nodes().empty()) {
      log::info("no connection request or ATS record here gives an IP address for a LID or GID");
    } else if (selected_ == 0) {
      log::info("no packet meets the selection");
    }
    if (options_.addresses && names_.left_out() != 0) {
      log::warn("the address book was full, and left out {}", count_of(names_.left_out(), "mention"));
    }
    unprinted_.tell();
  }

  const ReadOptions& options_;
  capture::Merge merge_;
  wire::DecodeOptions decode_options_;
  wire::AddressBook names_;
  wire::PacketPrinter printer_;
  capture::Survey survey_;
  StorageMessages storage_;
  Unprinted unprinted_;
  std::uint64_t selected_ = 0;
  bool saw_rdma_ = false;
  bool reader_gone_ = false;
};

}  // namespace

void add_read(cli::Command root) {
  const auto options = std::make_shared<ReadOptions>();
  cli::Command command = root.subcommand("read", "Print a line for each RDMA packet of a capture");
  options->inputs.add_flags(command);
  command.flag("-v,--verbose", options->verbose, "Show every field");
  command.flag("--json", options->json, "Print an object a line, with every field");
  command.count("-c,--count", options->count, "Stop after this many selected packets", 1);
  command.flag("--addresses", options->addresses, "Instead of packets, list the IP addresses behind LIDs and GIDs");
  options->selection.add_flags(command);
  command.footer("Example: rocesniff read captures/ --host 192.0.2.7 --opcode ack");
  command.on_run([options] { return ReadRun(*options).run(); });
}

}  // namespace rocesniff::tool
