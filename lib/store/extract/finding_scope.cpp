#include "rocesniff/store/extract/finding_scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "rocesniff/base/text.h"
#include "rocesniff/capture/file/byte_stream.h"

namespace rocesniff::store {
namespace {

class ScopeBuilder {
 public:
  explicit ScopeBuilder(Nanos around) : around_(around) {}

  void add(const Incident& incident) {
    widen(incident.first_time, incident.last_time);
    for (const Incident::Connection& c : incident.connections) {
      if (c.a && c.b) scope_.connections.add({*c.a, c.a_qp}, {*c.b, c.b_qp}, from_, to_);
    }
    // A full list may have had no room for some.
    if (incident.connections.empty() || incident.connections.size() >= analysis::Finding::kMostConnections)
      add_peer(incident.peer);
  }

  void add(const analysis::Finding& finding) {
    widen(finding.first_time, finding.last_time);
    for (const analysis::ConnectionRef& c : finding.connections) scope_.connections.add(c.a, c.b, from_, to_);
    if (finding.connections.empty() || finding.connection_count > finding.connections.size()) add_peer(finding.peer);
  }

  bool found() const { return scope_.from <= scope_.to; }
  FindingScope take() { return std::move(scope_); }

 private:
  void widen(Nanos first, Nanos last) {
    from_ = first - around_;
    to_ = last + around_;
    scope_.from = std::min(scope_.from, from_);
    scope_.to = std::max(scope_.to, to_);
  }

  void add_peer(const std::optional<wire::Address>& peer) {
    if (peer) scope_.connections.add_host(*peer);
    scope_.whole_port |= !peer;
  }

  Nanos around_;
  Nanos from_ = 0;  // Of the one being added.
  Nanos to_ = 0;
  FindingScope scope_;
};

std::vector<const Incident*> incidents_named(const std::string& word, const std::vector<CatalogueEntry>& entries) {
  const std::optional<std::uint64_t> id = to_unsigned(word);
  const std::filesystem::path stem = std::filesystem::path(word).stem();
  std::vector<const Incident*> found;
  for (const CatalogueEntry& entry : entries) {
    if (!entry.incident || entry.incident->json.empty()) continue;
    const std::vector<std::uint64_t>& ids = entry.incident->finding_ids;
    if (id ? std::count(ids.begin(), ids.end(), *id) > 0
           : word == entry.name->label || stem == std::filesystem::path(entry.path).stem()) {
      found.push_back(&*entry.incident);
    }
  }
  // Each run of the daemon counts its findings from 1.
  if (id && found.size() > 1) {
    return {*std::max_element(found.begin(), found.end(),
                              [](const auto* a, const auto* b) { return a->name.time < b->name.time; })};
  }
  return found;
}

std::vector<analysis::Finding> analysed_findings(const ExtractRequest& request) {
  std::vector<std::string> paths;
  for (const CatalogueEntry& entry : request.files) {
    if (capture::is_pipe(entry.path))
      throw UsageError("--finding reads the capture twice: save the pipe to a file first");
    if (!entry.incident && entry.overlaps(request.choice.selector)) paths.push_back(entry.path);
  }
  return request.analyse(paths);
}

}  // namespace

FindingScope find_scope(const ExtractRequest& request) {
  const std::vector<CatalogueEntry>& entries = request.files;
  const std::string& word = request.finding;
  ScopeBuilder scope(request.around);
  for (const Incident* incident : incidents_named(word, entries)) scope.add(*incident);
  if (scope.found()) return scope.take();

  const std::optional<std::uint64_t> id = to_unsigned(word);
  const std::optional<analysis::Kind> kind = analysis::parse_kind(word);
  if (!id && !kind) {
    throw UsageError(fmt::format(
        "'{}' is no finding: give its ID, a kind such as packet_loss, or the file of an incident in this folder",
        printable(word)));
  }
  // A fresh analysis numbers findings in its own way, so it cannot stand in for the daemon's.
  if (id &&
      std::any_of(entries.begin(), entries.end(), [](const CatalogueEntry& entry) { return entry.name.has_value(); })) {
    throw Error(
        fmt::format("no incident holds finding {}. `rocesniff incidents` lists them; or give the finding's kind", *id));
  }
  for (const analysis::Finding& finding : analysed_findings(request)) {
    if (id == finding.id || kind == finding.kind) scope.add(finding);
  }
  if (!scope.found())
    throw Error(fmt::format("these captures show no finding {}. `rocesniff report` lists what they show", word));
  return scope.take();
}

}  // namespace rocesniff::store
