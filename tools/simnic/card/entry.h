#pragma once

#include <dlfcn.h>

#include <cerrno>
#include <cstddef>

#include "card/host.h"

// What the files that define verbs share.

// The library's other symbols are hidden, so that a program that is built from the same code keeps its own.
#define SIMNIC_EXPORT extern "C" __attribute__((visibility("default")))

namespace rocesniff::simnic {

// For the calls that return a pointer.
inline std::nullptr_t null_with_errno(int error) {
  errno = error;
  return nullptr;
}

// The function of this name that the library stands in front of.
template <typename Function>
Function* next_definition(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

// A verb at work on a context, with the device locked.
class Verb {
 public:
  explicit Verb(ibv_context* handle) : context(Context::of(handle)), device(context.device), lock_(device.lock()) {}

  // Why a call that needs the card cannot succeed, or 0.
  int refusal(Call call) const { return context.health == Context::Health::kWell ? device.injected_error(call) : EIO; }
  // The same for destroying an object.
  int destroy_refusal() const;

  Context& context;
  Device& device;

 private:
  Lock lock_;
};

// Each fills in the operations that verbs.h calls through a context's pointers.
void install_query_operations(Context& context);
void install_memory_operations(Context& context);
void install_cq_operations(Context& context);
void install_qp_operations(Context& context);
void install_poll_operations(Cq& cq, std::uint64_t wanted_fields);
int poll_plain(ibv_cq* handle, int most, ibv_wc* completions);

}  // namespace rocesniff::simnic
