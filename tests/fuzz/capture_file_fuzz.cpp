// Any bytes as a capture file: decompression, every format, and the survey of what is not RDMA.

#include <sys/mman.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "rocesniff/base/files.h"
#include "rocesniff/capture/file/reader.h"
#include "rocesniff/capture/file/survey.h"

namespace rocesniff::capture {
namespace {

// A few compressed bytes can stand for any number of frames.
constexpr std::uint64_t kMostFrames = 2000;

// A digest of the first frames, and how many there were before the end or an error.
std::pair<std::size_t, std::uint64_t> digest(const std::string& path, std::size_t buffer_size) {
  std::size_t hash = 0;
  std::uint64_t count = 0;
  Survey survey;
  try {
    Reader reader(path, {.buffer_size = buffer_size});
    for (std::optional<FileBatch> batch; count < kMostFrames && (batch = reader.next());) {
      if (batch->frames.empty() || batch->first_number != count + 1) std::abort();
      for (const wire::Frame& frame : batch->frames) {
        if (frame.captured > frame.wire_length || frame.captured > kMaxRecordSize || frame.time < 0) std::abort();
        if (count == kMostFrames) break;
        ++count;
        const std::string_view bytes(reinterpret_cast<const char*>(frame.data), frame.captured);
        hash = hash * 31 + std::hash<std::string_view>{}(bytes) + static_cast<std::size_t>(frame.time);
      }
      survey.add(batch->frames, batch->link);
    }
  } catch (const Error& error) {
    if (std::string_view(error.what()).find('\n') != std::string_view::npos) std::abort();
  }
  if (survey.explain().empty()) std::abort();
  return {hash, count};
}

}  // namespace
}  // namespace rocesniff::capture

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using rocesniff::capture::digest;
  const rocesniff::Fd file(memfd_create("capture", MFD_CLOEXEC));
  if (rocesniff::write_all(file.get(), data, size) != 0) std::abort();
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  // Where the buffers end must make no difference, except to how much of a damaged zstd frame comes out.
  const bool may_be_zstd = size >= 4 && (data[3] == 0xfd || data[3] == 0x18);
  if (digest(path, 64) != digest(path, 8192) && !may_be_zstd) std::abort();
  return 0;
}
