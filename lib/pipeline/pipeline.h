#pragma once

#include <memory>
#include <string>

#include "rocesniff/pipeline/controller.h"
#include "rocesniff/pipeline/options.h"

// For each port:
//
//   source --> RX stage --> [workers] --> analysis stage (tracker, journal) --> store
//      ^      capture thread            capture or tracker thread
//      |                                     | views and findings
//   supervisor     counter poller            v
//   a thread each                     Pipeline::step() --> Status --> servers
namespace rocesniff::pipeline {

// The thread that makes it calls start(), then step() again and again, then stop(). Any thread may use it as a
// Controller.
class Pipeline : public Controller {
 public:
  // Takes the output folder, and touches no source yet. Throws Error or UsageError.
  static std::unique_ptr<Pipeline> make(Options options);

  // Opens the sources. Throws Error or UsageError.
  virtual void start() = 0;
  // Waits for news, for a tenth of a second at most or until `wake_fd` is readable, and makes a new status.
  virtual std::shared_ptr<const Status> step(int wake_fd = -1) = 0;
  // Any thread, before or during stop(): a pipe that nobody reads is then not waited for.
  virtual void hurry() = 0;
  // Drains, releases the devices and closes the files. The status is then final.
  virtual std::shared_ptr<const Status> stop() = 0;

  virtual bool reached_packet_limit() const = 0;
  // Why a file could not be read to its end; otherwise empty.
  virtual std::string read_failure() const = 0;
  virtual void rotate() = 0;
  // Throws UsageError, and then changes nothing.
  virtual void reconfigure(const LiveSettings& settings, const store::WriteSettings& writing) = 0;
};

}  // namespace rocesniff::pipeline
