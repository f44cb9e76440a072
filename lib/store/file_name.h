#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/base/time.h"

namespace rocesniff::store {

// DEVICE-pPORT-YYYYMMDDTHHMMSS.ffffffZ[-LABEL][.thinned].pcap[.part]
struct FileName {
  std::string device;
  int port = 1;
  // A rotating file's is that of its first packet, unless the clock went back or the name was taken: then it is later.
  // An incident's is when it was opened.
  Nanos time = 0;
  std::string label;  // Empty for rotating files. For incidents, the finding's kind or "snapshot".
  bool thinned = false;
  bool open = false;

  // Nothing for a name that the daemon would not have made.
  static std::optional<FileName> parse(std::string_view name);
  // Characters of `device` that do not belong in a file name become '_'.
  std::string to_string() const;
};

struct ListedFile {
  std::string path;
  FileName name;
  std::uint64_t size = 0;
  Nanos modified = 0;
};

// ./captures, or else the packaged service's folder. Throws Error if there is neither.
std::string usual_dir();
// The regular files in `folder` that the daemon named, oldest first. None if there is no such folder; throws Error if
// it cannot be read.
std::vector<ListedFile> list_files(const std::string& folder);

}  // namespace rocesniff::store
