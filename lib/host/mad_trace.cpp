#include "rocesniff/host/mad_trace.h"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "rocesniff/base/error.h"
#include "rocesniff/base/fd.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"
#include "rocesniff/host/netlink.h"
#include "rocesniff/host/tracefs_shim.h"

namespace rocesniff::host {
namespace {

constexpr std::string_view kInstancePrefix = "rocesniff-";
constexpr std::string_view kReceiveEvent = "ib_mad_recv_done_handler";
// The last of these is not a retry: it fires in place of the second for a MAD that waited for room in the send queue.
constexpr std::string_view kMadEvents[] = {kReceiveEvent, "ib_mad_ib_send_mad", "ib_mad_send_done_resend"};
constexpr const char* kBufferKiBPerCpu = "256";

std::vector<std::filesystem::path> entries_in(const std::string& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

std::string usable_trace_root() {
  const char* root = rocesniff_trace_root();
  if (root == nullptr) throw Error("tracefs is not mounted. Run: sudo mount -t tracefs tracefs /sys/kernel/tracing");
  struct stat events {};
  if (stat(fmt::format("{}/events/ib_mad", root).c_str(), &events) == 0) return root;
  if (errno == ENOENT) throw Error("this kernel has no ib_mad tracepoints. Load its RDMA core: sudo modprobe ib_core");
  throw Error(fmt::format("cannot read {}: {}. Tracing needs root, or CAP_DAC_OVERRIDE", root, errno_text(errno)));
}

// The kernel refuses to remove an instance while one of its files is open, and each living run keeps one open. Unlike a
// look at the process id in the name, that also holds across PID namespaces.
void remove_abandoned_instances(const std::string& root) {
  for (const std::filesystem::path& instance : entries_in(root + "/instances")) {
    if (instance.filename().string().starts_with(kInstancePrefix)) rmdir(instance.c_str());
  }
}

}  // namespace

class MadTrace::Instance {
 public:
  Instance() {
    const std::string root = usable_trace_root();
    remove_abandoned_instances(root);
    const std::string name = fmt::format("{}{}-{}", kInstancePrefix, getpid(), steady_now());
    folder_ = root + "/instances/" + name;
    trace_.reset(rocesniff_trace_open(name.c_str(), "ib_mad"));
    if (!trace_) fail("make");
    // Closing this file with the option set also stops the tracing, so a killed run costs the host nothing.
    claim_.reset(open((folder_ + "/free_buffer").c_str(), O_WRONLY | O_CLOEXEC));
    if (!claim_) fail("open");
    set("options/disable_on_free", "1");
    set("buffer_size_kb", kBufferKiBPerCpu);
    set("trace_clock", "mono");
    for (const std::string_view event : kMadEvents) set(fmt::format("events/ib_mad/{}/enable", event), "1");
  }

  std::vector<TracedMad> drain() {
    clock_offset_ = system_now() - steady_now();
    const auto take = [](const rocesniff_trace_record* record, void* self) {
      static_cast<Instance*>(self)->add(record);
    };
    rocesniff_trace_drain(trace_.get(), take, this);
    devices_.clear();
    return std::exchange(arrived_, {});
  }

  std::uint64_t lost() const {
    constexpr std::string_view kKey = "overrun:";
    std::uint64_t total = 0;
    for (const std::filesystem::path& cpu : entries_in(folder_ + "/per_cpu")) {
      const std::string statistics = read_file(cpu / "stats").value_or("");
      for (const std::string_view line : split(statistics, '\n')) {
        if (line.starts_with(kKey)) total += to_unsigned(trim(line.substr(kKey.size()))).value_or(0);
      }
    }
    return total;
  }

 private:
  struct Remove {
    void operator()(rocesniff_trace* trace) const noexcept { rocesniff_trace_close(trace); }
  };

  [[noreturn]] void fail(std::string_view step) const {
    throw Error(
        fmt::format("cannot {} the trace instance {}: {}. Tracing needs root, or CAP_DAC_OVERRIDE, and a "
                    "writable tracefs",
                    step, folder_, errno_text(errno)));
  }

  void set(const std::string& file, const char* value) {
    if (!rocesniff_trace_set(trace_.get(), file.c_str(), value)) fail("set " + file + " in");
  }

  // The fields of the MAD's own header are traced as they are on the wire.
  void add(const rocesniff_trace_record* record) {
    const auto field = [record](const char* name) { return rocesniff_trace_field(record, name); };
    TracedMad mad;
    mad.time = static_cast<Nanos>(rocesniff_trace_time(record)) + clock_offset_;
    mad.device = device_name(field("dev_index"));
    mad.port = static_cast<int>(field("port_num"));
    mad.sent = rocesniff_trace_event(record) != kReceiveEvent;
    mad.resent = field("retries_left") < field("max_retries");
    mad.mgmt_class = field("mgmt_class");
    mad.class_version = field("class_version");
    mad.method = field("method");
    mad.status = be16toh(field("status"));
    mad.attr_id = be16toh(field("attr_id"));
    mad.attr_mod = be32toh(field("attr_mod"));
    mad.transaction = be64toh(field("tid"));
    mad.qp = field("qp_num");
    mad.peer_qp = field(mad.sent ? "rqpn" : "src_qp");
    mad.peer_lid = field(mad.sent ? "dlid" : "slid");
    arrived_.push_back(std::move(mad));
  }

  // Asked afresh in each drain that has records, since devices come, go and are renamed.
  const std::string& device_name(std::uint64_t index) {
    if (devices_.empty()) {
      try {
        for (const auto& [name, number] : RdmaNetlink().device_indexes()) devices_[number] = printable(name);
      } catch (const NetlinkError&) {
        devices_.clear();  // The indexes will have to do.
      }
    }
    return devices_.try_emplace(index, fmt::format("#{}", index)).first->second;
  }

  std::string folder_;
  std::unique_ptr<rocesniff_trace, Remove> trace_;
  Fd claim_;  // Declared after the instance, which cannot be removed while this is open.
  Nanos clock_offset_ = 0;
  std::map<std::uint64_t, std::string> devices_;
  std::vector<TracedMad> arrived_;
};

MadTrace::MadTrace() : instance_(std::make_unique<Instance>()) {}
MadTrace::~MadTrace() = default;

void MadTrace::drain(const std::function<void(const TracedMad&)>& take) {
  for (const TracedMad& mad : instance_->drain()) take(mad);
}

std::uint64_t MadTrace::lost() const { return instance_->lost(); }

void MadCounts::add(const TracedMad& mad) {
  const MadKind kind{mad.device, mad.port, mad.sent, mad.mgmt_class, mad.method};
  ++(by_kind.size() < kMostKinds || by_kind.contains(kind) ? by_kind[kind] : left_out);
}

void MadCounts::add_from(MadTrace& trace) {
  trace.drain([this](const TracedMad& mad) { add(mad); });
  lost = std::max(lost, trace.lost());
}

}  // namespace rocesniff::host
