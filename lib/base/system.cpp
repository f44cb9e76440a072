#include "rocesniff/base/system.h"

#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

namespace rocesniff {

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 2> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<std::size_t> terminal_columns(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

void name_this_thread(std::string_view name) {
  constexpr std::size_t kLongestName = 15;
  pthread_setname_np(pthread_self(), std::string(name.substr(0, kLongestName)).c_str());
}

void block_signals_in_this_thread() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

}  // namespace rocesniff
