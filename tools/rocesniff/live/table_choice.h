#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "rocesniff/cli/command.h"

namespace rocesniff::tool::live {

// Which connections to show, and how: the flags that `top` and `flows` share.
struct TableChoice {
  std::string control;
  std::string filter;
  std::string sort = "trouble";
  std::string group;
  bool reverse = false;

  void add_flags(cli::Command command);
  nlohmann::json request(std::size_t rows) const;
};

}  // namespace rocesniff::tool::live
