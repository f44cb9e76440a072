#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "card/dma.h"
#include "card/event_file.h"
#include "rocesniff/base/time.h"
#include "rocesniff/traffic/stream.h"
#include "setup/profile.h"

// What the kernel and the card know of a program's verbs objects. Each is guarded by its device's mutex. The rings and
// doorbells that they point at are the program's memory, which it uses at any time.
namespace rocesniff::simnic {

class CardClock;
class Device;
class Port;
struct Context;
struct Qp;

// For misuse that a real card would hide.
[[noreturn]] void abort_on_misuse(std::string_view what);

// While it lives, ThreadSanitizer sees none of this thread's reads and writes, as it sees none of a card's.
class DmaScope {
 public:
  DmaScope();
  DmaScope(const DmaScope&) = delete;
  DmaScope& operator=(const DmaScope&) = delete;
  ~DmaScope();
};

// A share of the locked-memory limit.
class Pin {
 public:
  Pin() = default;
  Pin(Pin&& other) noexcept;
  ~Pin();

  // Returns the errno.
  int take(std::uint64_t bytes);

 private:
  std::uint64_t bytes_ = 0;
};

struct Pd {
  std::uint32_t handle = 0;
};

struct Mr {
  static constexpr std::uint32_t kNullKey = 0x700;
  static constexpr std::size_t kGranule = 64;

