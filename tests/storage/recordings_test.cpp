// Linux's NVMe-oF and NFS, against what the client's kernel counted.
#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "rocesniff/capture/file/reader.h"
#include "rocesniff/storage/command_tracker.h"
#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::storage {
namespace {

constexpr std::string_view kRecordings = "tests/storage/recordings/";
constexpr std::uint32_t kWholeFrames = 9000;

// Stands in for the tracker: the CM pairs the QPs, and a PSN that was seen before is left out.
class Replay {
 public:
  Replay(const std::string& name, std::uint32_t slice) {
    capture::Reader reader(std::string(kRecordings) + name + ".pcap.zst");
    while (const auto batch = reader.next()) {
      for (wire::Frame frame : batch->frames) {
        if (!pair_by_cm(frame)) {
          frame.captured = std::min(frame.captured, slice);
          give(frame);
        }
      }
    }
  }

  std::uint64_t count(Kind kind) const { return tracker.targets().front().commands[static_cast<std::size_t>(kind)]; }
  std::uint64_t bytes(Kind kind) const {
    std::uint64_t sum = 0;
    for (const Exchange& exchange : completed) sum += exchange.command.kind == kind ? exchange.command.bytes : 0;
    return sum;
  }
  std::vector<Exchange> slower_than(Nanos time) const {
    std::vector<Exchange> slow;
    std::ranges::copy_if(completed, std::back_inserter(slow), [&](const Exchange& e) { return e.time() > time; });
    return slow;
  }

  CommandTracker tracker;
  std::vector<Exchange> completed;

 private:
  using End = std::pair<std::string, std::uint32_t>;

  bool pair_by_cm(const wire::Frame& frame) {
    const wire::Packet packet = wire::decode(frame);
    if (!packet.has(wire::Packet::kMad)) return false;
    const auto message = wire::parse_cm(wire::payload_bytes(frame, packet)).value();
    const End sender{packet.src.to_string(), message.qp};
    if (message.kind == wire::CmKind::kReq) to_[sender] = {.slot = message.local_id % 251, .side = 1};
    if (message.kind == wire::CmKind::kRep) to_[sender] = {.slot = message.remote_id % 251, .side = 0};
    if (message.kind == wire::CmKind::kReq) tracker.forget(to_[sender].slot);
    return true;
  }

  void give(const wire::Frame& frame) {
    const wire::Packet packet = wire::decode(frame);
    const End receiver{packet.dst.to_string(), packet.dest_qp};
    if (!to_.contains(receiver)) return;
    Arrival arrival = to_[receiver];
    arrival.time = frame.time;
    if (!tracker.wants(arrival.slot, packet.opcode)) return;
    if (!seen_.emplace(receiver, packet.opcode, packet.psn).second) return;
    const Decoded* decoded = tracker.consume(arrival, frame, packet);
    if (decoded != nullptr && decoded->completed) completed.push_back(*decoded->completed);
  }

  std::map<End, Arrival> to_;
  std::set<std::tuple<End, std::uint8_t, std::uint32_t>> seen_;
};

const nlohmann::json& kernel_truth() {
  static const auto kTruth = nlohmann::json::parse(std::ifstream(std::string(kRecordings) + "truth.json"));
  return kTruth;
}

TEST(Recordings, NvmeCountsAndSizesEqualTheKernels) {
  for (const std::string name : {"nvme-healthy", "nvme-slow", "nvme-failing", "nvme-lossy"}) {
    for (const std::string end : {".client", ".target"}) {
      for (const std::uint32_t slice : {kWholeFrames, 192U}) {
        SCOPED_TRACE(name + end + " " + std::to_string(slice));
        const Replay replay(name + end, slice);
        const auto& block = kernel_truth()[name]["block"];
        EXPECT_EQ(replay.count(Kind::kRead), block["reads"]);
        EXPECT_EQ(replay.count(Kind::kWrite) + replay.count(Kind::kFlush), block["writes"]);
        EXPECT_EQ(replay.count(Kind::kFlush), block["flushes"]);
        EXPECT_EQ(replay.bytes(Kind::kRead), block["read_bytes"]);
        EXPECT_EQ(replay.bytes(Kind::kWrite), block["write_bytes"]);
        EXPECT_EQ(replay.tracker.targets().front().errors, kernel_truth()[name]["log"].size());
        EXPECT_EQ(replay.tracker.not_judged(), 0U);
      }
    }
  }
}

TEST(Recordings, NfsCountsEqualTheKernels) {
  for (const auto& [name, truth] : kernel_truth().items()) {
    if (!name.starts_with("nfs")) continue;
    for (const std::string end : {".client", ".target"}) {
      SCOPED_TRACE(name + end);
      const Replay whole(name + end, kWholeFrames);
      const Replay sliced(name + end, 192);
      EXPECT_EQ(whole.count(Kind::kRead), truth["mountstats"]["READ"]["sent"]);
      EXPECT_EQ(whole.count(Kind::kWrite), truth["mountstats"]["WRITE"]["sent"]);
      EXPECT_EQ(whole.tracker.targets().front().errors, truth["mountstats"]["READ"]["errors"]);
      EXPECT_EQ(sliced.tracker.targets().front().errors, truth["mountstats"]["READ"]["errors"]);
      EXPECT_EQ(sliced.completed.size(), whole.completed.size());
      // Version 4 puts its operation beyond a slice.
      EXPECT_EQ(sliced.count(Kind::kRead), name.starts_with("nfs3") ? whole.count(Kind::kRead) : 0);
    }
  }
}

TEST(Recordings, ASlowDiskIsTheTargetsOwnTime) {
  for (const std::string name : {"nvme-slow.client", "nvme-slow.target", "nfs3-slow.client", "nfs3-slow.target"}) {
    SCOPED_TRACE(name);
    const std::vector<Exchange> slow = Replay(name, 192).slower_than(kSecond);
    ASSERT_EQ(slow.size(), 3U);
    for (const Exchange& write : slow) {
      EXPECT_EQ(write.command.kind, Kind::kWrite);
      EXPECT_GT(write.target, 1400 * kMillisecond);
    }
    EXPECT_EQ(slow.back().command.bytes, 32768U);
    EXPECT_GT(slow.back().transfer, 0);
  }
}

TEST(Recordings, ACompletionLostOnItsWayIsNotTheTargetsTime) {
  const std::vector<Exchange> slow = Replay("nvme-lossy.client", 192).slower_than(2 * kSecond);
  ASSERT_FALSE(slow.empty());
  EXPECT_GT(slow.back().after_data, 2 * kSecond);
  EXPECT_LT(slow.back().target, 100 * kMillisecond);
}

}  // namespace
}  // namespace rocesniff::storage
