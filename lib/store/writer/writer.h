#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "rocesniff/base/wakeup.h"
#include "rocesniff/store/journal/block_pool.h"
#include "rocesniff/store/writer/selector.h"
#include "rocesniff/store/writer/sink.h"

namespace rocesniff::store {

// The thread that drains the journal into a sink. The public methods are for other threads, and only stop() waits.
class Writer {
 public:
  // Appenders ring `wakeup` when they close a block.
  Writer(BlockPool& pool, Wakeup& wakeup, std::unique_ptr<Sink> sink, const WriteSettings& settings);
  ~Writer() { stop(); }

  void add_port(PortJournalState& port_state);
  void rotate();
  void configure(const WriteSettings& settings);
  WriterStatus status() const;
  // Writes all that is committed, and closes the sink.
  void stop();

 private:
  struct Port {
    PortJournalState* state;
    std::uint64_t next_packet = 0;
    Nanos last_time = 0;  // Of the packet before that.
  };
  struct Requests {
    std::vector<PortJournalState*> new_ports;
    std::optional<WriteSettings> settings;
    bool rotate = false;
    bool stop = false;
  };

  template <typename Change>
  void request(Change change);
  void run();
  // Returns false once told to stop.
  bool serve_requests();
  // Takes one block from each port; true if any port may have more.
  bool drain(bool open_blocks_too);
  void drain_backlog();
  void write(Port& port, Block& block);
  void write_some(Port& port, Block& block, std::uint32_t committed);
  void publish_status();

  BlockPool& pool_;
  Wakeup& wakeup_;
  std::unique_ptr<Sink> sink_;
  Selector selector_;
  std::vector<Port> ports_;

  mutable std::mutex mutex_;  // Guards the next two, and is never held during I/O.
  Requests requests_;
  WriterStatus status_;
  std::atomic<bool> has_requests_{false};
  std::thread thread_;
};

}  // namespace rocesniff::store
