#pragma once

#include <cstddef>
#include <cstdint>

#include "rocesniff/base/fd.h"

namespace rocesniff::simnic {

// A completion channel, or a context's file of asynchronous events: records of one size, each of which starts with the
// program's own name for the object that it is about. The program owns the reading end.
class EventFile {
 public:
  // Returns the errno.
  int open(std::size_t record_size);
  int reader() const { return reader_; }

  // False if the file is full or disconnected.
  bool send(const void* record) const;
  // Takes back the unread records about an object, and says how many they were.
  std::uint32_t withdraw(std::uint64_t object) const;
  // Leaves the reader with POLLERR, as the kernel does when a card is gone.
  void disconnect();

 private:
  std::size_t record_size_ = 0;
  int reader_ = -1;
  Fd writer_;
};

}  // namespace rocesniff::simnic
