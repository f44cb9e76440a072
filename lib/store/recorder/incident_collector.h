#pragma once

#include <memory>
#include <vector>

#include "rocesniff/store/recorder/incident_limiter.h"
#include "rocesniff/store/recorder/open_incident.h"

namespace rocesniff::store {

// The part of the flight recorder that runs on a port's tracker thread. Collecting packets there, and not on the
// recorder's thread, means that none is lost to a late wake-up or a slow disk. It allocates only for a finding.
class IncidentCollector final : public Appender::EvictionListener {
 public:
  IncidentCollector(Appender& journal, Inbox& inbox, PortQueues& queues);

  // Before the batch is appended.
  void observe(const Batch& batch);
  void tick(Nanos now);
  Recording record(const analysis::Finding& finding);
  void note_quiet(std::uint32_t slot) { history_.note_quiet(slot); }
  void flush();

  void evicting(const Block& block) override;
  void never_stored(std::uint32_t slot) override { history_.never_stored(slot); }

 private:
  void collect_from(const Batch& batch);
  template <typename Wanted>
  OpenIncident* find_open(Wanted wanted);
  Recording join(OpenIncident& incident, const analysis::Finding& finding);
  void hand_over(OpenIncident& incident);
  // Copies a little more for a snapshot; false if there is nothing left to do.
  bool serve_request();

  Appender& journal_;
  Inbox& inbox_;
  PortQueues& queues_;
  History history_;
  Handshakes handshakes_;
  const PacketSources sources_{journal_, history_, handshakes_};
  IncidentLimiter limiter_;
  std::vector<OpenIncident> open_;
  std::shared_ptr<HistoryRequest> request_;
  std::uint32_t request_cursor_ = 0;
  std::uint64_t packets_at_tick_ = 0;
  std::uint64_t packets_at_search_ = 0;
  Nanos now_ = 0;
};

}  // namespace rocesniff::store
