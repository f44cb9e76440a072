#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/local.h"

// What a pcap cannot say of itself. The daemon writes it beside each of its files; docs/files.md has the form.
namespace rocesniff::capture {

// Packets may be missing after `from`, and up to `to`.
struct Gap {
  enum class Cause { kCapture, kDetached, kWriter, kWriteBudget, kShed };

  Cause cause = Cause::kCapture;
  Nanos from = 0;  // System time.
  Nanos to = 0;
  std::uint64_t packets = 0;  // As far as they were counted.

  void join(const Gap& other);
  // Only with one of the same cause.
  bool join_if_touching(const Gap& other);
};

struct CaptureNotes {
  static constexpr std::size_t kMostGaps = 512;

  std::vector<Gap> gaps;
  wire::LocalIdentity local;
  // For an incident, which has only some connections of its port: their share of what the port missed.
  std::uint64_t missed_by_coverage = 0;
  bool thinned = false;  // For a file that was made from thinned ones, and whose name may not say so.

  // Beyond `most`, the two nearest gaps of one cause become one.
  void add(const Gap& gap, std::size_t most = kMostGaps);
  std::uint64_t missed() const;
  bool empty() const { return gaps.empty() && !thinned && local == wire::LocalIdentity{}; }
};

// A rotating file's notes are hidden, so that `DIR/*` still names only captures. The name does not change when the
// file is thinned, closed or compressed.
std::string notes_path_of(const std::string& capture_path);
// Adds the keys "gaps" and "local".
void add_notes(nlohmann::json& document, const CaptureNotes& notes);
// For a finished capture that a user named. Removes earlier notes if there is nothing to say. Throws Error.
void write_notes(const std::string& capture_path, const CaptureNotes& notes);
// Gaps come in order of `from`. Whatever is missing or damaged is left out.
CaptureNotes notes_in(const nlohmann::json& document);
// The JSON of a rotating file or an incident; null if the capture has none.
nlohmann::json read_notes_document(const std::string& capture_path);

}  // namespace rocesniff::capture
