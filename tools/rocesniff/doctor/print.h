#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doctor/examination.h"
#include "doctor/impact.h"

namespace rocesniff::tool::doctor {

struct HostFacts {
  std::string kernel;
  bool cap_net_raw = false;
  std::optional<std::uint64_t> locked_memory_limit;
  std::vector<capture::Advice> problems;  // Those that belong to no listed port.
};

void print_text(const HostFacts& host);
void print_text(const Examination& examination);
void print_text(const PortImpact& result);

void print_json(const HostFacts& host, const std::vector<Examination>& examinations);
void print_json(const HostFacts& host, const std::vector<PortImpact>& results);

}  // namespace rocesniff::tool::doctor