  std::uint32_t handle = 0;  // Also its key.
  Pin pin;
  const Pd* pd = nullptr;
  std::uint8_t* start = nullptr;
  std::uint64_t length = 0;
  std::uint64_t iova = 0;
  bool writable = false;
  std::vector<std::uint64_t> posted;  // A bit for each granule in which a posted buffer starts.
};

struct Completion {
  // Its length and stamp are not valid, so they are made to look it.
  static Completion failed(ibv_wc_status status) { return {0xdeadbeef'deadbeef, 0xdeadbeef, status}; }

  std::uint64_t stamp;
  std::uint32_t length;
  ibv_wc_status status;
};

struct Cq {
  static constexpr std::size_t kMostAtOnce = 256;

  std::uint64_t held() const { return produced - consumed; }
  std::uint64_t room() const { return held() < entries ? entries - 1 - held() : 0; }
  // Marks the ring as the card's, and the CQ as not armed.
  void take_over();
  // Writes the CQEs of the QP's next receives. The caller has seen to it that there is room.
  void write(Qp& qp, std::uint64_t first_receive, std::span<const Completion> completions);
  // Adds one completion, or overruns.
  void push(Qp& qp, std::uint64_t receive, const Completion& completion);
  // What is written between these two calls appears to the program all at once.
  void hold();
  void publish();
  void overrun();

  // Frees the entries that the program has polled, and the receives that they complete.
  void read_consumer_index();
  void read_arm_record();
  // Fires if it is armed, and moderation has held new completions back for long enough.
  void notify(Nanos now);
  void fire();
  // The provider takes a QP's entries out of the ring when that is reset or destroyed.
  void forget(const Qp& qp);

  std::uint32_t handle = 0;  // Also its number.
  Pin pin;
  Context* context = nullptr;
  ibv_cq* user_object = nullptr;
  const EventFile* channel = nullptr;
  Driver driver = Driver::kMlx5;
  std::uint8_t* ring = nullptr;
  std::uint32_t entries = 0;
  std::uint32_t entry_size = 0;
  std::uint32_t* doorbell = nullptr;  // The consumer index, then the arm record.
  bool stamped = false;
  bool ignores_overrun = false;
  ib_uverbs_cq_moderation moderation{};

  bool dead = false;
  bool armed = false;
  std::uint64_t produced = 0;
  std::uint64_t consumed = 0;
  std::uint32_t wakeups = 0;
  std::uint32_t async_events = 0;

 private:
  struct Run {
    Qp* qp;
    std::uint64_t count;
  };

  std::uint8_t* entry(std::uint64_t index) const { return ring + (index & (entries - 1)) * entry_size; }

  std::vector<dma::Line> staged_{kMostAtOnce};
  std::deque<Run> unpolled_;
  std::uint32_t armed_at_ = 0;  // The consumer index that the arming gave.
  Nanos waiting_since_ = traffic::kNever;
  std::uint64_t withheld_ = traffic::kUnlimited;  // The entry that waits for publish(),
  std::uint8_t withheld_owner_ = 0;               // and its last byte.
};

// A receive WQE, as the card read it.
struct Receive {
  enum Kind : std::uint8_t {
    kWhole,
    kSliced,     // One buffer, then the null MR.
    kScattered,  // Anything else: see Qp::scatter.
    kForbidden,  // A wrong key, or a region that the card may not write to.
  };

  std::uint8_t* data;
  std::uint64_t* posted_word;  // In Mr::posted, or null.
  std::uint32_t room;          // At `data`.
  std::uint16_t further_room;  // In the other entries, up to what any frame needs.
  std::uint8_t posted_bit;
  Kind kind;

  bool fits(std::uint32_t length) const { return length <= std::uint64_t{room} + further_room; }
};

struct Qp {
  struct Piece {
    std::uint8_t* data;  // Null in the null MR.
    std::uint32_t length;
  };

  std::uint64_t posted() const { return tail - head; }
  std::uint64_t unpolled() const { return head - retired; }
  Receive& at(std::uint64_t index) { return receives[index & (receives.size() - 1)]; }
  bool receiving() const { return (state == IBV_QPS_RTR || state == IBV_QPS_RTS) && !completions->dead; }
  // Fetches the WQEs that were posted since the last look.
  void read_doorbell();
  // A receive keeps its place in the queue, and its buffer, until its completion has been polled.
  void retire(std::uint64_t count);
  // Puts one frame into the oldest buffer.
  ibv_wc_status receive(const std::uint8_t* frame, std::uint32_t length, std::uint64_t stamp, bool slicing_fails);
  // Enters the error state, which flushes every buffer.
  void fail();
  void reset();
  void revoke(const Mr& region);

  std::uint32_t handle = 0;
  Pin pin;
  Context* context = nullptr;
  ibv_qp* user_object = nullptr;
  const Pd* pd = nullptr;
  Cq* completions = nullptr;
  const Cq* send_completions = nullptr;
  std::uint32_t number = 0;
  std::uint32_t user_index = 0;  // By which mlx5's provider finds it from a CQE.
  ibv_qp_type type = IBV_QPT_RAW_PACKET;
  const std::uint8_t* wqes = nullptr;  // The first one's first segment.
  std::uint32_t wqe_size = 0;
  std::uint32_t segments = 0;  // In each WQE.
  const std::uint32_t* doorbell = nullptr;

  ibv_qp_state state = IBV_QPS_RESET;
  std::vector<Receive> receives;
  std::vector<std::vector<Piece>> scatter;  // Beside `receives`, once a WQE needs it.
  std::uint64_t retired = 0;
  std::uint64_t head = 0;  // The receives from `retired` up to it have completed.
  std::uint64_t tail = 0;
  Port* port = nullptr;
  std::uint32_t counter_id = 0;  // Not 0 once it has a drop counter of its own.
  bool counter_waits = false;    // One that is bound after RESET counts only from RTS on.
  std::uint64_t own_drops = 0;
  std::uint32_t async_events = 0;

 private:
  void fetch(std::uint64_t count);
  void fetch_scattered(std::uint64_t index);
};

struct Flow {
  std::uint32_t handle = 0;
  Qp* qp = nullptr;
  Port* port = nullptr;
};

// The provider's own functions, where library_calls.cpp has put others in front of them.
struct ProviderCalls {
  decltype(ibv_context_ops::post_recv) post_recv;
  decltype(ibv_context_ops::req_notify_cq) req_notify_cq;
  decltype(verbs_context::create_cq_ex) create_cq_ex;
  decltype(verbs_context::alloc_null_mr) alloc_null_mr;
  decltype(verbs_context::query_rt_values) query_rt_values;
};

// One open device node.
struct Context {
  enum class Health { kWell, kFatal, kUnplugged };

  Context(Device& opened, int descriptor) : device(opened), fd(descriptor) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  bool well() const { return health == Health::kWell; }
  // False if the event is lost.
  bool raise(ibv_event_type type, std::uint64_t element) const;
  // Destroys every object, as the kernel does when the card is gone.
  void disconnect();
  // Puts the pages that a provider maps behind `fd`. Returns the errno.
  int map_pages();
  // Brings the counter's register and mlx5's clock page up to date.
  void show_clock(const CardClock& clock, bool busy) const;
  void read_consumer_indexes();
  void read_doorbells();

  Device& device;
  const int fd;
  std::atomic<Health> health{Health::kWell};  // It may be read without the mutex, as may the next two.
  ProviderCalls provider{};
  EventFile async_events;
  std::list<EventFile> channels;
  std::list<Pd> pds;
  std::list<Mr> mrs;
  std::list<Cq> cqs;
  std::list<Qp> qps;
  std::list<Flow> flows;

 private:
  std::uint8_t* pages_ = nullptr;
};

}  // namespace rocesniff::simnic
