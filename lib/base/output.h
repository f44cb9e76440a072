#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The one rule for every file that a user names as an output: it destroys nothing that was stored.
namespace rocesniff {

enum class Content {
  kText,     // A report, a summary, statistics.
  kCapture,  // A pcap.
  kKey,      // Which address became which in a bundle.
  kBundle,
  kOwn,  // In the daemon's folder, under a name that the daemon chose. The rule is not for these.
};

struct OutputFile {
  std::string_view flag;
  std::string path;  // Empty if it was not asked for; "-" is standard output.
  Content content;
};

// For a command to call before it starts work. Throws UsageError if an output is one of the inputs, is standard input,
// is another output, or fails check_replaceable().
void check_outputs(const std::vector<OutputFile>& outputs, const std::vector<std::string>& inputs = {});

// Throws UsageError if a file is there that this output may not replace. Nothing replaces a file that the daemon
// saved. A capture, a key or a bundle is replaced only by another of its kind, and only text or a capture replaces
// text. WholeFile calls this by itself.
void check_replaceable(const OutputFile& output);

// Throws Error if a capture of `size` bytes has no packets, and would replace one that has some.
void check_not_emptied(const std::string& path, std::uint64_t size);

}  // namespace rocesniff
