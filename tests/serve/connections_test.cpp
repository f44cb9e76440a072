#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "fake_pipeline.h"
#include "rocesniff/base/error.h"
#include "rocesniff/serve/api/views.h"

namespace rocesniff::serve {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

template <typename T = std::uint64_t>
std::vector<T> column_of(FakePipeline& fake, const std::string& query, const char* key = "id") {
  const nlohmann::json answer = connections_view(fake, Arguments::from_query(query));
  std::vector<T> values;
  for (const auto& row : answer.at(answer.contains("groups") ? "groups" : "connections")) values.push_back(row.at(key));
  return values;
}

class ConnectionsTest : public testing::Test {
 protected:
  ConnectionsTest() {
    fake_.connect(0x12a, "10.0.0.20").a_to_b.bytes_per_second = 100;
    fake_.connect(0x12b, "10.0.0.2").a_to_b.bytes_per_second = 300;
    fake_.connect(0x12c, "10.0.0.2").b_to_a.bytes_per_second = 250;
    fake_.connect(0x12d, "fd00::3").a_to_b.resent = 9;
    fake_.give(0x12a, {.pid = 41, .command = "Python3", .slurm_job = "77"});
    fake_.give(0x12c, {.pid = 42, .command = "python3", .slurm_job = "77"});
    fake_.give(0x12d, {.module = "nvme_rdma"});
  }

