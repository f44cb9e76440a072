#include "rocesniff/capture/file/capture_notes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "rocesniff/base/files.h"
#include "rocesniff/base/json.h"

namespace rocesniff::capture {
namespace {

constexpr std::array<std::string_view, 5> kGapCauses = {"capture", "detached", "writer", "write_budget",
                                                        "evidence_only"};

std::string stem_of(const std::filesystem::path& path) {
  std::string name = path.filename();
  for (const std::string_view suffix : {".gz", ".zst", ".part", ".pcap", ".thinned"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  return name;
}

void join_nearest(std::vector<Gap>& gaps) {
  std::array<Gap*, kGapCauses.size()> previous{};
  Gap *first = nullptr, *second = nullptr;
  for (Gap& gap : gaps) {
    Gap* before = std::exchange(previous[static_cast<std::size_t>(gap.cause)], &gap);
    if (before == nullptr || (first != nullptr && gap.to - before->from >= second->to - first->from)) continue;
    first = before;
    second = &gap;
  }
  if (first == nullptr) return;
  first->join(*second);
  gaps.erase(gaps.begin() + (second - gaps.data()));
}

template <typename Item, typename Parse>
void read_list(const nlohmann::json& list, Parse parse, std::vector<Item>& out) {
  for (const nlohmann::json& each : list) {
    if (const std::optional<Item> item = parse(text_in(each))) out.push_back(*item);
  }
}

// An incident holds the connections that it names, and the share of the port's packets that was being seen.
std::uint64_t missed_by_coverage(const nlohmann::json& document) {
  constexpr double kWithinNoise = 0.95, kLeast = 1e-4;
  double sum = 0, directions = 0;
  for (const nlohmann::json& share : member(document, "coverage")) {
    sum += share.is_number() ? std::clamp(share.get<double>(), kLeast, 1.0) : 0;
    directions += share.is_number() ? 1 : 0;
  }
  if (member(document, "connections").empty() || directions == 0 || sum / directions >= kWithinNoise) return 0;
  const auto packets = static_cast<std::uint32_t>(number_in(member(document, "packets")).value_or(0));
  return static_cast<std::uint64_t>(packets * (directions / sum - 1));
}

}  // namespace

void Gap::join(const Gap& other) {
  from = std::min(from, other.from);
  to = std::max(to, other.to);
  packets += other.packets;
}

bool Gap::join_if_touching(const Gap& other) {
  if (cause != other.cause || other.from > to || other.to < from) return false;
  join(other);
  return true;
}

void CaptureNotes::add(const Gap& gap, std::size_t most) {
  const auto last =
      std::find_if(gaps.rbegin(), gaps.rend(), [&gap](const Gap& each) { return each.cause == gap.cause; });
  if (last != gaps.rend() && last->join_if_touching(gap)) return;
  gaps.push_back(gap);
  if (gaps.size() > most) join_nearest(gaps);
}

std::uint64_t CaptureNotes::missed() const {
  std::uint64_t packets = missed_by_coverage;
  for (const Gap& gap : gaps) packets += gap.packets;
  return packets;
}

std::string notes_path_of(const std::string& capture_path) {
  return std::filesystem::path(capture_path).replace_filename("." + stem_of(capture_path) + ".json");
}

void add_notes(nlohmann::json& document, const CaptureNotes& notes) {
  nlohmann::json& gaps = document["gaps"] = nlohmann::json::array();
  for (const Gap& gap : notes.gaps) {
    gaps.push_back({{"cause", kGapCauses[static_cast<std::size_t>(gap.cause)]},
                    {"first_time", format_time(gap.from)},
                    {"last_time", format_time(gap.to)},
                    {"packets", gap.packets}});
  }
  nlohmann::json& local = document["local"];
  for (const char* key : {"addresses", "macs", "networks"}) local[key] = nlohmann::json::array();
  for (const wire::Address& address : notes.local.addresses) local["addresses"].push_back(address.to_string());
  for (const wire::Mac& mac : notes.local.macs) local["macs"].push_back(wire::format_mac(mac));
  for (const wire::Network& network : notes.local.networks) {
    const int bits = network.prefix_bits - (network.base.is_ipv4() ? 96 : 0);
    local["networks"].push_back(network.base.to_string() + (network.prefix_bits < 128 ? fmt::format("/{}", bits) : ""));
  }
}

void write_notes(const std::string& capture_path, const CaptureNotes& notes) {
  std::error_code error;
  if (capture_path == "-" || !std::filesystem::is_regular_file(std::filesystem::symlink_status(capture_path, error)))
    return;
  const std::string path = notes_path_of(capture_path);
  const nlohmann::json earlier = nlohmann::json::parse(read_file(path).value_or(""), nullptr, false);
  if (!earlier.contains("gaps") && std::filesystem::exists(path, error)) return;  // It is somebody else's file.
  if (notes.empty()) return static_cast<void>(std::filesystem::remove(path, error));
  nlohmann::json document = {
      {"version", 1}, {"bytes", std::filesystem::file_size(capture_path, error)}, {"thinned", notes.thinned}};
  add_notes(document, notes);
  write_file(path, dump(document) + "\n", 0600, Content::kOwn);
}

CaptureNotes notes_in(const nlohmann::json& document) {
  CaptureNotes notes{.missed_by_coverage = missed_by_coverage(document),
                     .thinned = member(document, "thinned") == true};
  for (const nlohmann::json& each : member(document, "gaps")) {
    const auto* cause = std::find(kGapCauses.begin(), kGapCauses.end(), text_in(member(each, "cause")));
    const Gap gap{cause == kGapCauses.end() ? Gap::Cause::kCapture : Gap::Cause(cause - kGapCauses.begin()),
                  time_in(member(each, "first_time")), time_in(member(each, "last_time")),
                  number_in(member(each, "packets")).value_or(0)};
    if (gap.from != 0 && gap.to >= gap.from) notes.gaps.push_back(gap);
  }
  std::sort(notes.gaps.begin(), notes.gaps.end(), [](const Gap& a, const Gap& b) { return a.from < b.from; });
  const nlohmann::json& local = member(document, "local");
  read_list(member(local, "addresses"), wire::Address::parse, notes.local.addresses);
  read_list(member(local, "macs"), wire::parse_mac, notes.local.macs);
  read_list(member(local, "networks"), wire::Network::parse, notes.local.networks);
  return notes;
}

nlohmann::json read_notes_document(const std::string& capture_path) {
  const std::string incident = std::filesystem::path(capture_path).replace_filename(stem_of(capture_path) + ".json");
  for (const std::string& path : {notes_path_of(capture_path), incident, incident + ".draft"}) {
    if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) continue;
    auto document = nlohmann::json::parse(read_file(path).value_or(""), nullptr, false);
    // Notes with a size are of a file that a user named, and which anything may have replaced since.
    if (const auto bytes = number_in(member(document, "bytes")); bytes && path != incident) {
      std::error_code error;
      return std::filesystem::file_size(capture_path, error) == *bytes ? document : nlohmann::json();
    }
    // Any other JSON may lie beside a capture under its name.
    if (member(document, "device").is_string() && member(document, "port").is_number()) return document;
  }
  return nullptr;
}

}  // namespace rocesniff::capture
