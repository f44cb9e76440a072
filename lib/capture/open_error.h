#pragma once

#include <string>
#include <utility>

#include "rocesniff/base/error.h"

namespace rocesniff::capture {

// Something that hinders capture, and what to do about it. Neither text ends in a full stop.
struct Advice {
  std::string id;  // A fixed word for scripts, such as "no_cap_net_raw".
  std::string cause;
  std::string fix;

  std::string text() const { return cause + ". " + fix; }
};

// Why a live source could not be opened. what() is "SUBJECT: CAUSE. FIX".
class OpenError : public Error {
 public:
  enum class Kind {
    kAbsent,       // It is not there now: wait for it.
    kUnsupported,  // This device cannot be sniffed, however often we try.
    kDenied,       // This process lacks a privilege, or a limit is too low.
    kFailed,       // Anything else; another try may work.
  };

  OpenError(Kind kind, const std::string& subject, Advice advice)
      : Error(subject + ": " + advice.text()), kind_(kind), advice_(std::move(advice)) {}

  Kind kind() const { return kind_; }
  const Advice& advice() const { return advice_; }

 private:
  Kind kind_;
  Advice advice_;
};

}  // namespace rocesniff::capture
