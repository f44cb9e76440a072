#include "card/event_file.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <vector>

namespace rocesniff::simnic {

int EventFile::open(std::size_t record_size) {
  int ends[2] = {-1, -1};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return errno;
  record_size_ = record_size;
  reader_ = ends[0];
  writer_.reset(ends[1]);
  return 0;
}

bool EventFile::send(const void* record) const {
  return ::send(writer_.get(), record, record_size_, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

std::uint32_t EventFile::withdraw(std::uint64_t object) const {
  using Record = std::array<std::uint64_t, 2>;
  std::vector<Record> others;
  std::uint32_t count = 0;
  for (Record record{}; ::recv(reader_, record.data(), record_size_, MSG_DONTWAIT) > 0;) {
    if (record[0] == object) {
      ++count;
    } else {
      others.push_back(record);
    }
  }
  for (const Record& record : others) send(record.data());
  return count;
}

void EventFile::disconnect() {
  // Closing a socket that holds unread data gives its peer the error.
  ::send(reader_, "x", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  writer_.reset();
}

}  // namespace rocesniff::simnic
