#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// Small things to ask or tell the operating system.
namespace rocesniff {

std::string host_name();

// Nothing unless it is a terminal that knows its width.
std::optional<std::size_t> terminal_columns(int fd);

// For top and ps, which show 15 bytes of it.
void name_this_thread(std::string_view name);
// Leaves every signal to the other threads.
void block_signals_in_this_thread();

}  // namespace rocesniff
