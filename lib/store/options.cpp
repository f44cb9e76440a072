#include "rocesniff/store/options.h"

#include <fmt/core.h>

#include "rocesniff/base/error.h"
#include "rocesniff/capture/file/filter.h"

namespace rocesniff::store {
namespace {

void require_size(std::string_view what, std::uint64_t size, std::uint64_t least, std::uint64_t most = 1ULL << 60) {
  if (size >= least && size <= most) return;
  throw UsageError(fmt::format("{} is {}, and must be at {} {}", what, format_size(size),
                               size < least ? "least" : "most", format_size(size < least ? least : most)));
}

}  // namespace

void check(const WriteSettings& settings) {
  require_size("the size of a file", settings.rotate_size, kKiB);
  require_size("the disk budget", settings.disk_budget, 4 * kKiB);
  const capture::Filter compiled(settings.filter);
}

void check(const StoreOptions& options) {
  check(options.settings);
  require_size("the journal", options.journal_size, 256 * kKiB, 16 * kGiB);
  if (options.dir.empty() && (options.output == Output::kRotating || options.incidents)) {
    throw UsageError("--dir is empty. Name a folder, such as ./captures");
  }
}

}  // namespace rocesniff::store
