// What a card tells its program unasked: asynchronous events, and misuse.
#include <fmt/core.h>
#include <sys/socket.h>

#include <cstdlib>

#include "card/objects.h"

namespace rocesniff::simnic {

void abort_on_misuse(std::string_view what) {
  fmt::print(stderr, "simnic: misuse of verbs: {}\n", what);
  std::abort();
}

Context::Context(Device& opened) : verbs_context{}, device(opened) {
  int ends[2] = {-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  event_reader.reset(ends[0]);
  event_writer.reset(ends[1]);
}

void Context::raise(const ibv_async_event& event) {
  if (health == Health::kWell && ::send(event_writer.get(), "e", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1)
    events.push_back(event);
}

void Context::forget_events(const void* object) {
  const auto about_object = [object](const ibv_async_event& event) {
    return (event.event_type == IBV_EVENT_CQ_ERR && event.element.cq == object) ||
           (event.event_type == IBV_EVENT_QP_FATAL && event.element.qp == object);
  };
  char byte = 0;
  for (auto count = std::erase_if(events, about_object); count > 0; --count)
    ::recv(event_reader.get(), &byte, 1, MSG_DONTWAIT);
}

void Context::disconnect() {
  health = Health::kUnplugged;
  // Closing a socket that holds unread data gives its peer POLLERR, as the kernel does when a card is gone.
  ::send(event_reader.get(), "x", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  event_writer.reset();
}

}  // namespace rocesniff::simnic
