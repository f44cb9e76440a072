#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/pipeline/status.h"
#include "rocesniff/store/store.h"

namespace rocesniff::pipeline {

// A running pipeline, as its servers see it. Any thread may call any method. All but status() may block, and throw
// Error or UsageError.
class Controller {
 public:
  // `port` is an index into Status::ports.
  using ConnectionVisitor = std::function<void(std::size_t port, std::span<const analysis::Connection>)>;

  virtual ~Controller() = default;

  virtual std::shared_ptr<const Status> status() const = 0;
  // The trackers copy their tables a few hundred entries at a time, and `visit` runs on the caller's thread.
  virtual void visit_connections(const ConnectionVisitor& visit) = 0;
  // `device` is DEV or DEV:PORT; empty means every port. Returns the ports, as "mlx5_0:1", once they are released.
  virtual std::vector<std::string> pause(const std::string& device, std::optional<Nanos> duration) = 0;
  // Returns those that had been paused.
  virtual std::vector<std::string> resume(const std::string& device) = 0;
  // Saves the journal and the kept history, and returns once the files are closed. `asked` is steady time.
  virtual std::vector<store::SnapshotFile> snapshot(const std::string& note, const std::string& job, Nanos asked) = 0;
};

}  // namespace rocesniff::pipeline
