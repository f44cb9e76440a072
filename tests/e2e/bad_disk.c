// Preloaded, this makes writes to unfinished files misbehave while $BAD_DISK/slow or $BAD_DISK/failing exists.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int disk_is(const char* state) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("BAD_DISK"), state);
  return access(path, F_OK) == 0;
}

static int is_unfinished(int fd) {
  char link[64];
  char path[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".part") != NULL;
}

ssize_t write(int fd, const void* data, size_t size) {
  if (is_unfinished(fd)) {
    while (disk_is("slow")) usleep(10000);
    if (disk_is("failing")) {
      static __thread int calls;
      if (calls++ == 0) return syscall(SYS_write, fd, data, size / 2 | 1);  // It breaks down in mid-record.
      errno = EIO;
      return -1;
    }
  }
  return syscall(SYS_write, fd, data, size);
}
