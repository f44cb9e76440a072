#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/store/file_name.h"

// Saved incidents and snapshots. docs/incidents.md describes their JSON.
namespace rocesniff::store {

inline constexpr int kIncidentVersion = 1;
inline constexpr std::string_view kSnapshotLabel = "snapshot";

struct Incident {
  struct Connection {
    std::optional<wire::Address> a, b;
    std::optional<std::uint32_t> a_qp, b_qp;
  };

  std::string pcap_path;
  std::string json_path;
  FileName name;           // Device, port, and when it was opened.
  std::string kind;        // Of its worst finding, or "snapshot".
  std::uint64_t size = 0;  // Of both files.
  std::string json;        // The whole JSON file. If it is empty, that file is missing or damaged, as is all below.

  analysis::Severity severity = analysis::Severity::kInfo;  // The worst of its findings; kInfo for a snapshot.
  std::vector<std::uint64_t> finding_ids;                   // Of the daemon's run that saved it.
  std::string summary;                                      // Of the worst finding, or a snapshot's note.
  std::optional<wire::Address> peer;
  std::vector<Connection> connections;
  std::string process;  // The command.
  std::string job;      // The Slurm job, or the pod as NAMESPACE/NAME or else by its UID.
  std::string pod_uid;
  bool draft = false;
  bool first_of_storm = false;
  std::uint64_t packets = 0;
  Nanos time = 0;        // The first sign of trouble, or when the snapshot was taken.
  Nanos first_time = 0;  // Of its packets.
  Nanos last_time = 0;
};

std::string incident_folder(const std::string& dir);
std::string json_path_of(const std::string& pcap_path);
// An open incident is saved at once with what it has, in case the daemon is killed. Until it is saved in full, its JSON
// has this name.
std::string draft_path_of(const std::string& pcap_path);
// Those in DIR/incidents, oldest first, but for those that a running daemon still has open. `dir` may also be that
// folder itself. Throws Error if it cannot be listed.
std::vector<Incident> list_incidents(const std::string& dir);
// By the path of either of its files. Throws Error.
Incident read_incident(const std::string& path);

}  // namespace rocesniff::store
