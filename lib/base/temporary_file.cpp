#include "rocesniff/base/temporary_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>

namespace rocesniff {
namespace {

std::array<std::atomic<const char*>, 16> temporary_paths;

void remove_and_end(int number) {
  for (const std::atomic<const char*>& each : temporary_paths) {
    if (const char* path = each) unlink(path);
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

// A signal that the program handles or ignores does not end it, so its destructors run.
void catch_fatal_signals() {
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = remove_and_end;
    sigaction(number, &action, nullptr);
  }
}

void swap_entry(const char* from, const char* to) {
  for (std::atomic<const char*>& each : temporary_paths) {
    if (const char* expected = from; each.compare_exchange_strong(expected, to)) return;
  }
}

}  // namespace

TemporaryFile::TemporaryFile(const std::string& path, unsigned mode) {
  catch_fatal_signals();
  // So that no signal comes between making the file and noting its name.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  for (int attempt = 1; !file_ && (attempt == 1 || errno == EEXIST); ++attempt) {
    path_ = attempt == 1 ? path + ".part" : fmt::format("{}.{}.part", path, attempt);
    file_.reset(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  }
  if (file_) {
    swap_entry(nullptr, path_.c_str());
  } else {
    path_.clear();
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

TemporaryFile::~TemporaryFile() {
  if (!path_.empty()) unlink(path_.c_str());
  forget();
}

int TemporaryFile::keep_as(const std::string& path) {
  if (close(file_.release()) != 0 || std::rename(path_.c_str(), path.c_str()) != 0) return errno;
  forget();
  return 0;
}

void TemporaryFile::forget() {
  swap_entry(path_.c_str(), nullptr);
  path_.clear();
}

}  // namespace rocesniff
