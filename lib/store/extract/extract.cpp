#include "rocesniff/store/extract/extract.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "rocesniff/base/output.h"
#include "rocesniff/store/extract/copies.h"
#include "rocesniff/store/extract/finding_scope.h"
#include "rocesniff/store/pcap_output.h"

namespace rocesniff::store {
namespace {

Copies copies_among(const std::vector<CatalogueEntry>& entries) {
  Nanos from = std::numeric_limits<Nanos>::max();
  Nanos to = std::numeric_limits<Nanos>::min();
  for (const CatalogueEntry& entry : entries) {
    if (!entry.incident) continue;
    from = std::min(from, entry.from);
    to = std::max(to, entry.to);
  }
  return {from, to};
}

// Made at the first packet, which settles the link type.
class LateOutput {
 public:
  explicit LateOutput(std::string path) : path_(std::move(path)) {}

  void add(const wire::Frame& frame, const ChosenBatch& batch) {
    if (!file_) file_.emplace(path_, batch.link);
    if (batch.link != file_->link()) {
      throw Error(
          fmt::format("{}: its link type differs from that of earlier packets, and a pcap can hold only one. "
                      "Choose one port with --dev, or name fewer files",
                      batch.file->name));
    }
    file_->add(frame);
  }

  void finish() { (file_ ? *file_ : file_.emplace(path_, wire::Link::kEthernet)).finish(); }

 private:
  std::string path_;
  std::optional<PcapOutput> file_;
};

// The gaps of the files that packets were taken from, with those packets' share of what is missing.
class NotesCollector {
 public:
  void count(const capture::FileInfo& file, std::uint64_t read, std::uint64_t taken) {
    files_[&file].read += read;
    files_[&file].taken += taken;
  }

  capture::CaptureNotes notes(Nanos from, Nanos to) const {
    capture::CaptureNotes notes;
    std::vector<capture::Gap> gaps;
    for (const auto& [file, counts] : files_) {
      if (counts.taken == 0) continue;
      notes.thinned |= file->thinned;
      const double share = static_cast<double>(counts.taken) / static_cast<double>(counts.read);
      for (capture::Gap gap : file->notes.gaps) {
        gap.packets = std::llround(static_cast<double>(gap.packets) * share);
        if (gap.to >= from && gap.from <= to) gaps.push_back(gap);
      }
    }
    std::sort(gaps.begin(), gaps.end(), [](const auto& a, const auto& b) { return a.from < b.from; });
    for (const capture::Gap& gap : gaps) notes.add(gap);
    return notes;
  }

 private:
  struct Counts {
    std::uint64_t read = 0;
    std::uint64_t taken = 0;
  };

  std::map<const capture::FileInfo*, Counts> files_;
};

}  // namespace

ExtractResult extract(ExtractRequest request) {
  wire::PacketSelector& selector = request.choice.selector;
  std::vector<std::string> paths;
  for (const CatalogueEntry& file : request.files) paths.push_back(file.path);
  check_outputs({{"-w", request.output, Content::kCapture}}, paths);
  std::optional<FindingScope> finding;
  if (!request.finding.empty()) {
    finding = find_scope(request);
    selector.from = std::max(selector.from, finding->from);
    selector.to = std::min(selector.to, finding->to);
  }

  ExtractResult result;
  result.files_skipped =
      std::erase_if(request.files, [&](const CatalogueEntry& file) { return !file.overlaps(selector); });
  paths.clear();
  for (const CatalogueEntry& file : request.files) paths.push_back(file.path);
  const wire::DecodeOptions options{.udp_port = request.udp_port, .check_icrc = selector.bad_icrc};
  capture::Merge merge(paths, {.listed = true, .decode = options});
  result.files_read = merge.file_count();

  Copies copies = copies_among(request.files);
  LateOutput output(request.output);
  NotesCollector collector;
  choose_packets(merge, request.choice, [&](const ChosenBatch& batch) {
    const std::uint64_t before = result.packets;
    for (const std::uint32_t i : batch.chosen) {
      const wire::Frame& frame = batch.frames[i];
      if (finding && !finding->covers(frame, batch.packets[i])) continue;
      if (copies.already_passed(*batch.file, frame, batch.packets[i])) continue;
      output.add(frame, batch);
      if (result.packets++ == 0) result.first_time = frame.time;
      result.last_time = frame.time;
    }
    const auto in_range = [&selector](const wire::Frame& frame) { return selector.matches_time(frame.time); };
    collector.count(*batch.file, std::count_if(batch.frames.begin(), batch.frames.end(), in_range),
                    result.packets - before);
    return true;
  });
  output.finish();
  const capture::CaptureNotes notes = collector.notes(result.first_time, result.last_time);
  capture::write_notes(request.output, notes);
  result.incomplete = !notes.empty();
  result.damaged = merge.damaged();
  return result;
}

}  // namespace rocesniff::store
