#pragma once

#include <string>
#include <vector>

#include "rocesniff/pipeline/controller.h"

namespace rocesniff::serve {

inline wire::Address ip(const std::string& text) { return wire::Address::parse(text).value(); }

// One port, whose traffic and connections a test fills in.
class FakePipeline : public pipeline::Controller {
 public:
  static constexpr Nanos kNow = 1000 * kHour;

  std::shared_ptr<const pipeline::Status> status() const override {
    auto made = std::make_shared<pipeline::Status>();
    made->generation = ++generation_;
    made->responsive = responsive;
    made->time = kNow;
    made->ports.push_back({.device = "mlx5_0",
                           .capture = {.state = state},
                           .traffic = std::make_shared<analysis::Snapshot>(traffic),
                           .counters = std::make_shared<host::CounterReading>(),

                           .carried = carried});
    made->ports.back().verdict = verdict;
    made->findings = std::make_shared<pipeline::FindingList>(findings.begin(), findings.end());
    made->owners = std::make_shared<host::OwnerTable>(host::OwnerTable(), qps, 0);
    return made;
  }
  void visit_connections(const ConnectionVisitor& visit) override { visit(0, connections); }
  std::vector<std::string> pause(const std::string&, std::optional<Nanos>) override { return {}; }
  std::vector<std::string> resume(const std::string&) override { return {}; }
  std::vector<store::SnapshotFile> snapshot(const std::string&, const std::string&, Nanos) override { return {}; }

  void give(std::uint32_t qp, host::Owner owner) {
    qps.push_back({.device = "mlx5_0", .port = 1, .qp = qp, .owner = std::make_shared<host::Owner>(std::move(owner))});
  }
  // From QP `qp` of this host to QP `qp` + 0x1000 of the peer.
  analysis::Connection& connect(std::uint32_t qp, const std::string& peer) {
    analysis::Connection made{.id = connections.size() + 1, .a = {ip("10.0.0.1"), qp}, .b = {ip(peer), qp + 0x1000}};
    made.a_to_b.direction = wire::Direction::kTx;
    return connections.emplace_back(made);
  }

  pipeline::LoggedFinding& raise(analysis::Finding finding) {
    return *findings.emplace_back(std::make_shared<pipeline::LoggedFinding>(
        pipeline::LoggedFinding{.sequence = findings.size() + 1, .device = "mlx5_0", .finding = std::move(finding)}));
  }

  pipeline::PortState state = pipeline::PortState::kCapturing;
  analysis::Verdict verdict;
  pipeline::PortTraffic carried;
  std::vector<std::shared_ptr<pipeline::LoggedFinding>> findings;
  analysis::Snapshot traffic;
  std::vector<analysis::Connection> connections;
  std::vector<host::OwnedQp> qps;
  bool responsive = true;

 private:
  mutable std::uint64_t generation_ = 0;
};

}  // namespace rocesniff::serve
