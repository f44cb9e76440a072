#include "rocesniff/store/writer/huge_pages.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <memory>
#include <string>

namespace rocesniff::store {
namespace {

constexpr int kCollapse = 25;  // MADV_COLLAPSE, which older C libraries do not name.

// A huge page reaches past the end of the file, so it must not come out of the reserve of free space.
bool is_roomy_tmpfs(int fd) {
  struct statfs disk {};
  return fstatfs(fd, &disk) == 0 && disk.f_type == TMPFS_MAGIC && disk.f_bavail >= disk.f_blocks / 4;
}

}  // namespace

HugePages::HugePages(int fd) {
  struct stat info {};
  if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) || !is_roomy_tmpfs(fd)) return;
  file_.reset(open(("/proc/self/fd/" + std::to_string(fd)).c_str(), O_RDONLY | O_CLOEXEC));
}

void HugePages::back(off_t offset) {
  // The address must be aligned as the offset is, and twice the size is sure to hold such a one.
  std::size_t room = 2 * kSize;
  void* const area = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED) return file_.reset();
  void* aligned = area;
  std::align(kSize, kSize, aligned, room);
  const bool backed = is_roomy_tmpfs(file_.get()) &&
                      mmap(aligned, kSize, PROT_READ, MAP_SHARED | MAP_FIXED, file_.get(), offset) != MAP_FAILED &&
                      madvise(aligned, kSize, kCollapse) == 0;
  munmap(area, 2 * kSize);
  if (!backed) file_.reset();
}

}  // namespace rocesniff::store
