#include "rocesniff/pipeline/pipeline.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <shared_mutex>

#include "rocesniff/base/cpu_time.h"
#include "rocesniff/base/log.h"
#include "rocesniff/capture/verbs/port_pattern.h"
#include "rocesniff/pipeline/missed_meter.h"
#include "rocesniff/pipeline/port/port.h"
#include "rocesniff/pipeline/verdict_meter.h"

namespace rocesniff::pipeline {
namespace {

constexpr Nanos kStatusInterval = 100 * kMillisecond;
constexpr Nanos kStuckAfter = 5 * kSecond;
constexpr Nanos kPatience = 20 * kSecond;
constexpr std::size_t kSlotsAtOnce = 512;

class Engine final : public Pipeline {
 public:
  explicit Engine(Options options)
      : options_(std::move(options)), finder_(options_.sources), shared_(options_), pauses_(options_.pause_file) {
    publish();
  }
  ~Engine() override { stop(); }

  void start() override {
    std::vector<PortPlan> plans = finder_.find_first();
    if (options_.store.output == store::Output::kSingleFile && plans.size() > 1) {
      throw UsageError("-w takes one source, and several were named. Use --dir for a file for each");
    }
    if (options_.count_mads) start_counting_mads();
    thread_pool_.emplace(plan_threads(options_.cpu_budget, plans.size(), options_.workers, finder_.open_ended()),
                         options_.cpu_budget);
    finder_.open_first(
        std::move(plans), [this](const PortPlan& plan) { return pause_of(plan.name).has_value(); },
        [this](PortPlan plan) { add_port(std::move(plan)); });
    if (finder_.open_ended()) discovery_.emplace("discovery", kSecond, [this] { add_new_ports(); });
    const auto undecided = [](const PortStatus& port) {
      return port.capture.state == PortState::kWaiting && port.capture.reason.empty();
    };
    for (auto now = publish(); std::any_of(now->ports.begin(), now->ports.end(), undecided);) now = step(-1);
  }

  std::shared_ptr<const Status> step(int wake_fd) override {
    shared_.news.wait(kStatusInterval, wake_fd);
    shared_.news.arm();
    apply_pauses();
    return publish();
  }

  std::shared_ptr<const Status> stop() override {
    if (stopping_.exchange(true)) return status();
    discovery_.reset();
    // The counters are read once more while the sniffer is still attached.
    for (const auto action : {&CounterPoller::stop, &CounterPoller::join}) {
      for (Port* port : ports()) {
        if (port->poller() != nullptr) (port->poller()->*action)();
      }
    }
    for (Port* port : ports()) port->supervisor().stop();
    // Their last findings need a reader.
    while (!publish()->all_ended()) step(-1);
    for (Port* port : ports()) port->supervisor().join();
    const std::unique_lock no_callers(running_);
    if (thread_pool_) thread_pool_->stop();
    mad_counting_.reset();
    shared_.store.close();
    store_closed_ = true;
    return publish();
  }

  void hurry() override { shared_.store.hurry(); }

  bool reached_packet_limit() const override { return shared_.limit.reached(); }

  std::string read_failure() const override {
    const std::vector<Port*> all = ports();
    return all.empty() ? "" : all.front()->supervisor().failure();
  }

  void rotate() override { shared_.store.rotate(); }

  void reconfigure(const LiveSettings& settings, const store::WriteSettings& writing) override {
    shared_.store.reconfigure(writing);
    {
      const std::lock_guard lock(ports_mutex_);
      options_.settings = settings;
      options_.store.settings = writing;
    }
    for (Port* port : ports()) port->set_settings(settings);
  }

  std::shared_ptr<const Status> status() const override {
    const std::lock_guard lock(status_mutex_);
    return status_;
  }

  void visit_connections(const ConnectionVisitor& visit) override {
    const std::size_t published_ports = status()->ports.size();
    const std::vector<Port*> all = ports();
    std::vector<analysis::Connection> chunk;
    chunk.reserve(kSlotsAtOnce);
    for (std::size_t index = 0; index < published_ports; ++index) {
      std::size_t cursor = 0;
      for (bool more = true; more; chunk.clear()) {
        const std::shared_lock running = while_running();
        all[index]->pipeline().call([&](AnalysisStage& analysis_stage) {
          const Nanos start = thread_cpu_time();
          more = analysis_stage.tracker().walk(cursor, kSlotsAtOnce,
                                               [&chunk](const auto& each) { chunk.push_back(each); });
          add_client_time(thread_cpu_time() - start);
        });
        visit(index, chunk);
      }
    }
  }

