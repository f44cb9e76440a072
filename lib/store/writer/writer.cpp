#include "rocesniff/store/writer/writer.h"

#include <utility>

#include "rocesniff/base/system.h"

namespace rocesniff::store {

Writer::Writer(BlockPool& pool, Wakeup& wakeup, std::unique_ptr<Sink> sink, const WriteSettings& settings)
    : pool_(pool), wakeup_(wakeup), sink_(std::move(sink)) {
  selector_.configure(settings);
  sink_->set_limits(settings);
  publish_status();
  thread_ = std::thread([this] {
    name_this_thread("writer");
    run();
  });
}

template <typename Change>
void Writer::request(Change change) {
  const std::lock_guard lock(mutex_);
  change(requests_);
  has_requests_ = true;
  wakeup_.ring();
}

void Writer::add_port(PortJournalState& port_state) {
  request([&port_state](Requests& requests) { requests.new_ports.push_back(&port_state); });
}

void Writer::rotate() {
  request([](Requests& requests) { requests.rotate = true; });
}

void Writer::configure(const WriteSettings& settings) {
  request([&settings](Requests& requests) { requests.settings = settings; });
}

void Writer::stop() {
  if (!thread_.joinable()) return;
  request([](Requests& requests) { requests.stop = true; });
  thread_.join();
}

WriterStatus Writer::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void Writer::run() {
  // Full blocks are written at once. What a quiet port has brought waits this long, which keeps the writes few.
  constexpr Nanos kServiceInterval = 100 * kMillisecond;
  Nanos next_service = 0;
  while (serve_requests()) {
    const bool due = steady_now() >= next_service;
    if (due) {
      sink_->service();
      next_service = steady_now() + kServiceInterval;
    }
    const bool more = drain(due);
    if (due) publish_status();
    if (more) continue;
    sink_->idle();
    wakeup_.arm();
    if (has_requests_ || drain(false)) {
      wakeup_.disarm();
    } else {
      wakeup_.wait(std::max<Nanos>(next_service - steady_now(), 0));
    }
  }
  drain_backlog();
  sink_->close();
  publish_status();
}

bool Writer::serve_requests() {
  if (!has_requests_.exchange(false)) return true;
  std::unique_lock lock(mutex_);
  const Requests requests = std::exchange(requests_, {});
  lock.unlock();
  for (PortJournalState* port_state : requests.new_ports) {
    ports_.push_back({port_state});
    selector_.add_port();
    sink_->add_port(*port_state);
  }
  if (requests.rotate) {
    drain_backlog();
    sink_->rotate();
  }
  if (requests.settings) {
    selector_.configure(*requests.settings);
    sink_->set_limits(*requests.settings);
  }
  return !requests.stop;
}

void Writer::drain_backlog() {
  for (std::size_t round = 0; round <= pool_.size() && drain(true);) ++round;
}

bool Writer::drain(bool open_blocks_too) {
  bool more = false;
  for (Port& port : ports_) {
    const Pin block = pool_.pin_from(*port.state, port.state->blocks_drained);
    if (!block) continue;
    const bool closed = block->closed;  // Read first: after it, nothing more is committed.
    if (closed || open_blocks_too) write(port, *block);
    if (closed) pool_.drained(*block);
    more |= closed;
  }
  return more;
}

void Writer::write(Port& port, Block& block) {
  const std::uint32_t committed = block.committed.load(std::memory_order_acquire);
  while (block.drained < committed) write_some(port, block, committed);
}

void Writer::write_some(Port& port, Block& block, std::uint32_t committed) {
  const auto [chosen, thinned, end] = selector_.choose(block, block.drained, committed, steady_now());
  const std::uint32_t from = std::exchange(block.drained, end);
  PortJournalState& port_state = *block.port_state;
  const Nanos first = block.time(from);
  const Nanos last = block.time(end - 1);
  const Nanos before = port.last_time != 0 ? port.last_time : first;
  const auto note_gap = [&](Gap::Cause cause, Nanos to, std::uint64_t packets) {
    if (packets > 0) port_state.gaps->add({cause, std::min(before, to), to, packets});
  };
  note_gap(Gap::Cause::kWriter, first, block.first_packet + from - port.next_packet);
  port.next_packet = block.first_packet + block.drained;
  port.last_time = last;

  note_gap(Gap::Cause::kWriteBudget, last, thinned);
  const Records written = sink_->write(port_state, block.link, chosen, thinned > 0);
  note_gap(Gap::Cause::kWriter, last, chosen.count - written.count);
  port_state.written_bytes += written.bytes.size();
  port_state.written += written.count;
  port_state.dropped += chosen.count - written.count;
  port_state.skipped += block.drained - from - chosen.count;
}

void Writer::publish_status() {
  WriterStatus status = sink_->status();
  const std::lock_guard lock(mutex_);
  status_ = std::move(status);
}

}  // namespace rocesniff::store
