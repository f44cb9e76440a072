#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "rocesniff/base/doorbell.h"
#include "rocesniff/store/journal/block_pool.h"
#include "rocesniff/store/writer/selector.h"
#include "rocesniff/store/writer/sink.h"

namespace rocesniff::store {

// The thread that drains the journal into a sink. The public methods are for other threads, and only stop() waits.
class Writer {
 public:
  // Appenders ring `bell` when they close a block.
  Writer(BlockPool& pool, Doorbell& bell, std::unique_ptr<Sink> sink, const WriteSettings& settings);
  ~Writer() { stop(); }

  void add_lane(Lane& lane);
  void rotate();
  void configure(const WriteSettings& settings);
  WriterStatus status() const;
  // Writes all that is committed, and closes the sink.
  void stop();

 private:
  struct Orders {
    std::vector<Lane*> new_lanes;
    std::optional<WriteSettings> settings;
    bool rotate = false;
    bool stop = false;
  };

  template <typename Change>
  void order(Change change);
  void run();
  // Returns false once told to stop.
  bool follow_orders();
  // Takes one block from each lane; true if any lane may have more.
  bool drain(bool open_blocks_too);
  void drain_backlog();
  void write(Block& block);
  void publish_status();

  BlockPool& pool_;
  Doorbell& bell_;
  std::unique_ptr<Sink> sink_;
  Selector selector_;
  std::vector<Lane*> lanes_;

  mutable std::mutex mutex_;  // Guards the next two, and is never held during I/O.
  Orders orders_;
  WriterStatus status_;
  std::atomic<bool> has_orders_{false};
  std::thread thread_;
};

}  // namespace rocesniff::store
