#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/frame.h"

namespace rocesniff::capture {

inline constexpr std::size_t kBatchFrames = 512;

// What one poll delivered. Its frames stay valid until `token` is released.
struct Poll {
  std::size_t count = 0;
  std::uint64_t token = 0;
  wire::Link link = wire::Link::kEthernet;
  bool blind_before = false;  // The source may have missed frames before these, or among them.
  bool half_full = false;     // Its queue is known to be, even without these.
  bool ended = false;         // Nothing more will come: the end of a file, or drained after detach() or a failure.
  Nanos slack = 0;            // If these were all that it had: how long it can be left alone, at their rate.
  Nanos now = 0;              // The source's clock, also when nothing came. It never goes back.
  Nanos system_offset = 0;    // Added to the source's clock, it gives system time.
  wire::Bytes upcoming{};     // What the next poll will read, if it is worth fetching into the cache meanwhile.
};

// Fixed while the source is open.
struct SourceInfo {
  std::string device;  // The `device` label, and the start of file names.
  int port = 1;
  std::string netdev;           // Empty if there is none.
  std::string sysfs_path;       // The RDMA device's folder; empty if there is none.
  std::size_t queue_depth = 0;  // The most frames that can be unreleased at once; 0 if it has no such limit.
  bool direct_rings = false;
  std::string description;  // For the start-up lines: card, link, queue, clock.
};

struct SourceHealth {
  bool link_up = true;
  std::string failure;  // If not empty, the source is broken: close it and open it again.
  std::string mode;     // In force: "auto", "full" or "headers".
  bool slicing = false;
  bool hardware_clock = false;
  std::optional<std::uint64_t> dropped;      // Since it was opened. Absent if the source gives no count.
  bool dropped_is_upper_bound = false;       // The counter is shared with other QPs.
  std::uint64_t oversized = 0;               // Frames lost for being longer than a buffer.
  std::optional<std::uint64_t> pcie_bytes;   // Of copies and completions, since it was opened. Only a card counts them.
  std::optional<double> pcie_budget;         // Bytes a second. Absent if there is no bound.
  std::optional<wire::LocalIdentity> local;  // Set the first time, and whenever it changes.
  std::vector<std::string> warnings;         // Each is given once.
};

// Frames from one port, interface or file. It is opened and destroyed on a supervising thread; in between, one capture
// thread calls the first group of methods while the supervising thread calls the second.
class Source {
 public:
  virtual ~Source() = default;

  // Capture thread. None of these blocks, locks or allocates.

  virtual Poll poll(std::span<wire::Frame> frames) = 0;
  // Gives back the buffers of a poll that delivered frames. Tokens come back in the order they were given.
  virtual void release(std::uint64_t token) = 0;
  // After an empty poll: call arm(), poll once more, sleep until wait_fd() is readable, then call woke().
  virtual void arm() {}
  virtual void woke() {}
  virtual int wait_fd() const = 0;
  // While nobody has time to check ICRCs, a source that can slice frames takes no whole ones.
  virtual void set_icrcs_wanted(bool /*wanted*/) {}
  // For trying a card's drop counter: while intake is shut, released buffers are kept back, so the queue runs empty.
  // The daemon never shuts it, and other sources ignore it.
  virtual void set_intake(bool /*open*/) {}

  // Supervising thread.

  virtual const SourceInfo& info() const = 0;
  // Call about ten times a second: handles device events, and refreshes the clock and the drop count.
  virtual SourceHealth service() = 0;
  // Becomes readable when service() has something urgent; -1 if there is no such descriptor.
  virtual int event_fd() const { return -1; }
  // Stops new frames from arriving. Polls then deliver what is queued, and end.
  virtual void detach() = 0;
};

}  // namespace rocesniff::capture
