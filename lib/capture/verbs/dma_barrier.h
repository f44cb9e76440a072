#pragma once

// Ordering as a device sees it. C++'s fences order only among CPUs, which on aarch64 is a narrower domain.
namespace rocesniff::capture::verbs {

// Between finding that the device has written an entry, and reading the entry.
inline void barrier_before_reading() {
#if defined(__aarch64__)
  asm volatile("dmb oshld" ::: "memory");
#else
  asm volatile("" ::: "memory");  // x86-64 keeps loads in order.
#endif
}

// Before a doorbell record hands memory to the device: our reads of it are over, and our writes can be seen.
inline void barrier_before_doorbell() {
#if defined(__aarch64__)
  asm volatile("dmb osh" ::: "memory");
#else
  asm volatile("" ::: "memory");  // x86-64 lets no store pass an earlier access.
#endif
}

// On both sides of a write to a register, which may be write-combining.
inline void barrier_around_register() {
#if defined(__aarch64__)
  asm volatile("dsb st" ::: "memory");
#else
  asm volatile("sfence" ::: "memory");
#endif
}

}  // namespace rocesniff::capture::verbs
