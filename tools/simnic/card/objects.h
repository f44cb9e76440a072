#pragma once

#include <infiniband/verbs.h>
#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string_view>
#include <vector>

#include "rocesniff/base/fd.h"
#include "rocesniff/base/time.h"
#include "rocesniff/traffic/stream.h"

// The objects behind the handles that verbs return. Each is guarded by its device's mutex, unless it says otherwise.
namespace rocesniff::simnic {

class Device;
class Port;
struct Cq;
struct Mr;
struct Qp;

// For misuse that a real card would hide.
[[noreturn]] void abort_on_misuse(std::string_view what);

struct LiveObjects {
  std::uint64_t pds = 0, mrs = 0, channels = 0, cqs = 0, qps = 0, flows = 0;
  bool operator==(const LiveObjects&) const = default;
};

struct Context : verbs_context {
  enum class Health { kWell, kFatal, kUnplugged };

  explicit Context(Device& opened);
  static Context& of(ibv_context* handle) { return *static_cast<Context*>(verbs_get_ctx(handle)); }

  void raise(const ibv_async_event& event);
  // Takes back the events about an object that were not read yet.
  void forget_events(const void* object);
  void disconnect();
  Mr* find_region(std::uint32_t key) const;

  Device& device;
  Health health = Health::kWell;
  LiveObjects live;
  std::vector<Mr*> regions;  // By the low half of their keys.
  std::vector<Qp*> qps;
  std::deque<ibv_async_event> events;
  Fd event_reader;  // A byte for each event.
  Fd event_writer;
};

struct Pd : ibv_pd {
  int users = 0;
};

struct Mr : ibv_mr {
  static constexpr std::uint32_t kIndexMask = 0xffff;
  static constexpr std::size_t kGranule = 64;

  std::uint64_t iova = 0;
  bool writable = false;
  bool null = false;
  std::uint64_t locked_bytes = 0;
  std::vector<std::uint64_t> posted;  // A bit for each granule in which a posted buffer starts.
};

inline Mr* Context::find_region(std::uint32_t key) const {
  const std::size_t index = key & Mr::kIndexMask;
  Mr* region = index < regions.size() ? regions[index] : nullptr;
  return region != nullptr && region->lkey == key ? region : nullptr;
}

// Its descriptor is a timer, so a program that sleeps on it wakes when a frame is due without any thread's help.
struct Channel : ibv_comp_channel {
  // Sets the timer for the next event. `expired` says that its last setting is used up.
  void schedule(bool expired = false);

  Fd timer;
  Nanos deadline = traffic::kNever;
  std::vector<Cq*> cqs;
  std::deque<Cq*> events;
};

struct Completion {
  // Its length and stamp are not valid, so they are made to look it.
  static Completion failed(std::uint64_t wr_id, std::uint32_t qp_number, ibv_wc_status status) {
    return {wr_id, 0xdeadbeef'deadbeef, 0xdeadbeef, qp_number, status};
  }

  std::uint64_t wr_id;
  std::uint64_t stamp;
  std::uint32_t length;
  std::uint32_t qp_number;
  ibv_wc_status status;
};

struct Cq : ibv_cq_ex {
  static Cq& of(ibv_cq* handle) { return *reinterpret_cast<Cq*>(handle); }

  std::uint64_t held() const { return tail - head; }
  std::uint64_t room() const { return static_cast<std::uint64_t>(cqe) - held(); }
  Completion& at(std::uint64_t index) { return ring[index & index_mask]; }
  // Adds one completion, or overruns.
  void push(const Completion& completion);
  // Counts completions that were just added towards an event.
  void announce(std::uint64_t count);
  // Fires an event that moderation has held back for long enough.
  void release_due_event(Nanos now);
  Nanos next_event_time() const;
  void fire();
  void overrun();
  // Frees the entries before `end`, and the receive requests that they complete.
  void hand_back(std::uint64_t end);
  void forget_completions(std::uint32_t qp_number);

