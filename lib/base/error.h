#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace rocesniff {

// Something could not be done (exit status 1). The message names the object, the cause and the fix.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The user asked for something that makes no sense (exit status 2).
class UsageError : public Error {
 public:
  using Error::Error;
};

inline std::string errno_text(int error) { return std::generic_category().message(error); }

}  // namespace rocesniff