  FakePipeline fake_;
};

TEST_F(ConnectionsTest, TheTroubledComeFirstAndThenTheHeavy) {
  EXPECT_THAT(column_of(fake_, ""), ElementsAre(4, 2, 3, 1));
}

TEST_F(ConnectionsTest, PeersSortAsAddressesNotAsText) {
  EXPECT_THAT(column_of(fake_, "sort=peer"), ElementsAre(2, 3, 1, 4));
}

TEST_F(ConnectionsTest, EitherQpFindsItInHexOrDecimal) {
  for (const std::string qp : {"0x12a", "0x00012A", "298", "0x112a", "4394"}) {
    EXPECT_THAT(column_of(fake_, "filter=" + qp), ElementsAre(1)) << qp;
  }
}

TEST_F(ConnectionsTest, ANetworkMatchesTheEndsInIt) {
  EXPECT_THAT(column_of(fake_, "filter=10.0.0.16/28"), ElementsAre(1));
  EXPECT_THAT(column_of(fake_, "filter=fd00::/8"), ElementsAre(4));
}

TEST_F(ConnectionsTest, ABriefRowIsPartOfTheWholeOne) {
  const nlohmann::json whole = connections_view(fake_, Arguments::from_query("")).at("connections").at(0);
  const nlohmann::json brief = connections_view(fake_, Arguments::from_query("brief")).at("connections").at(0);
  for (const auto& item : brief.items()) EXPECT_EQ(item.value(), whole.at(item.key())) << item.key();
  EXPECT_EQ(brief.at("resent"), 9);
  EXPECT_TRUE(whole.contains("a_to_b") && !brief.contains("a_to_b"));
}

TEST_F(ConnectionsTest, EveryWordOfAFilterMustMatch) {
  EXPECT_THAT(column_of(fake_, "filter=10.0.0.2"), ElementsAre(2, 3));
  EXPECT_THAT(column_of(fake_, "filter=%3A%3Affff%3A10.0.0.20"), ElementsAre(1));
  EXPECT_THAT(column_of(fake_, "filter=PYTHON"), ElementsAre(3, 1));
  EXPECT_THAT(column_of(fake_, "filter=77+10.0.0.2"), ElementsAre(3));
  EXPECT_THAT(column_of(fake_, "filter=nvme+mlx5_0"), ElementsAre(4));
  EXPECT_THAT(column_of(fake_, "filter=nvme+41"), IsEmpty());
}

TEST_F(ConnectionsTest, GroupsAddUpAndOpen) {
  EXPECT_THAT(column_of<std::string>(fake_, "group=job&sort=rate", "name"),
              ElementsAre("job 77", "unknown", "[nvme_rdma]"));
  EXPECT_THAT(column_of<double>(fake_, "group=peer&sort=rate", "bytes_per_second"), ElementsAre(550, 100, 0));
  EXPECT_THAT(column_of(fake_, "group=port", "connections"), ElementsAre(4));
  EXPECT_THAT(column_of(fake_, "group=job&member=job+77"), ElementsAre(3, 1));
}

TEST_F(ConnectionsTest, KeysPickOneOrTheRest) {
  EXPECT_THAT(column_of(fake_, "key=mlx5_0:1/3"), ElementsAre(3));
  EXPECT_THAT(column_of(fake_, "sort=id&after=mlx5_0:1/2"), ElementsAre(3, 4));
}

TEST_F(ConnectionsTest, GroupsOfPeersSortAsAddresses) {
  fake_.connect(0x12e, "10.0.0.3");
  EXPECT_THAT(column_of<std::string>(fake_, "group=peer&sort=id", "name"),
              ElementsAre("10.0.0.2", "10.0.0.3", "10.0.0.20", "fd00::3"));
}

TEST_F(ConnectionsTest, TheViewsOwnWordingFindsAConnection) {
  for (const std::string words : {"10.0.0.1+QP+0x00012d", "errors", "from+10.0.0.1+QP+0x00012d+to+fd00::3+QP+0x00112d,",
                                  "10.0.0.1+0x00012d+↔+fd00::3+0x00112d", "errors%09[nvme_rdma]%0910.0.0.1"}) {
    EXPECT_THAT(column_of(fake_, "filter=" + words), ElementsAre(4)) << words;
  }
}

TEST_F(ConnectionsTest, RatesAddUpToThePorts) {
  fake_.carried = {.measured = true, .bytes = {.per_second = {2500, 4000}}};
  EXPECT_THAT(column_of<double>(fake_, "sort=rate", "bytes_per_second"), ElementsAre(3000, 2500, 1000, 0));
  EXPECT_THAT(column_of<double>(fake_, "group=port", "bytes_per_second"), ElementsAre(6500));
  EXPECT_THAT(column_of<double>(fake_, "filter=10.0.0.20", "bytes_per_second"), ElementsAre(1000));
}

TEST_F(ConnectionsTest, OnlyWhatWasSeenAndJudgedIsOk) {
  const auto health = [this] { return column_of<std::string>(fake_, "sort=id", "health"); };
  fake_.connections[1].not_judged = analysis::NotJudged::kUnknownTransport;
  fake_.connections[2].a_to_b.ce = 1;
  EXPECT_THAT(health(), ElementsAre("ok", "not judged", "marked", "errors"));
  fake_.verdict = analysis::Verdict::of({.packets = 100}, 900);
  EXPECT_THAT(health(), ElementsAre("partly seen", "not judged", "marked", "errors"));
  fake_.state = pipeline::PortState::kPaused;
  EXPECT_THAT(health(), ElementsAre("not seen", "not seen", "marked", "errors"));
  fake_.state = pipeline::PortState::kLinkDown;
  EXPECT_THAT(health(), testing::Each("link down"));
  EXPECT_THAT(column_of<bool>(fake_, "", "troubled"), testing::Each(true));
}

TEST_F(ConnectionsTest, ARateThatWasNotMeasuredIsNotZero) {
  fake_.connections[0].a_to_b.rate_before_congestion = 100;
  const nlohmann::json way = column_of<nlohmann::json>(fake_, "sort=id", "a_to_b").at(0);
  EXPECT_EQ(way.at("bytes_per_second_before_congestion"), 100);
  EXPECT_TRUE(way.at("bytes_per_second_in_congestion").is_null());
}

TEST_F(ConnectionsTest, PathsAreGroupedAndFiltered) {
  for (const auto& [at, port] : {std::pair(0, 50001), {1, 50001}, {2, 298}}) {
    fake_.connections[at].a_to_b.packets = 1;
    fake_.connections[at].a_to_b.udp_source_port = static_cast<std::uint16_t>(port);
  }
  EXPECT_THAT(column_of<std::string>(fake_, "group=path&sort=path", "name"),
              ElementsAre("10.0.0.2 path:298", "10.0.0.2 path:50001", "10.0.0.20 path:50001", "fd00::3"));
  EXPECT_THAT(column_of(fake_, "filter=10.0.0.2+path:50001"), ElementsAre(2));
  EXPECT_THAT(column_of(fake_, "filter=UDP+source+port+50001"), ElementsAre(2, 1));
  EXPECT_THAT(column_of(fake_, "filter=path:298"), ElementsAre(3));
}

TEST_F(ConnectionsTest, ItsEndsFindAConnectionInAnotherRun) {
  const std::string ends = column_of<std::string>(fake_, "filter=0x12b", "ends").at(0);
  FakePipeline later;
  later.connect(0x12c, "10.0.0.2");
  later.connect(0x12b, "10.0.0.3");
  EXPECT_THAT(column_of(later, "ends=" + ends), IsEmpty());
  analysis::Connection& same = later.connect(0x12b, "10.0.0.2");
  std::swap(same.a, same.b);
  same.a.qp.reset();
  EXPECT_THAT(column_of(later, "ends=" + ends), ElementsAre(3));
  EXPECT_THAT(column_of(later, "ends=" + ends + "/vlan7"), IsEmpty());

  same.vni = 9;
  later.connect(0x12b, "10.0.0.2").vni = 10;
  EXPECT_THAT(column_of(later, "ends=" + column_of<std::string>(later, "key=mlx5_0:1/4", "ends").at(0)),
              ElementsAre(4));
}

TEST(Findings, OneOverManyConnectionsIsInEachDetailAndNamesEachProcess) {
  FakePipeline fake;
  analysis::Finding loss{.severity = analysis::Severity::kWarning, .peer = ip("10.0.0.2"), .connection_count = 20};
  for (std::uint32_t qp = 1; qp <= 21; ++qp) {
    analysis::Connection& made = fake.connect(qp, "10.0.0.2");
    made.a_to_b.resent = qp <= 20 ? 1 : 0;
    if (qp <= analysis::Finding::kMostConnections)
      loss.connections.push_back({.id = made.id, .a = made.a, .b = made.b});
    fake.give(qp, {.module = qp < 20 ? "first" : qp == 20 ? "second" : "healthy"});
  }
  fake.raise(loss);
  const auto findings_in_detail = [&fake](const std::string& qp) {
    return column_of<nlohmann::json>(fake, "ends=mlx5_0:1/10.0.0.1/" + qp + "/10.0.0.2/?", "findings").at(0).size();
  };
  EXPECT_EQ(findings_in_detail("20"), 1U);
  EXPECT_EQ(findings_in_detail("21"), 0U);
  EXPECT_EQ(findings_view(fake, Arguments::from_query("filter=second")).at("findings").at(0).at("processes"),
            nlohmann::json({"[first]", "[second]"}));
}

TEST(Findings, AnErrorThatJustEndedComesBeforeNotes) {
  using analysis::Severity;
  FakePipeline fake;
  fake.raise({.id = 1, .severity = Severity::kError, .active = false, .last_time = FakePipeline::kNow - 48 * kHour});
  fake.raise({.id = 2, .severity = Severity::kInfo});
  fake.raise({.id = 3, .severity = Severity::kError, .active = false, .last_time = FakePipeline::kNow - kMinute});
  fake.raise({.id = 4, .severity = Severity::kWarning});
  const nlohmann::json answer = findings_view(fake, {});
  std::vector<int> order;
  for (const auto& each : answer.at("findings")) order.push_back(each.at("id"));
  EXPECT_THAT(order, ElementsAre(4, 3, 2, 1));
}

TEST_F(ConnectionsTest, NonsenseIsRefused) {
  for (const char* query : {"sort=x", "group=x", "member=x", "limit=1001", "limit=-1", "key=3", "key=a:1/3", "qp=1",
                            "ends=", "ends=vni1", "ends=mlx5_0:1/3", "ends=a/1.1.1.1/x/1.1.1.2/1"}) {
    EXPECT_THROW(column_of(fake_, query), UsageError) << query;
  }
}

RC_GTEST_PROP(Connections, ALimitKeepsTheStartOfTheWholeOrder, (std::vector<std::uint8_t> marks, bool reverse)) {
  FakePipeline fake;
  for (const std::uint8_t count : marks) fake.connect(1, "10.0.0.2").a_to_b.ce = count;
  const auto limit = *rc::gen::inRange<std::size_t>(0, 8);
  std::vector<std::uint64_t> expected(marks.begin(), marks.end());
  std::sort(expected.begin(), expected.end());
  if (!reverse) std::reverse(expected.begin(), expected.end());
  expected.resize(std::min(limit, expected.size()));
  RC_ASSERT(column_of(fake, "sort=ce&limit=" + std::to_string(limit) + (reverse ? "&reverse" : ""), "ce") == expected);
}

}  // namespace
}  // namespace rocesniff::serve
