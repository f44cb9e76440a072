#include "rocesniff/report/compare/stream.h"

#include <sys/stat.h>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff::report::compare {
namespace {

const std::string& rereadable(const std::string& path) {
  struct stat status {};
  if (path == "-" || (stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode))) {
    throw Error(printable(path) +
                ": a comparison reads each capture several times, which a pipe cannot do. Save it to a file");
  }
  return path;
}

capture::MergeOptions merge_options_for(Stream::Reading reading, const wire::DecodeOptions& decode) {
  if (reading == Stream::Reading::kFirst) return {.decode = decode};
  return {.warn = [](const std::string&) {}, .decode = decode};
}

}  // namespace

Stream::Stream(const std::string& path, std::uint16_t udp_port, bool check_icrc, Reading reading)
    : merge_({rereadable(path)}, merge_options_for(reading, {.udp_port = udp_port, .check_icrc = check_icrc})) {}

bool Stream::next_batch() {
  batch_ = merge_.next();
  if (!batch_) return false;
  const auto [known, is_new] = file_indexes_.try_emplace(batch_->file, static_cast<std::uint32_t>(files_.size()));
  if (is_new) files_.push_back(batch_->file->name);
  file_ = known->second;
  place_ = 0;
  return true;
}

bool Stream::next() {
  do {
    if ((!batch_ || ++place_ == batch_->frames.size()) && !next_batch()) return false;
  } while (packet().kind != wire::FrameKind::kPacket);
  return true;
}

Sighting Stream::sighting() const {
  return {flow_of(packet()), batch_->first_in_file + place_, file_, frame().time, packet().psn, packet().opcode};
}

}  // namespace rocesniff::report::compare
