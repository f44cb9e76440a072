#pragma once

#include <string>

#include "rocesniff/capture/verbs/devices.h"

namespace rocesniff::capture {

// A word by which a user names ports: DEV, DEV:PORT, a netdev, a glob over any of those, or "all".
class PortPattern {
 public:
  // Throws UsageError.
  explicit PortPattern(const std::string& word);

  bool is_glob() const;
  // The port that it spells; the first, if it gives no number.
  PortName literal() const;
  bool matches(const PortName& port, const std::string& netdev = {}) const;

 private:
  std::string name_;
  std::string port_;
};

}  // namespace rocesniff::capture
