#include "rocesniff/cli/command.h"

namespace rocesniff::tool {
#define ROCESNIFF_COMMAND(name) void add_##name(cli::Command root);
#include "commands.inc"
#undef ROCESNIFF_COMMAND
}  // namespace rocesniff::tool

int main(int argc, char** argv) {
  const char* description = "Reads RDMA captures, diagnoses connections and talks to rocesniffd.";
  return rocesniff::cli::run("rocesniff", description, argc, argv, []([[maybe_unused]] rocesniff::cli::Command root) {
#define ROCESNIFF_COMMAND(name) rocesniff::tool::add_##name(root);
#include "commands.inc"
#undef ROCESNIFF_COMMAND
  });
}
