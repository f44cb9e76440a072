#include <gmock/gmock.h>

#include <fstream>
#include <future>

#include "rig.h"
#include "rocesniff/wire/cm.h"

namespace rocesniff::store::test {

using analysis::Kind;
using analysis::Severity;
using Outcome = Recording::Outcome;

class RecorderTest : public StoreTest {
 protected:
  static constexpr std::uint32_t kTurnover = kMiB / 78;  // Packets that fill the journal.

  RecorderTest() { options.output = Output::kNone; }

  void start() { feed.emplace(store.emplace(options).add_port("mlx5_0", 1, true)); }
  void turn_over(std::uint32_t times) { feed->requests(9, 0, times * kTurnover); }
  std::vector<Stored> saved(const Recording& recording) {
    store->close();
    return read_pcap(recording.path);
  }
  void send_cm(const wire::CmMessage& message, bool from_a, std::uint32_t handshake) {
    const wire::MadBytes mad = wire::build_cm(message);
    const wire::Route route = from_a ? request_spec(0).route : ack_spec(0).route;
    feed->send(wire::mad_packet(route, mad),
               {.flags = analysis::Tag::kNotable | analysis::Tag::kHandshake, .handshake = handshake & 0xff},
               message.local_id);
  }

  std::optional<Store> store;
  std::optional<Feed> feed;
};

TEST_F(RecorderTest, AnIncidentHasItsConnectionFromHistoryJournalAndAfter) {
  start();
  feed->requests(1, 0, 100);
  feed->send(ack_spec(1), {1}, 99);
  turn_over(10);
  feed->requests(1, 100, 100);
  const Recording recording = feed->journal.record(finding(1, {connection(1)}));
  feed->requests(1, 200, 100);
  turn_over(2);
  feed->journal.tick(feed->now + 2 * kSecond);
  feed->requests(1, 300, 100);

  EXPECT_EQ(recording.outcome, Outcome::kOpened);
  const auto records = saved(recording);
  EXPECT_EQ(psns_to(0x101, records), run_of(0, 300));
  EXPECT_EQ(records.size(), 301);
  EXPECT_EQ(records[100].packet.opcode, kAck);
}

TEST_F(RecorderTest, TheLastAnswerSurvivesRetriesOfALongWindow) {
  start();
  feed->requests(1, 0, 50'000);
  feed->send(ack_spec(1), {1}, 49'999);
  feed->requests(1, 50'000, 3000);
  for (int retry = 0; retry < 3; ++retry) {
    turn_over(3);
    feed->requests(1, 50'000, 3000, analysis::Tag::kResent);
  }
  turn_over(3);
  const auto records = saved(feed->journal.record(finding(1, {connection(1)})));
  EXPECT_THAT(psns_to(0x1001, records), testing::ElementsAre(49'999));
  const auto psns = psns_to(0x101, records);
  EXPECT_EQ(std::vector(psns.begin(), psns.begin() + 1023), run_of(49'488, 1023));
  EXPECT_EQ(psns.back(), 52'999);
}

TEST_F(RecorderTest, AStalledConnectionOutlastsManyThatMerelyEnded) {
  start();
  feed->requests(1, 0, 200);
  const analysis::QuietConnection quiet{connection(1)};
  feed->journal.note_quiet({&quiet, 1});
  for (std::uint32_t other = 10; other < 10'000; ++other) feed->requests(other, 0, 80);
  EXPECT_EQ(psns_to(0x101, saved(feed->journal.record(finding(1, {connection(1)})))), run_of(0, 200));
}

TEST_F(RecorderTest, OnlyItsOwnHandshakeAndNoEarlierTenantOfItsSlot) {
  start();
  feed->send(request_spec(5), {1}, 0, 10);
  for (const std::uint32_t number : {1, 2}) {
    send_cm({.kind = wire::CmKind::kReq, .local_id = 10 * number, .qp = 0x1000 + number}, true, number);
    send_cm({.kind = wire::CmKind::kRep, .local_id = 10 * number + 1, .remote_id = 10 * number, .qp = 0x100 + number},
            false, number);
    send_cm({.kind = wire::CmKind::kRtu, .local_id = 10 * number, .remote_id = 10 * number + 1}, true, number);
  }
  feed->requests(1, 0, 5000, analysis::Tag::kFirst);
  turn_over(3);
  analysis::ConnectionRef first = connection(1);
  first.handshake = 1;
  const auto records = saved(feed->journal.record(finding(1, {first})));
  EXPECT_THAT(psns_to(1, records), testing::ElementsAre(10, 11, 10));
  EXPECT_THAT(psns_to(0x105, records), testing::IsEmpty());
}

TEST_F(RecorderTest, PacketsFromBeforeALatePairingAreFound) {
  start();
  feed->requests(1, 0, 10);
  feed->send(ack_spec(1), {2, analysis::Tag::kFirst}, 0, 5);
  feed->send(ack_spec(1), {1}, 5, 5);
  turn_over(2);
  EXPECT_EQ(psns_to(0x1001, saved(feed->journal.record(finding(1, {connection(1)})))), run_of(0, 10));
}

TEST_F(RecorderTest, AStormIsMergedThenCountedButLeavesRoomForWorse) {
  start();
  std::map<Outcome, std::uint64_t> outcomes;
  for (std::uint32_t number = 0; number < 1000; ++number) {
    feed->requests(number, 0, 3);
    ++outcomes[feed->journal.record(finding(number + 1, {connection(number)}, Kind::kPacketLoss, Severity::kWarning))
                   .outcome];
  }
  EXPECT_EQ(feed->journal.record(finding(2000, {connection(999)})).outcome, Outcome::kOpened);
  EXPECT_EQ(feed->journal.record(finding(2001, {connection(998)}, Kind::kCaptureGap, Severity::kInfo)).outcome,
            Outcome::kNone);
  store->close();

  const RecorderStatus status = store->status().recorder;
  EXPECT_EQ(outcomes[Outcome::kOpened], 16);
  EXPECT_EQ(status.saved, 17);
  EXPECT_EQ(status.merged, 16 * 15);
  EXPECT_EQ(status.skipped, 1000 - 16 * 16);
  EXPECT_EQ(status.skipped, outcomes[Outcome::kSkipped]);
  EXPECT_EQ(status.disk_bytes, bytes_in_dir());
  const Incident first = list_incidents(options.dir).at(0);
  EXPECT_TRUE(first.first_of_storm);
  EXPECT_EQ(read_pcap(first.pcap_path).size(), 16 * 3);
}

TEST_F(RecorderTest, ALastingFindingIsSavedAgainOnlyWhenItGetsWorse) {
  start();
  feed->requests(1, 0, 3);
  analysis::Finding loss = finding(1, {connection(1)}, Kind::kPacketLoss, Severity::kWarning);
  const Recording first = feed->journal.record(loss);
  feed->journal.flush();
  EXPECT_EQ(feed->journal.record(loss).path, first.path);
  loss.severity = Severity::kError;
  EXPECT_EQ(feed->journal.record(loss).outcome, Outcome::kOpened);
}

TEST_F(RecorderTest, AFindingThatSpreadsAfterItsIncidentWasSavedIsSavedAgain) {
  start();
  for (const std::uint32_t number : {1, 2, 3}) feed->requests(number, 0, 3);
  feed->journal.record(finding(1, {connection(1), connection(2)}));
  feed->journal.flush();
  const auto records = saved(feed->journal.record(finding(1, {connection(1), connection(2), connection(3)})));
  EXPECT_EQ(records.size(), 9);
}

TEST_F(RecorderTest, AnOpenIncidentIsOnDiskButNotListed) {
  start();
  feed->requests(1, 0, 3);
  const Recording recording = feed->journal.record(finding(1, {connection(1)}));
  ASSERT_TRUE(eventually([&] {
    feed->journal.tick(feed->now);
    return store->save_state(recording.path) == SaveState::kSaved;
  }));
  EXPECT_EQ(read_pcap(recording.path).size(), 3);
  const Incident early = read_incident(recording.path);
  EXPECT_EQ(early.kind, "peer_silent");
  EXPECT_TRUE(list_incidents(options.dir).empty() || !read_incident(recording.path).draft);  // Unless 5 s have passed.
  store->close();
  EXPECT_FALSE(list_incidents(options.dir).at(0).draft);
  EXPECT_EQ(store->status().recorder.saved, 1);
  EXPECT_EQ(store->status().recorder.disk_bytes, bytes_in_dir());
}

TEST_F(RecorderTest, AFullShareKeepsTheFirstAndTheWorst) {
  options.settings.disk_budget = 64 * kKiB;
  start();
  std::vector<std::string> paths;
  for (std::uint32_t number = 0; number < 16; ++number) {
    feed->requests(number, 0, 500);
    const Severity severity = number == 3 ? Severity::kError : Severity::kWarning;
    paths.push_back(feed->journal.record(finding(number + 1, {connection(number)}, Kind::kPacketLoss, severity)).path);
    feed->journal.flush();
  }
  store->close();
  EXPECT_LE(bytes_in_dir(), 64 * kKiB);
  for (const int kept : {0, 3, 15}) EXPECT_TRUE(std::filesystem::exists(paths[kept])) << kept;
  EXPECT_FALSE(std::filesystem::exists(paths[1]));
}

TEST_F(RecorderTest, WhatAKilledDaemonWasWritingIsRemoved) {
  const std::string folder = incident_folder(options.dir);
  const std::string stem = folder + "/mlx5_0-p1-20260102T030405.000000Z-";
  std::filesystem::create_directories(folder);
  for (const char* end : {"incast.pcap", "incast.json.part", "congestion.pcap.part"}) std::ofstream(stem + end) << "x";
  start();
  EXPECT_EQ(bytes_in_dir(), 1);
  EXPECT_TRUE(std::filesystem::exists(stem + "incast.pcap"));
}

TEST_F(RecorderTest, ADescriptionIsAddedBeforeOrAfterSaving) {
  start();
  feed->requests(1, 0, 3);
  const std::string early = feed->journal.record(finding(1, {connection(1)})).path;
  store->describe(early, R"({"process": {"job": "early"}})");
  const std::string late = store->record("mlx5_0", 1, finding(2, {}, Kind::kLinkFlap)).path;
  ASSERT_TRUE(eventually([this] { return store->status().recorder.saved == 1; }));
  store->describe(late, R"({"process": {"pod": "late"}})");
  store->close();
  EXPECT_EQ(read_incident(early).job, "early");
  EXPECT_EQ(read_incident(late).job, "late");
  EXPECT_EQ(psns_to(0x101, read_pcap(late)), run_of(0, 3));
}

TEST_F(RecorderTest, OverlappingSnapshotsOfOneJobShareAFile) {
  start();
  feed->requests(1, 0, 100);
  const auto snapshot = [this](const char* note, const char* job, Nanos asked) {
    auto files = std::async(std::launch::async, [&] { return store->snapshot(note, job, asked); });
    while (files.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) feed->journal.tick(feed->now);
    return files.get().at(0).path;
  };
  const Nanos together = steady_now();
  const std::string first = snapshot("rank 0", "7", together);
  EXPECT_NE(snapshot("", "8", together), first);
  EXPECT_EQ(snapshot("rank 1", "7", together), first);
  EXPECT_EQ(read_incident(first).summary, "rank 0; rank 1");
  EXPECT_NE(snapshot("", "7", steady_now()), first);
}

TEST_F(RecorderTest, ASnapshotUnderLoadHasTheHistoryAndAnUnbrokenJournal) {
  start();
  feed->requests(1, 0, 100);
  std::uint32_t psn = 3 * kTurnover;
  feed->requests(9, 0, psn);
  auto snapshot = std::async(std::launch::async, [this] { return store->snapshot(); });
  for (; snapshot.wait_for(std::chrono::microseconds(100)) != std::future_status::ready; psn += 256)
    feed->requests(9, psn, 256);

  const SnapshotFile file = snapshot.get().at(0);
  auto records = read_pcap(file.path);
  EXPECT_EQ(records.size(), file.packets);
  EXPECT_EQ(records.front().time, file.first_time);
  EXPECT_EQ(records.back().time, file.last_time);
  EXPECT_EQ(psns_to(0x101, records), run_of(0, 100));
  std::erase_if(records, [&file](const Stored& record) { return record.time < file.journal_time; });
  EXPECT_GT(records.size(), kTurnover / 2);
  EXPECT_EQ(psns_to(0x109, records), run_of(records.front().packet.psn, records.size()));
}

}  // namespace rocesniff::store::test
