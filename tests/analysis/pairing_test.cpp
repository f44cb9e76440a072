#include "rocesniff/wire/source_port.h"
#include "tap.h"

namespace rocesniff::analysis {
namespace {

std::vector<Qp> qps_on_one_port(std::uint32_t count) {
  std::vector<Qp> qps;
  for (std::uint32_t i = 0; i < count; ++i) qps.push_back({100 + i, 900 - i});
  return qps;
}

void run_in_step(Tap& tap, const std::vector<Qp>& qps, std::uint32_t apart = 0) {
  for (std::uint32_t psn = 0; psn < 4; ++psn) {
    for (const Qp& qp : qps) tap.send(qp, psn + apart * qp.own);
    for (const Qp& qp : qps) tap.ack(qp, psn + apart * qp.own);
  }
}

void expect_paired(const Tap& tap, std::size_t count, PairedBy by) {
  const std::vector<Connection> connections = tap.tracker.connections();
  EXPECT_EQ(connections.size(), count);
  for (const Connection& connection : connections) {
    EXPECT_EQ(connection.paired_by, by);
    EXPECT_EQ(connection.a.qp.value_or(0) + connection.b.qp.value_or(0), 1000U);
  }
}

TEST(Pairing, QpsInStepOnOnePortStayUnpaired) {
  for (const std::uint32_t count : {4U, 65U, 200U}) {
    Tap tap;
    run_in_step(tap, qps_on_one_port(count));
    const std::vector<Connection> connections = tap.tracker.connections();
    EXPECT_EQ(connections.size(), 2 * count);
    for (const Connection& connection : connections) EXPECT_EQ(connection.paired_by, PairedBy::kNone);
    EXPECT_THAT(tap.finish(), ElementsAre("single_path info"));
  }
}

TEST(Pairing, APortThatNamesBothQpsOverrulesAnAckThatFittedARival) {
  std::vector<Qp> qps = qps_on_one_port(2);
  for (Qp& qp : qps) qp.route.udp_source_port = wire::udp_port_for(qp.own, qp.far);
  Tap tap;
  tap.send(qps[0], 7);
  tap.ack(qps[1], 7);  // The capture missed its request.
  tap.exchange(qps[1], 8, 1);
  tap.exchange(qps[0], 8, 1);
  expect_paired(tap, 2, PairedBy::kUdpPort);
}

TEST(Pairing, DistinctPsnsPairHoweverManyShareAPort) {
  for (const std::uint32_t count : {4U, 300U}) {
    Tap tap;
    run_in_step(tap, qps_on_one_port(count), 30'000);
    const std::vector<Connection> connections = tap.tracker.connections();
    EXPECT_EQ(connections.size(), count);
    for (const Connection& connection : connections)
      EXPECT_EQ(connection.a.qp.value_or(0) + connection.b.qp.value_or(0), 1000U);
  }
}

TEST(Pairing, PortsPairQpsInStep) {
  Tap tap;
  std::vector<Qp> qps = qps_on_one_port(200);
  for (Qp& qp : qps) qp.route.udp_source_port = static_cast<std::uint16_t>(50000 + qp.own);
  run_in_step(tap, qps);
  expect_paired(tap, 200, PairedBy::kUdpPort);
}

TEST(Pairing, TheHostPairsWhatPacketsCannot) {
  Tap tap;
  const std::vector<Qp> qps = qps_on_one_port(4);
  run_in_step(tap, qps);
  std::vector<HostQp> known;
  known.reserve(qps.size());
  for (const Qp& qp : qps) known.push_back({qp.own, qp.far});
  tap.tracker.set_host_qps(known);
  tap.tracker.tick(tap.now + kSecond);
  expect_paired(tap, 4, PairedBy::kHost);
}

TEST(Pairing, OneWayMayBeRoceV1) {
  Tap tap;
  Qp v1;
  v1.route.encap = wire::Encap::kRoceV1;
  tap.send({}, 7);
  tap.ack(v1, 7);
  ASSERT_EQ(tap.tracker.connections().size(), 1U);
  EXPECT_EQ(tap.tracker.connections()[0].b_to_a.encap, wire::Encap::kRoceV1);
}

TEST(Reuse, ARestartAfterSilenceIsANewConnectionInTheSameSeries) {
  for (const std::uint32_t psn : {0U, 9'000'000U, 4'000'000U}) {
    Tap tap;
    tap.exchange({}, 0, 10);
    tap.now += 2 * kSecond;
    tap.exchange({}, psn, 10);
    EXPECT_THAT(tap.finish(), IsEmpty());
    EXPECT_EQ(tap.tracker.connections().size(), 2U);
    EXPECT_EQ(tap.tracker.totals().payload_bytes, 2000U);
    ASSERT_EQ(tap.snapshot().series.size(), 2U);
    EXPECT_EQ(tap.snapshot().series[0].counts.packets, 20U);
  }
}

TEST(Reuse, OneEndMayKeepItsNumber) {
  Tap tap;
  tap.exchange({0x11, 0x22}, 0, 10);
  tap.now += 2 * kSecond;
  tap.exchange({0x11, 0x23}, 0, 10);
  EXPECT_THAT(tap.finish(), IsEmpty());
  ASSERT_EQ(tap.tracker.connections().size(), 2U);
  for (const Connection& connection : tap.tracker.connections()) EXPECT_EQ(connection.total(&Traffic::packets), 20U);
}

TEST(Handshake, NamesTheServiceAndTheMtu) {
  Tap tap;
  tap.connect({}, 1);
  ASSERT_EQ(tap.tracker.connections().size(), 1U);
  const Connection connection = tap.tracker.connections()[0];
  EXPECT_EQ(connection.a, (Endpoint{host(1), 0x11}));
  EXPECT_EQ(connection.paired_by, PairedBy::kCm);
  EXPECT_EQ(connection.service.value().name, "nvme-of");
  EXPECT_EQ(connection.mtu, 1024U);
}

TEST(Handshake, OnlyBeingDroppedAgainAndAgainIsALoop) {
  const auto drop = [](Tap& tap, const Qp& qp) {
    tap.cm(qp.route.reversed(), {.kind = wire::CmKind::kDreq, .qp = qp.own});
  };
  Tap looping;
  Tap leaving;
  Tap all_at_once;
  for (std::uint32_t id = 1; id <= 8; ++id) {
    looping.connect({}, id);
    drop(looping, {});
    leaving.connect({}, id, 7174);
    leaving.cm(Qp{}.route, {.kind = wire::CmKind::kDreq, .qp = Qp{}.far});
    all_at_once.connect({100 + id, 200 + id}, id);
  }
  for (std::uint32_t id = 1; id <= 8; ++id) drop(all_at_once, {100 + id, 200 + id});
  EXPECT_THAT(looping.finish(), ElementsAre("connect_loop warning"));
  EXPECT_THAT(leaving.finish(), IsEmpty());
  EXPECT_THAT(all_at_once.finish(), IsEmpty());
}

}  // namespace
}  // namespace rocesniff::analysis
