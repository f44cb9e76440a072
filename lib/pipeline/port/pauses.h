#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "rocesniff/base/time.h"
#include "rocesniff/capture/verbs/devices.h"

namespace rocesniff::pipeline {

struct Pause {
  std::optional<Nanos> until;  // System time.

  friend bool operator==(const Pause&, const Pause&) = default;
};

// The pauses that users asked for. The file has a line for each: DEV:PORT or "all", then when it ends or "never".
// Any thread may call any method, and only save() waits for the disk.
class Pauses {
 public:
  // An empty path keeps them in memory only.
  explicit Pauses(std::string path);

  std::optional<Pause> find(const capture::PortName& port, Nanos now) const;
  // With `every`, they also cover ports that appear later.
  void add(std::span<const capture::PortName> ports, bool every, Pause pause);
  void remove(std::span<const capture::PortName> ports, bool every, std::span<const capture::PortName> known);
  // Throws Error; the changes hold until the daemon ends all the same.
  void save();

 private:
  std::string file_content() const;

  const std::string path_;
  std::mutex file_mutex_;
  mutable std::mutex mutex_;  // Guards the pauses, and is never held during I/O.
  std::map<std::string, Pause> pauses_;
};

}  // namespace rocesniff::pipeline
