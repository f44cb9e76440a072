#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "rocesniff/analysis/budget.h"
#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/settings.h"
#include "rocesniff/analysis/totals.h"
#include "rocesniff/storage/command_tracker.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// Follows every flow of one port, and says what is wrong. One thread at a time owns it; it does no I/O and reads no
// clock. Times go in on the source's clock and come out in system time.
class Tracker {
 public:
  // kEnded is for files. It also keeps the worst of the connections that are closed or evicted, for connections().
  enum class Keep { kLive, kEnded };

  explicit Tracker(Settings settings = {}, std::shared_ptr<Budget> budget = std::make_shared<Budget>(),
                   Keep keep = Keep::kLive);
  Tracker(Tracker&&) noexcept;
  Tracker& operator=(Tracker&&) noexcept;
  ~Tracker();

  // The spans are equally long, but `tags` may be empty. The frames' bytes are only borrowed.
  void consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets, std::span<Tag> tags = {});
  // The same for Ethernet frames that are not decoded yet. Those that repeat an earlier header of their flow, and have
  // no ICRC to check, skip `decode`. Fills `tags`, and `packets` unless the tag says `undecoded`.
  using Decode = std::function<void(std::span<const wire::Frame>, std::span<wire::Packet>)>;
  void predict(std::span<const wire::Frame> frames, const Decode& decode, std::span<wire::Packet> packets,
               std::span<Tag> tags);
  // The same, for an overloaded port. The bulk data and ACKs of healthy flows are followed and counted as ever, but
  // their latency is only sampled, no ICRC is checked, and they are taken out of the three spans. Returns how many
  // frames are left, at their front.
  std::size_t keep_evidence(std::span<wire::Frame> frames, const Decode& decode, std::span<wire::Packet> packets,
                            std::span<Tag> tags);
  // The next predict() or keep_evidence() fetches a cache line of this for each frame, while it has work to do.
  void prefetch_meanwhile(wire::Bytes memory);
  // Whether predict() is quicker than decoding. With many thousands of flows it is not.
  bool predicts_quickly() const;
  // The capture may have missed frames before the next batch, or within it. What is absent then proves nothing.
  void blind();
  // While this is on, only some packets were kept on purpose, so gaps are not even reported as the capture's.
  void set_thinned(bool thinned);
  // After a pause or a reopen: counters and pairs stay, PSNs are learnt afresh, and the clock may be another.
  void restart();
  // Time has passed with no frames. Call it ten times a second or more, also under load.
  void tick(Nanos now);
  // The input has ended: judges what was waiting for more evidence.
  void finish();

  void set_system_offset(Nanos offset);
  // It is shown each storage command and completion, with the number of its frame.
  void observe_storage(storage::Observer observer);
  void set_settings(Settings settings);
  // All of this host's connected QPs, sorted by local_qp.
  void set_host_qps(std::vector<HostQp> qps);
  // The share of the port's packets that the capture saw of late; none if that is not known.
  void set_coverage(std::optional<double> rx, std::optional<double> tx);
  void note_outage(const PortOutage& outage);

  // Appends findings that are new, worse or over, and those that only grew, at most once a second each. What does not
  // fit in `most` waits for the next call.
  void take_findings(std::vector<Finding>& out, std::size_t most = 32);
  // Appends connections that went quiet since the last call, each once for each silence. One is noticed within about
  // 400,000 packets of the port, or 300 ms. Nothing is collected before the first call.
  void take_quiet(std::vector<QuietConnection>& out);
  void snapshot(Snapshot& out);
  // Visits the connections in up to `slots` places from `cursor` (0 at first), and moves it on. False at the end.
  bool walk(std::size_t& cursor, std::size_t slots, const std::function<void(const Connection&)>& visit) const;

  // For the end of a file. Findings and connections come worst first.
  Totals totals() const;
  std::vector<Finding> findings() const;
  std::vector<Connection> connections() const;
  // Ended connections that connections() has no room for.
  std::uint64_t connections_left_out() const;

 private:
  class Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace rocesniff::analysis
