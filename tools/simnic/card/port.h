#pragma once

#include <cstdint>
#include <vector>

#include "card/objects.h"
#include "setup/counters.h"
#include "setup/port_traffic.h"

namespace rocesniff::simnic {

struct PortStats {
  std::uint64_t delivered = 0;
  std::uint64_t dropped = 0;
  std::uint64_t oversized = 0;
  std::uint64_t unseen = 0;
  std::uint64_t polled = 0;
  std::uint64_t copied_bytes = 0;
  std::uint64_t attaches = 0;
  std::uint64_t attached = 0;
  std::uint64_t posted = 0;
  std::uint64_t paused = 0;  // Nanoseconds for which the wire stood, since the card could not keep up with it.
  std::uint64_t counter_commands = 0;  // Firmware commands that were run to read counters.
  std::uint64_t ethtool_reads = 0;
  Nanos first_frame = 0;  // In steady time.
  Nanos last_frame = 0;
  Nanos setup_cpu = 0;  // The program's CPU time at the first frame.
  bool ended = true;

  std::uint64_t offered() const { return delivered + dropped + oversized; }
};

struct LastingFaults {
  bool slicing_fails = false;
  bool zero_stamps = false;
  bool bad_tx_icrc = false;
  bool blind = false;
  bool no_interrupts = false;
  bool clock_busy = false;
};

// One port's traffic, its sniffers and its counters. Guarded by its device's mutex.
//
// The card is a thread, and may be late. That must not become the program's drops. So late frames keep their stamps,
// and may wait for a buffer for as long as the card kept them waiting.
class Port {
 public:
  static constexpr Nanos kLongestTick = 500 * kMicrosecond;

  Port(Device& device, const PortSettings& settings);

  // Moves frames that are due, up to a few thousand. Returns whether any was copied.
  bool advance();
  bool paced() const { return timing_ == Timing::kPaced; }
  // When advance() should be called next, as far as that does not depend on the program.
  Nanos next_turn() const;
  // Whether unpaced traffic is held up for want of a buffer.
  bool waits_for_buffers() const;

  void attach(Qp& qp);
  void detach(Qp& qp);
  const std::vector<Qp*>& sniffers() const { return sniffers_; }

  bool up() const { return up_; }
  void set_up(bool up);
  void burst(std::uint64_t count);
  void send_long_frame(std::uint32_t length, bool fatal);
  void inject_at_frame(const Fault& fault);

  // Whether it has traffic that is still to come, or to be polled.
  bool busy() const;
  void count_polled(std::uint64_t count) { stats_.polled += count; }
  PortStats stats() const;
  // Brings the counters up to the present.
  void update_counters();
  // Counts the firmware commands that a read of one counter there needs. Returns how long they take.
  Nanos charge_read(Counter::Place place);

  PortSettings settings;
  Counters counters;
  LastingFaults faults;
  Nanos command_time = 0;

 private:
  // What may happen in one move of the traffic.
  struct Move {
    Nanos until;
    bool lossy;                            // Frames that find no buffer are dropped, rather than left waiting.
    Nanos latest_stamp = traffic::kNever;  // In steady time.
    std::uint64_t most_copies = traffic::kUnlimited;
  };

  bool hears(const Qp& qp) const;
  Qp* first_listener() const;
  bool flowing() const { return started_ && up_ && frames_->next_time() != traffic::kNever; }
  void follow_wire(Nanos now);
  void transfer(std::uint64_t most, const Move& move);
  std::uint64_t step(std::uint64_t most, const Move& move);
  std::uint64_t drop(Qp& qp, std::uint64_t most, const Move& move);
  std::uint64_t copy_straight(Qp& qp, std::uint64_t most, const Move& move);
  std::size_t copy_some(std::span<const Receive> receives, const Move& move, Completion* completions);
  std::uint64_t copy_one(const Move& move);
  void offer(const std::uint8_t* frame, std::uint32_t length, Nanos time);
  void count_drops(Qp& qp, std::uint64_t count);
  void inject_due_faults();

  Device& device_;
  traffic::StreamPtr frames_;
  Timing timing_;
  Nanos spacing_ = 0;  // Between frames, if it is even.
  bool started_ = false;
  Nanos start_ = 0;  // The steady time of the stream's time 0.
  Nanos looked_at_ = 0;
  Nanos grace_ = 0;  // How long a frame may wait for a buffer.
  bool up_ = true;
  Nanos down_since_ = 0;
  std::vector<Qp*> sniffers_;
  std::vector<Fault> frame_faults_;  // The earliest last.
  std::vector<dma::Line> staged_;    // Frames on their way to buffers.
  wire::DecodeOptions decoding_;
  PortStats stats_;
  traffic::Tally counted_;
  std::uint64_t counted_drops_ = 0;
  Nanos counted_at_;
  Nanos hw_counters_cached_until_ = 0;
};

}  // namespace rocesniff::simnic
