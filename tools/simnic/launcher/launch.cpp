#include "launcher/launch.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "launcher/scratch.h"
#include "rocesniff/base/error.h"
#include "setup/control_address.h"
#include "setup/port_traffic.h"
#include "setup/sysfs.h"

namespace rocesniff::simnic {
namespace {

std::string find_card_library() {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const char* relative : {"../lib", SIMNIC_INSTALLED_LIBRARY_FOLDER}) {
    std::error_code missing;
    std::string path = std::filesystem::canonical(folder / relative / "libsimnic.so", missing);
    if (missing) continue;
    if (path.find_first_of(" :") != std::string::npos)
      throw Error(path + " cannot be preloaded, since its path has a space or a colon; move it");
    return path;
  }
  throw Error(fmt::format("libsimnic.so is missing from {}/" SIMNIC_INSTALLED_LIBRARY_FOLDER "; install simnic again",
                          folder.string()));
}

void append_to(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  ::setenv(variable, (old == nullptr || *old == '\0' ? item : old + (":" + item)).c_str(), 1);
}

void preload_card() {
  // A library built with a sanitizer needs its runtime loaded first, also into programs that were built without.
  for (const char* symbol : {"__asan_init", "__tsan_init"}) {
    Dl_info runtime{};
    const void* address = ::dlsym(RTLD_DEFAULT, symbol);
    if (address != nullptr && ::dladdr(address, &runtime) != 0 &&
        std::string_view(runtime.dli_fname).find(".so") != std::string_view::npos)
      append_to("LD_PRELOAD", runtime.dli_fname);
  }
  append_to("LD_PRELOAD", find_card_library());
  append_to("ASAN_OPTIONS", "verify_asan_link_order=0");
}

// The card enforces the limit itself. This makes what the program can learn about it agree, as far as we are allowed.
void show_memlock_limit(std::uint64_t bytes) {
  const rlimit limit{bytes, bytes};
  ::setrlimit(RLIMIT_MEMLOCK, &limit);
  ::prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK);
}

}  // namespace

void launch(std::span<const Choice> choices, char** command) {
  const Settings settings = make_settings(choices, std::filesystem::current_path());
  // Errors are better met here than inside the program.
  for (const DeviceSettings& device : settings.devices) {
    for (const PortSettings& port : device.ports) make_traffic(port);
  }
  for (const Fault& fault : settings.faults) settings.check_target(fault.target);
  preload_card();

  const std::string scratch = make_scratch(settings.link);
  save_choices(choices, scratch);
  for (const DeviceSettings& device : settings.devices) DeviceFolder(scratch, device).create(device);
  ::setenv(kScratchVariable, scratch.c_str(), 1);
  ::setenv("SYSFS_PATH", DeviceFolder::sysfs_root(scratch).c_str(), 1);
  if (settings.memlock) show_memlock_limit(*settings.memlock);
  ::execvp(command[0], command);
  throw Error(fmt::format("cannot run {}: {}", command[0], errno_text(errno)));
}

}  // namespace rocesniff::simnic
