#include "launcher/scratch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "rocesniff/base/error.h"
#include "rocesniff/base/fd.h"

namespace rocesniff::simnic {
namespace {

namespace fs = std::filesystem;

std::string make_private_folder() {
  // Counter files are replaced many times a second, which costs least in memory.
  for (const std::string& parent : {std::string("/dev/shm"), fs::temp_directory_path().string()}) {
    std::string path = parent + "/simnic-XXXXXX";
    if (::mkdtemp(path.data()) != nullptr) return path;
  }
  throw Error("cannot make a scratch folder: " + errno_text(errno) + "; set TMPDIR");
}

void wait_for_end(pid_t program, const Fd& handle) {
  if (handle) {
    pollfd ended{handle.get(), POLLIN, 0};
    while (::poll(&ended, 1, -1) < 0 && errno == EINTR) continue;
    return;
  }
  // Kernels before 5.3 have no process handles.
  while (::kill(program, 0) == 0 || errno == EPERM) ::usleep(200'000);
}

[[noreturn]] void clean_up_after(pid_t program, const Fd& handle, const std::string& folder, const std::string& link) {
  // Whoever reads the program's output waits until every copy of the pipe is closed.
  std::error_code ignored;
  std::vector<int> inherited;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd", ignored))
    inherited.push_back(std::stoi(entry.path().filename()));
  for (const int fd : inherited) {
    if (fd != handle.get()) ::close(fd);
  }
  fs::current_path("/", ignored);
  wait_for_end(program, handle);
  if (!link.empty() && fs::read_symlink(link, ignored) == folder) fs::remove(link, ignored);
  fs::remove_all(folder, ignored);
  ::_exit(0);
}

// Forks twice, so that the program has no child that it did not start, and signals to its group miss the janitor.
void start_janitor(const std::string& folder, const std::string& link) {
  const pid_t program = ::getpid();
  const Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, program, 0)));
  const pid_t child = ::fork();
  if (child == 0) {
    ::setsid();
    std::signal(SIGTERM, SIG_IGN);
    const pid_t janitor = ::fork();
    if (janitor == 0) clean_up_after(program, handle, folder, link);
    ::_exit(janitor < 0 ? 1 : 0);
  }
  int status = 0;
  if (child > 0) ::waitpid(child, &status, 0);
  if (child < 0 || status != 0) {
    ::rmdir(folder.c_str());
    throw Error("cannot start the process that removes the scratch folder; check the limit on processes");
  }
}

}  // namespace

std::string make_scratch(const std::string& link) {
  std::string folder = make_private_folder();
  start_janitor(folder, link);
  fs::create_directories(folder + "/sys/class/infiniband");
  if (link.empty()) return folder;
  std::error_code error;
  if (fs::read_symlink(link, error).filename().string().starts_with("simnic-")) fs::remove(link, error);
  fs::create_symlink(folder, link, error);
  if (error) throw Error(fmt::format("cannot make the link {}: {}; give --dir a new name", link, error.message()));
  return folder;
}

}  // namespace rocesniff::simnic
