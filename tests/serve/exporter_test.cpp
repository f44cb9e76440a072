#include "rocesniff/serve/metrics/exporter.h"

#include <gmock/gmock.h>

#include <set>

#include "fake_pipeline.h"
#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ExporterTest : public testing::Test {
 protected:
  // The lines that start like this, without the port's labels.
  std::vector<std::string> scrape(std::string_view start) {
    constexpr std::string_view kPort = R"(device="mlx5_0",port="1",)";
    const std::shared_ptr<const std::string> text = exporter_.render(*fake_.status());
    std::vector<std::string> lines;
    for (const std::string_view line : split(*text, '\n')) {
      if (!line.starts_with(start)) continue;
      std::string rest(line.substr(start.size()));
      if (const std::size_t at = rest.find(kPort); at != std::string::npos) rest.erase(at, kPort.size());
      lines.push_back(rest);
    }
    return lines;
  }

  void add_flow(std::uint32_t qp, std::uint64_t packets) {
    fake_.traffic.series.push_back({.src = ip("10.0.0.2"),
                                    .dst = ip("10.0.0.1"),
                                    .qp = qp,
                                    .direction = wire::Direction::kRx,
                                    .counts = {.packets = packets}});
  }

  FakePipeline fake_;
  Exporter exporter_;
};

TEST_F(ExporterTest, ValuesStayWithTheirLabelsWhenFlowsChange) {
  add_flow(0x12a, 5);
  EXPECT_THAT(scrape("rocesniff_qp_packets_total").front(), R"({src="10.0.0.2",dst="10.0.0.1",qp="0x00012a"} 5)");
  fake_.traffic.series.front().counts.packets = 9'007'199'254'740'991;
  EXPECT_THAT(scrape("rocesniff_qp_packets_total").front(), HasSubstr(R"(qp="0x00012a"} 9007199254740991)"));
  fake_.traffic.series.clear();
  add_flow(0x12b, 7);
  EXPECT_THAT(scrape("rocesniff_qp_packets_total"), ElementsAre(R"({src="10.0.0.2",dst="10.0.0.1",qp="0x00012b"} 7)",
                                                                R"({src="other",dst="other",qp="other"} 0)"));
}

TEST_F(ExporterTest, AHistogramFollowsItsValuesFromScrapeToScrape) {
  analysis::Histogram& latency = fake_.traffic.totals.ack_latency;
  latency.add(kMicrosecond);
  EXPECT_THAT(scrape("rocesniff_ack_latency_seconds_count"), ElementsAre(testing::EndsWith("} 1")));
  latency.add(10 * kSecond - kMicrosecond);
  EXPECT_THAT(scrape("rocesniff_ack_latency_seconds_count"), ElementsAre(testing::EndsWith("} 2")));
  EXPECT_THAT(scrape("rocesniff_ack_latency_seconds_sum"), ElementsAre(testing::EndsWith("} 10")));
  std::vector<std::string> buckets = scrape("rocesniff_ack_latency_seconds_bucket");
  ASSERT_EQ(buckets.size(), 24U);
  EXPECT_EQ(buckets.back(), R"({le="+Inf"} 2)");
  buckets.pop_back();
  EXPECT_THAT(buckets, testing::Each(testing::EndsWith("} 1")));
}

