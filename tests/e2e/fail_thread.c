// Preloaded, this makes the program's $FAIL_THREAD-th pthread_create fail, as at the limit of tasks in a cgroup.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*), void* argument) {
  static atomic_int calls;
  if (++calls == atoi(getenv("FAIL_THREAD"))) return EAGAIN;
  __typeof__(pthread_create)* real = dlsym(RTLD_NEXT, "pthread_create");
  return real(thread, attributes, run, argument);
}
