// Preloaded, this makes the program's $FAIL_THREAD-th pthread_create fail, as at the limit of tasks in a cgroup.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// The simulated card's threads stand for hardware, and are not the program's.
static int called_by_simnic(void) {
  void* frames[16];
  for (int i = backtrace(frames, 16) - 1; i >= 0; --i) {
    Dl_info caller;
    if (dladdr(frames[i], &caller) != 0 && strstr(caller.dli_fname, "libsimnic") != NULL) return 1;
  }
  return 0;
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*), void* argument) {
  static atomic_int calls;
  if (!called_by_simnic() && ++calls == atoi(getenv("FAIL_THREAD"))) return EAGAIN;
  __typeof__(pthread_create)* real = dlsym(RTLD_NEXT, "pthread_create");
  return real(thread, attributes, run, argument);
}
