#include <cstdlib>
#include <nlohmann/json.hpp>

#include "rocesniff/capture/file/capture_notes.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rocesniff::capture;
  const CaptureNotes notes = notes_in(nlohmann::json::parse(data, data + size, nullptr, false));
  nlohmann::json written;
  add_notes(written, notes);
  const CaptureNotes again = notes_in(written);
  if (again.local != notes.local || again.missed() + notes.missed_by_coverage != notes.missed()) std::abort();
  return 0;
}