TEST_F(ExporterTest, AProcessNameCannotLeaveItsLabel) {
  add_flow(1, 5);
  fake_.give(1, {.pid = 7, .command = R"(a"} 9 \)"});
  EXPECT_THAT(scrape("rocesniff_qp_owner_info"),
              ElementsAre(AllOf(HasSubstr(R"(command="a\"} 9 \\",)"), testing::EndsWith(R"(module=""} 1)"))));
}

TEST_F(ExporterTest, ActiveFindingsAreBoundedAndAllCounted) {
  for (std::uint64_t i = 0; i < 200; ++i) {
    fake_.traffic.active_findings.push_back({.id = i, .peer = ip("10.0.1." + std::to_string(i))});
  }
  fake_.traffic.active_findings.push_back(
      {.id = 200, .kind = analysis::Kind::kPeerSilent, .severity = analysis::Severity::kError, .peer = ip("10.9.9.9")});
  const std::vector<std::string> lines = scrape("rocesniff_active_findings");
  EXPECT_EQ(lines.size(), 33U);
  EXPECT_THAT(lines, testing::IsSupersetOf(
                         {R"({kind="peer_silent",peer="10.9.9.9"} 1)", R"({kind="packet_loss",peer="other"} 169)"}));
  EXPECT_THAT(scrape("rocesniff_active_warnings"), ElementsAre(R"({kind="peer_silent",peer="10.9.9.9"} 1)"));
}

TEST_F(ExporterTest, AnActiveProblemGivesItsStartItsJobAndItsFile) {
  using analysis::Severity;
  fake_.raise({.id = 1, .severity = Severity::kInfo});
  fake_.raise({.id = 2, .severity = Severity::kError, .active = false});
  for (const Nanos start : {7500 * kMillisecond, 9 * kSecond}) {
    pipeline::LoggedFinding& logged =
        fake_.raise({.severity = Severity::kWarning, .peer = ip("10.0.0.2"), .first_time = start});
    logged.incident = "/i/a.pcap";
    logged.owner = std::make_shared<host::Owner>(host::Owner{.pid = 4, .command = "python3", .slurm_job = "77"});
  }
  EXPECT_THAT(
      scrape("rocesniff_finding_start_time_seconds"),
      ElementsAre(
          R"({kind="packet_loss",severity="warning",peer="10.0.0.2",workload="job 77",incident="/i/a.pcap"} 7.5)"));
}

TEST_F(ExporterTest, NoOpcodeOrMadSharesASeries) {
  analysis::Totals& totals = fake_.traffic.totals;
  totals.packets_by_opcode.fill({1, 1, 1});
  for (int code = 0; code < 256; ++code) {
    const auto byte = static_cast<std::uint8_t>(code);
    totals.mads.push_back({.management_class = byte, .method = 0x7e, .count = 1});
    if (code != 0x7e) totals.mads.push_back({.management_class = 3, .method = byte, .count = 1});
  }
  std::set<std::string> seen;
  for (const std::string& line : scrape("rocesniff_"))
    EXPECT_TRUE(seen.insert(line.substr(0, line.rfind(' '))).second) << line;
  EXPECT_EQ(scrape("rocesniff_packets_total").size(), 768U);
}

TEST_F(ExporterTest, TheWorstPortStaysWithinTheDocumentedBound) {
  analysis::Totals& totals = fake_.traffic.totals;
  totals.packets_by_opcode.fill({1, 1, 1});
  totals.pause_frames.fill(1);
  totals.other_mads = 1;
  for (std::uint8_t code = 0; code < analysis::Totals::kMostMadCounts; ++code) totals.mads.push_back({code, 1, 1});
  for (std::uint32_t i = 0; i < 250; ++i) {
    add_flow(i, 1);
    fake_.traffic.series.back().dst = ip("10.0.1." + std::to_string(i));
    fake_.give(i, {.pid = i + 1});
    for (const analysis::KindInfo& kind : analysis::kKinds) {
      fake_.traffic.active_findings.push_back(
          {i, kind.kind, analysis::Severity::kError, ip("10.0.2." + std::to_string(i))});
      fake_.raise({.id = i,
                   .kind = kind.kind,
                   .severity = analysis::Severity::kError,
                   .peer = ip("10.0.2." + std::to_string(i))});
    }
  }
  std::size_t from_the_card = 3;  // Its drop count and the two coverages.
  for (const host::CounterInfo& info : host::counter_table())
    from_the_card += info.by_priority() ? host::kPriorities : 1;
  EXPECT_LE(scrape("rocesniff_").size() + from_the_card, 2100 + 8 * 250);
}

TEST_F(ExporterTest, AnUnknownDropCountIsAbsent) {
  EXPECT_THAT(scrape("rocesniff_dropped_frames_total"), ElementsAre(R"({stage="writer"} 0)"));
}

}  // namespace
}  // namespace rocesniff::serve