  std::vector<std::string> pause(const std::string& device, std::optional<Nanos> duration) override {
    const Pause pause{duration ? std::optional(system_now() + *duration) : std::nullopt};
    return change_pauses(device, true,
                         [&](const Names& chosen, const Names&) { pauses_.add(chosen, device.empty(), pause); });
  }

  std::vector<std::string> resume(const std::string& device) override {
    return change_pauses(device, false,
                         [&](const Names& chosen, const Names& all) { pauses_.remove(chosen, device.empty(), all); });
  }

  std::vector<store::SnapshotFile> snapshot(const std::string& note, const std::string& job, Nanos asked) override {
    const std::shared_lock running = while_running();
    return shared_.store.snapshot(note, job, asked);
  }

 private:
  using Names = std::vector<capture::PortName>;

  std::shared_lock<std::shared_mutex> while_running() {
    std::shared_lock lock(running_);
    if (stopping_) throw Error("the daemon is shutting down");
    return lock;
  }

  std::vector<Port*> ports() const {
    const std::lock_guard lock(ports_mutex_);
    std::vector<Port*> all;
    all.reserve(ports_.size());
    for (const auto& port : ports_) all.push_back(port.get());
    return all;
  }

  std::optional<Pause> pause_of(const capture::PortName& name) const {
    return options_.sources.file.empty() ? pauses_.find(name, system_now()) : std::nullopt;
  }

  void apply_pauses() {
    for (Port* port : ports()) port->supervisor().set_pause(pause_of(port->name()));
  }

  void add_port(PortPlan plan) {
    const std::optional<Pause> pause = pause_of(plan.name);
    const std::lock_guard lock(ports_mutex_);
    if (ports_.size() == kMostPorts) {
      return log::warn("{} is left out: one daemon takes {} ports at most. See --exclude", plan.name.to_string(),
                       kMostPorts);
    }
    const bool link_up = plan.link_up;
    ports_.push_back(std::make_unique<Port>(std::move(plan), options_, pause, shared_, thread_pool_->workers()));
    ports_.back()->start(*thread_pool_, link_up);
  }

  void add_new_ports() {
    for (PortPlan& plan : finder_.find_more()) {
      if (options_.store.output != store::Output::kSingleFile || ports().empty()) {
        add_port(std::move(plan));
      } else {
        log::warn("{} is left out: -w takes one source. Use --dir for a file for each", plan.name.to_string());
      }
    }
  }

  void start_counting_mads() {
    std::shared_ptr<host::MadTrace> trace;
    try {
      trace = std::make_shared<host::MadTrace>();
    } catch (const Error& error) {
      return log::warn("this host's MADs are not counted: {}", error.what());
    }
    traced_mads_ = std::make_shared<const host::MadCounts>();
    auto count = [this, trace, counts = host::MadCounts()]() mutable {
      counts.add_from(*trace);
      const std::lock_guard lock(status_mutex_);
      traced_mads_ = std::make_shared<const host::MadCounts>(counts);
    };
    mad_counting_.emplace("mads", 500 * kMillisecond, std::move(count));
  }

