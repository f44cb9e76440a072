#pragma once

#include <dlfcn.h>
#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <string_view>

#include "card/host.h"

// Where a program's calls enter the library.

// The library's other symbols are hidden, so that a program that is built from the same code keeps its own.
#define SIMNIC_EXPORT extern "C" __attribute__((visibility("default")))

namespace rocesniff::simnic {

// The function of this name that the library stands in front of.
template <typename Function>
Function* next_definition(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

// The card behind /dev/infiniband/uverbsN. Null for any other path.
Device* device_at(std::string_view path);
// The context whose device node or event file this is, or null. It takes no lock.
Context* context_of(int fd);
// Makes a context for `fd`, which was just opened on the card's node. Returns the errno, as do the next two.
int open_context(Device& device, int fd);
int answer_uverbs(Context& context, void* request);
// A path that is no simulated counter's is left alone.
int refresh_counter_file(std::string_view path);
// The errno, or nothing if the request is not about a simulated netdev.
std::optional<int> answer_netdev(unsigned long code, void* argument);
// The program is about to close one of the context's descriptors.
void release_descriptor(Context& context, int fd);

}  // namespace rocesniff::simnic
