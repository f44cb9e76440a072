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
  std::uint64_t counter_commands = 0;  // Firmware commands that were run to read counters.
  std::uint64_t ethtool_reads = 0;
  Nanos first_frame = 0;  // In steady time.
  Nanos last_frame = 0;
  bool ended = true;

  std::uint64_t offered() const { return delivered + dropped + oversized; }
};

struct LastingFaults {
  bool slicing_fails = false;
  bool zero_stamps = false;
  bool bad_tx_icrc = false;
  bool blind = false;
  bool clock_busy = false;
};

// One port's traffic, its sniffers and its counters. Guarded by its device's mutex.
//
// Nothing runs while the program is busy. Instead, each call that could show or change the fate of a frame first lets
// the frames that have come due meet the buffers that were posted before. That drops exactly what a card would.
class Port {
 public:
  Port(Device& device, const PortSettings& settings);

  // Paced traffic catches up with the present; unpaced traffic fills a few buffers.
  void advance();
  // Whether a post must be preceded by advance().
  bool paced() const { return timing_ == Timing::kPaced; }
  // When about `count` frames will have reached `cq`, but no later than `patience` after the first of them.
  Nanos arrival_time(const Cq& cq, std::uint64_t count, Nanos patience) const;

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
  };

  bool hears(const Qp& qp) const;
  Qp* first_listener() const;
  void transfer(std::uint64_t most, const Move& move);
  std::uint64_t step(std::uint64_t most, const Move& move);
  std::uint64_t drop(Qp& qp, std::uint64_t most, const Move& move);
  std::uint64_t copy_straight(Qp& qp, std::uint64_t most, const Move& move);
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
  bool up_ = true;
  Nanos down_since_ = 0;
  std::vector<Qp*> sniffers_;
  std::vector<Fault> frame_faults_;  // The earliest last.
  std::vector<std::uint8_t> spare_frame_;
  wire::DecodeOptions decoding_;
  PortStats stats_;
  traffic::Tally counted_;
  std::uint64_t counted_drops_ = 0;
  Nanos counted_at_;
  Nanos hw_counters_cached_until_ = 0;
};

}  // namespace rocesniff::simnic