  // Only the thread inside a poll uses these three.
  const Completion* current = nullptr;
  std::uint64_t cursor = 0;
  std::uint64_t visible_end = 0;
  std::atomic<pthread_t> poller{};
  std::mutex poll_mutex;  // Held through a poll, unless single_threaded.

  Device* device = nullptr;
  std::vector<Completion> ring;
  std::uint64_t index_mask = 0;
  std::uint64_t head = 0;  // Entries before it were handed back by the end of a poll.
  std::uint64_t tail = 0;
  std::vector<Port*> ports;  // Whose sniffers have fed it.
  std::vector<Qp*> receivers;
  int users = 0;
  bool single_threaded = false;
  bool stamped = false;
  bool ignores_overrun = false;
  bool dead = false;
  bool armed = false;
  std::uint64_t unannounced = 0;
  Nanos first_unannounced = 0;
  ibv_moderate_cq moderation{};
  std::uint64_t unacknowledged_wakeups = 0;
  std::uint64_t unacknowledged_events = 0;
  std::uint64_t locked_bytes = 0;
};

// A posted receive request.
struct Receive {
  enum Kind : std::uint8_t {
    kWhole,
    kSliced,     // One buffer, then null regions.
    kScattered,  // Anything else: see Qp::scatter.
    kForbidden,  // A wrong key, or a region that the card may not write to.
  };

  std::uint64_t wr_id;
  std::uint8_t* data;
  std::uint64_t* posted_word;  // In Mr::posted, or null.
  std::uint32_t room;          // At `data`.
  std::uint16_t further_room;  // In the other entries, up to what any frame needs.
  std::uint8_t posted_bit;
  Kind kind;

  bool fits(std::uint32_t length) const { return length <= std::uint64_t{room} + further_room; }
};

struct Qp : ibv_qp {
  struct Piece {
    std::uint8_t* data;  // Null in a null region.
    std::uint32_t length;
  };

  std::uint64_t posted() const { return tail - head; }
  Receive& at(std::uint64_t index) { return ring[index & index_mask]; }
  Cq& completions() const { return Cq::of(recv_cq); }
  bool receiving() const { return (state == IBV_QPS_RTR || state == IBV_QPS_RTS) && !completions().dead; }
  // Returns 0, or the errno with `requests` at the one that was refused.
  int post(ibv_recv_wr*& requests);
  const Receive& take() { return at(head++); }
  // A request keeps its place in the queue, and its buffer, until its completion has been polled.
  void retire(std::uint64_t count);
  // Puts one frame into the oldest buffer.
  ibv_wc_status receive(const std::uint8_t* frame, std::uint32_t length, std::uint64_t stamp, bool slicing_fails);
  // Enters the error state, which flushes every buffer.
  void fail();
  void flush();
  void reset();
  void revoke(const Mr& region);

  Context* owner = nullptr;
  ibv_qp_cap capacity{};
  std::vector<Receive> ring;
  std::vector<std::vector<Piece>> scatter;  // Beside `ring`, once a request needs it.
  std::uint64_t index_mask = 0;
  std::uint64_t retired = 0;
  std::uint64_t head = 0;  // The requests from `retired` up to it have completed.
  std::uint64_t tail = 0;
  Port* port = nullptr;
  int flows = 0;
  std::uint32_t counter_id = 0;  // Not 0 once it has a drop counter of its own.
  bool counter_waits = false;    // One that is bound after RESET counts only from RTS on.
  std::uint64_t own_drops = 0;
  std::uint64_t unacknowledged_events = 0;
  std::uint64_t locked_bytes = 0;

 private:
  void describe_pieces(const ibv_recv_wr& request, Receive& receive);
};

struct Flow : ibv_flow {
  Qp* qp = nullptr;
  Port* port = nullptr;
};

}  // namespace rocesniff::simnic
