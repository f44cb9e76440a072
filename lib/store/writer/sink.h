#pragma once

#include "rocesniff/store/journal/block.h"
#include "rocesniff/store/store.h"

namespace rocesniff::store {

// Where the writer thread puts records.
class Sink {
 public:
  virtual ~Sink() = default;

  // Returns those, from the first on, that reached a file; the rest are lost. `thinned` says that the write budget
  // left packets out before, among or after them.
  virtual Records write(const PortJournalState& port_state, wire::Link link, Records records, bool thinned) = 0;
  virtual void add_port(const PortJournalState& port_state) = 0;
  // About ten times a second.
  virtual void service() = 0;
  // Nothing is waiting to be written.
  virtual void idle() {}
  virtual void set_limits(const WriteSettings& /*settings*/) {}
  virtual void rotate() {}
  virtual void close() = 0;
  virtual WriterStatus status() const = 0;
};

}  // namespace rocesniff::store