  std::vector<std::string> change_pauses(const std::string& device, bool pausing,
                                         const std::function<void(const Names&, const Names&)>& change) {
    if (!options_.sources.file.empty()) throw UsageError("this daemon reads a file, which cannot be paused");
    const capture::PortPattern wanted(device.empty() ? "all" : device);
    Names all, chosen;
    std::vector<std::string> labels;
    std::string known;
    const std::shared_ptr<const Status> before = status();
    for (const PortStatus& port : before->ports) {
      const capture::PortName& name = all.emplace_back(capture::PortName{port.device, port.port});
      known += " " + name.to_string();
      if (!wanted.matches(name, port.capture.netdev)) continue;
      chosen.push_back(name);
      if (pausing || pause_of(name)) labels.push_back(name.to_string());
    }
    if (chosen.empty() && !device.empty())
      throw UsageError(fmt::format("no port is called {}. There are:{}", device, known));
    change(chosen, all);
    shared_.news.ring();
    try {
      pauses_.save();
    } catch (const Error& error) {
      log::warn("{}. A restart will forget this change", error.what());
    }

    const auto pending = [&](const PortStatus& port) {
      const capture::PortName name{port.device, port.port};
      const bool should_be_paused = pausing && pause_of(name);  // A short pause may be over already.
      return std::count(chosen.begin(), chosen.end(), name) > 0 &&
             (port.capture.state == PortState::kPaused) != should_be_paused;
    };
    const Nanos deadline = steady_now() + kPatience;
    for (auto now = status(); std::any_of(now->ports.begin(), now->ports.end(), pending); now = status()) {
      if (stopping_ || steady_now() > deadline)
        throw Error("the request is noted, but a port has not yet followed it. See rocesniff status");
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return labels;
  }

  std::shared_ptr<const Status> publish() {
    auto status = std::make_shared<Status>();
    for (Port* port : ports()) {
      status->ports.push_back(port->status());
      port->collect_findings(findings_);
      if (store_closed_) status->ports.back().writes = port->journal().counts();
    }
    meters_.resize(status->ports.size());
    missed_meters_.resize(status->ports.size());
    for (std::size_t i = 0; i < meters_.size(); ++i) {
      status->ports[i].carried = meters_[i].update(status->ports[i], steady_now());
      missed_meters_[i].update(status->ports[i], steady_now(), shared_.store);
    }
    findings_.catch_up(steady_now(), shared_.store);
    status->generation = ++generation_;
    status->time = system_now();
    status->started = started_;
    status->responsive = check_threads();
    status->cpu_time = process_cpu_time();
    status->cpu_budget = options_.cpu_budget;
    status->disk = disk_status();
    status->findings = findings_.list();
    verdict_meters_.resize(status->ports.size(), VerdictMeter(started_));
    for (std::size_t i = 0; i < verdict_meters_.size(); ++i) {
      verdict_meters_[i].judge(status->ports[i], status->findings, steady_now(), status->time);
    }
    status->owners = shared_.owners.table();

    const std::lock_guard lock(status_mutex_);
    status->traced_mads = traced_mads_;
    return status_ = std::move(status);
  }

  // Empty if none is.
  std::string stuck_thread() const {
    if (!thread_pool_ || stopping_) return "";
    const Nanos now = steady_now();
    bool waits_for_disk = false;  // As only a file's frames do.
    for (Port* port : ports()) waits_for_disk |= !port->journal().has_room();
    if (!waits_for_disk && now - thread_pool_->last_round() >= kStuckAfter)
      return "a thread of the packet path is stuck";
    for (Port* port : ports()) {
      if (port->supervisor().stuck(now)) return port->name().to_string() + ": a call to the driver is stuck";
    }
    return "";
  }

  // False while one is stuck.
  bool check_threads() {
    const std::string stuck = stuck_thread();
    if (std::exchange(responsive_, stuck.empty()) && !responsive_) {
      log::error("{}. Restart the daemon; under systemd, the watchdog will", stuck);
    }
    return responsive_;
  }

  DiskStatus disk_status() const {
    const store::StoreOptions& store = options_.store;
    store::StoreStatus now = shared_.store.status();
    return {.files = store.output != store::Output::kNone,
            .incidents = store.incidents,
            .folder = std::move(now.folder),
            .budget = store.settings.disk_budget,
            .writer = std::move(now.writer),
            .recorder = now.recorder};
  }

  Options options_;
  PortFinder finder_;
  SharedState shared_;
  const Nanos started_ = system_now();

  Pauses pauses_;
  mutable std::mutex ports_mutex_;
  std::vector<std::unique_ptr<Port>> ports_;
  mutable std::mutex status_mutex_;
  std::shared_ptr<const Status> status_;
  std::shared_ptr<const host::MadCounts> traced_mads_;
  std::shared_mutex running_;  // Shared by callers that need the packet path to answer.
  std::atomic<bool> stopping_{false};

  FindingLog findings_;
  std::vector<MissedMeter> missed_meters_;    // By port.
  std::vector<VerdictMeter> verdict_meters_;  // One for each port.
  std::vector<TrafficMeter> meters_;          // By port.
  std::uint64_t generation_ = 0;
  bool store_closed_ = false;
  bool responsive_ = true;
  std::optional<ThreadPool> thread_pool_;
  std::optional<Periodic> discovery_;
  std::optional<Periodic> mad_counting_;
};

}  // namespace

std::unique_ptr<Pipeline> Pipeline::make(Options options) { return std::make_unique<Engine>(std::move(options)); }

}  // namespace rocesniff::pipeline
