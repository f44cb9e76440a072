#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "rocesniff/store/writer/record_file.h"
#include "rocesniff/store/writer/sink.h"

namespace rocesniff::store {

// -w: a file, a pipe or standard output. Its first failure is final.
class SingleFile final : public Sink {
 public:
  // Once `hurry` is set, a stuck pipe is given up. Throws Error.
  SingleFile(std::string path, const std::atomic<bool>& hurry);

  Records write(const PortJournalState& port_state, wire::Link link, Records records, bool thinned) override;
  void add_port(const PortJournalState& port_state) override;
  void service() override;
  void idle() override;
  void close() override;
  WriterStatus status() const override;

 private:
  // Returns 0 or the errno. ENXIO is a named pipe that nobody reads yet.
  int try_open();
  bool begin(wire::Link link);
  bool keep_waiting(Nanos stuck_for) const;
  void fail(int error);
  void fail(const std::string& cause);

  std::string path_;
  const std::atomic<bool>& hurry_;
  std::optional<RecordFile> file_;
  std::optional<int> inherited_flags_;  // Of a pipe, which others may go on using.
  const PortJournalState* port_state_ = nullptr;
  bool holds_earlier_content_ = false;
  WriterStatus status_;
};

}  // namespace rocesniff::store
