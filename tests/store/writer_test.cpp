#include <gmock/gmock.h>

#include <fstream>
#include <thread>

#include "rig.h"
#include "rocesniff/base/error.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/wire/cm.h"

namespace rocesniff::store::test {

using WriterTest = StoreTest;

TEST(FileNameTest, SpellsAndParses) {
  const FileName name{"mlx5_0", 2, kStart + 123'456'789, "", true, true};
  EXPECT_EQ(name.to_string(), "mlx5_0-p2-20260102T030405.123456Z.thinned.pcap.part");
  const FileName parsed = FileName::parse("a-p1-b-p3-20260102T030405.000010Z-peer_silent.pcap").value();
  EXPECT_EQ(std::tie(parsed.device, parsed.port, parsed.time, parsed.label),
            std::tuple("a-p1-b", 3, kStart + 10 * kMicrosecond, "peer_silent"));
  EXPECT_EQ((FileName{"../x y", 1, kStart}.to_string()), "_._x_y-p1-20260102T030405.000000Z.pcap");
}

TEST(FileNameTest, LookalikesAreNotOurs) {
  for (const char* name : {"", ".pcap", "mine.pcap", "-p1-20260102T030405.000000Z.pcap", "a-p1-20260102T030405Z.pcap",
                           "a-p1-20260231T030405.000000Z.pcap", "a-p01-20260102T030405.000000Z.pcap",
                           "a-p1-20260102T030405.000000Z.pcap.gz", "a-p1-20260102T030405.000000Z.keep.pcap"}) {
    EXPECT_FALSE(FileName::parse(name)) << name;
  }
}

TEST_F(WriterTest, NoOpcodeLeaksPayloadByDefault) {
  const std::vector<std::uint8_t> secret(40, 0xa5);
  Store store(options);
  Feed feed(store.add_port("mlx5_0", 1, false));
  for (unsigned opcode = 0; opcode < 256; ++opcode) {
    if (opcode == 0x56 || opcode == 0x57) continue;  // Only DC has these, and our builder does not write its header.
    for (const std::size_t size : {4, 8, 40}) {
      wire::PacketSpec spec = request_spec(0);
      spec.headers.bth.opcode = opcode;
      spec.payload = std::span(secret).first(size);
      feed.frame(wire::build(spec));
    }
  }
  std::vector<std::uint8_t> padded = wire::build(ack_spec(0));
  padded.insert(padded.end(), secret.begin(), secret.end());
  feed.frame(padded);
  store.close();

  const auto records = written();
  ASSERT_EQ(records.size(), 3 * 254 + 1);
  for (const Stored& record : records) {
    if (record.packet.has(wire::Packet::kCnp) && record.packet.payload_length <= 16) continue;  // Its reserved bytes.
    EXPECT_EQ(std::search_n(record.bytes.begin(), record.bytes.end(), 3, 0xa5), record.bytes.end())
        << +record.packet.opcode;
  }
}

TEST_F(WriterTest, PacketsWithoutPayloadAndMadsAreKeptWhole) {
  const wire::Route route = request_spec(0).route;
  const wire::MadBytes mad = wire::build_cm({});
  const std::vector whole{wire::build(ack_spec(0)), wire::build(wire::cnp_for(route, 5)),
                          wire::build(wire::mad_packet(route, mad))};
  Store store(options);
  Feed feed(store.add_port("mlx5_0", 1, false));
  for (const auto& frame : whole) feed.frame(frame);
  feed.frame(std::vector<std::uint8_t>(60));  // Not RDMA.
  feed.requests(0, 0, 1);
  store.close();

  const auto records = written();
  ASSERT_EQ(records.size(), 4);
  for (std::size_t i = 0; i < whole.size(); ++i) EXPECT_EQ(records[i].bytes, whole[i]);
  EXPECT_EQ(records[3].bytes.size(), 14 + 20 + 8 + 12);
  EXPECT_EQ(records[3].wire_length, 14 + 20 + 8 + 12 + 64 + 4);
  EXPECT_EQ(records[3].time, kStart + 5 * kMicrosecond);
}

TEST_F(WriterTest, EverySnaplenKeepsExactlyThatMuch) {
  const std::vector<std::uint8_t> frame = wire::build(request_spec(0, 200));
  options.incidents = false;
  for (const std::uint32_t snaplen : {1, 31, 32, 33, 63, 64, 65, 95, 96, 97, 129}) {
    options.snaplen = snaplen;
    Store store(options);
    Feed(store.add_port("mlx5_0", 1, false)).frame(frame);
    store.close();
    EXPECT_EQ(written().back().bytes, std::vector(frame.begin(), frame.begin() + snaplen));
  }
}

TEST_F(WriterTest, FilesStayWithinTheirSizeAndInOrderThoughTheClockGoesBack) {
  options.settings.rotate_size = kKiB;
  Store store(options);
  Feed feed(store.add_port("mlx5_0", 1, false));
  feed.requests(0, 0, 300);
  feed.now = kStart;
  feed.requests(0, 300, 300);
  feed.now = kStart - kHour;
  feed.requests(0, 600, 300);
  store.close();

  EXPECT_EQ(psns_to(0x100, written()), run_of(0, 900));
  for (const ListedFile& file : list_files(options.dir)) EXPECT_LE(file.size, kKiB);
  EXPECT_EQ(list_files(options.dir).size(), 65);  // 14 records of 70 bytes to a file.
}

TEST_F(WriterTest, TheBudgetCountsEarlierRunsAndSparesOthersFiles) {
  options.settings = {.rotate_size = 10 * kKiB, .disk_budget = 64 * kKiB};
  options.incidents = false;
  std::filesystem::create_directories(options.dir);
  std::ofstream(options.dir + "/mine.pcap") << "mine";
  std::ofstream(options.dir + "/a-p1-20200102T030405.000000Z-copy.pcap") << "mine";
  for (const std::uint32_t run : {0, 1}) {
    Store store(options);
    Feed feed(store.add_port("mlx5_0", 1, false));
    feed.now += run * kHour;
    feed.requests(0, run * 600, 600);
    feed.wait_until_drained();
    EXPECT_LE(bytes_in_dir(), 64 * kKiB + 8);
  }
  const auto psns = psns_to(0x100, written());
  EXPECT_GT(psns.size(), 750);
  EXPECT_EQ(psns, run_of(1200 - psns.size(), psns.size()));
  EXPECT_TRUE(std::filesystem::exists(options.dir + "/mine.pcap"));
  EXPECT_TRUE(std::filesystem::exists(options.dir + "/a-p1-20200102T030405.000000Z-copy.pcap"));
}

TEST_F(WriterTest, ANewLinkTypeStartsANewFile) {
  wire::PacketSpec native = request_spec(0);
  native.route = {
      .encap = wire::Encap::kInfiniBand, .src = wire::Address::from_lid(1), .dst = wire::Address::from_lid(2)};
  Store store(options);
  Feed feed(store.add_port("mlx5_0", 1, false));
  feed.requests(0, 0, 5);
  feed.send(native, {}, 5, 5);
  store.close();
  EXPECT_EQ(list_files(options.dir).size(), 2);
  EXPECT_EQ(psns_to(0x100, written()), run_of(0, 10));
}

TEST_F(WriterTest, AFileLeftOpenIsCutToItsLastWholePacket) {
  options.incidents = false;
  const auto leave_open = [this](std::uint64_t size) {
    std::filesystem::remove_all(options.dir);
    {
      Store store(options);
      Feed(store.add_port("mlx5_0", 1, false)).requests(0, 0, 3);
    }
    const std::string path = list_files(options.dir).at(0).path;
    std::filesystem::resize_file(path, size);
    std::filesystem::rename(path, path + ".part");
  };
  for (const auto& [size, packets] :
       {std::pair(0, 0), {23, 0}, {93, 0}, {94, 1}, {100, 1}, {233, 2}, {234, 3}, {5000, 3}}) {
    leave_open(size);
    const Store next(options);
    EXPECT_EQ(psns_to(0x100, written()), run_of(0, packets)) << size;
    for (const ListedFile& file : list_files(options.dir)) EXPECT_FALSE(file.name.open);
  }
}

TEST_F(WriterTest, BeyondTheWriteBudgetOnlyNotablePacketsAndSomeCnpsPass) {
  options.settings.write_budget = 7000;
  Store store(options);
  Feed feed(store.add_port("mlx5_0", 1, false));
  for (std::uint32_t round = 0; round < 50; ++round) {
    feed.requests(0, round * 1000, 1000);
    feed.send(ack_spec(0), {0, analysis::Tag::kNotable}, round);
    feed.send(wire::cnp_for(request_spec(0).route, 7), {}, 0, 100);
  }
  store.close();

  const auto records = written();
  EXPECT_EQ(psns_to(0x1000, records), run_of(0, 50));
  EXPECT_THAT(psns_to(7, records).size(), testing::AllOf(testing::Gt(10), testing::Lt(1000)));
  EXPECT_EQ(feed.journal.counts().written, records.size());
  EXPECT_EQ(feed.journal.counts().skipped, 50 * 1101 - records.size());
  EXPECT_GT(feed.journal.counts().skipped, 50'000);
  ASSERT_EQ(list_files(options.dir).size(), 1);
  EXPECT_TRUE(list_files(options.dir)[0].name.thinned);
}

TEST_F(WriterTest, ProbesToQp1DoNotCrowdOutNaksAndCmMessages) {
  options.settings.write_budget = 7000;
  options.incidents = false;
  const wire::Route route = request_spec(0).route;
  const wire::MadBytes probe = wire::build_mad({.mgmt_class = 0x0a, .method = wire::mad_method::kSend});
  const wire::MadBytes request = wire::build_cm({});
  Store store(options);
  Feed feed(store.add_port("mlx5_0", 1, false));
  for (std::uint32_t round = 0; round < 20; ++round) {
    feed.send(wire::mad_packet(route, probe), {.flags = analysis::Tag::kNotable}, 100, 20'000);
    feed.send(ack_spec(0), {0, analysis::Tag::kNotable}, round);
    feed.send(wire::mad_packet(route, request), {.flags = analysis::Tag::kNotable}, round);
  }
  store.close();

  const auto records = written();
  EXPECT_EQ(psns_to(0x1000, records), run_of(0, 20));
  auto to_qp1 = psns_to(1, records);
  EXPECT_LT(std::erase_if(to_qp1, [](std::uint32_t psn) { return psn >= 100; }), 20'000);
  EXPECT_EQ(to_qp1, run_of(0, 20));
}

TEST_F(WriterTest, NotesPlaceEachGapAndGoWithTheirFile) {
  options.settings = {.rotate_size = 10 * kKiB, .disk_budget = 64 * kKiB};
  options.incidents = false;
  Store store(options);
  Feed feed(store.add_port("mlx5_0", 1, false));
  for (std::uint32_t window = 0; window < 40; ++window) {
    feed.now += kMillisecond;
    feed.journal.note_gap(false);
    feed.requests(0, window * 1000, 1);
    feed.requests(0, window * 1000 + 1, 99);
  }
  store.close();

  const std::vector<ListedFile> files = list_files(options.dir);
  const std::filesystem::directory_iterator all(options.dir);
  const auto has_notes = [](const ListedFile& file) {
    return std::filesystem::exists(capture::notes_path_of(file.path));
  };
  EXPECT_EQ(std::distance(begin(all), end(all)), files.size() + std::count_if(files.begin(), files.end(), has_notes));
  EXPECT_EQ(store.status().writer.disk_bytes, bytes_in_dir());
  EXPECT_LE(bytes_in_dir(), 64 * kKiB);
  capture::Merge merge({options.dir}, {.decode = wire::DecodeOptions{}});
  for (bool first = true; const auto batch = merge.next(); first = false) {
    EXPECT_TRUE(first || batch->blind_before == (batch->packets[0].psn % 1000 == 0)) << batch->packets[0].psn;
    EXPECT_EQ(batch->packets.back().psn / 1000, batch->packets[0].psn / 1000);
  }
}

TEST_F(WriterTest, ABusyPortDoesNotThinAQuietOnesFile) {
  options.settings.write_budget = 20'000;
  Store store(options);
  Feed busy(store.add_port("mlx5_0", 1, false));
  Feed quiet(store.add_port("mlx5_1", 1, false));
  busy.requests(0, 0, 5000);
  busy.wait_until_drained();
  quiet.requests(0, 0, 100);
  store.close();

  EXPECT_EQ(psns_to(0x100, written("mlx5_1")), run_of(0, 100));
  for (const ListedFile& file : list_files(options.dir)) EXPECT_EQ(file.name.thinned, file.name.device == "mlx5_0");
}

TEST_F(WriterTest, ABadFilterChangesNothingAndAGoodOneApplies) {
  Store store(options);
  Feed feed(store.add_port("mlx5_0", 1, false));
  EXPECT_THROW(store.reconfigure({.filter = "no such thing"}), UsageError);
  store.reconfigure({.filter = "src host 192.0.2.2"});
  ASSERT_TRUE(eventually([&] {
    feed.requests(0, 0, 1);
    feed.wait_until_drained();
    return feed.journal.counts().skipped == 1;
  }));
  feed.send(ack_spec(0), {}, 0, 3);
  store.close();
  EXPECT_EQ(psns_to(0x1000, written()), run_of(0, 3));
}

// Live ports overwrite what the writer has not reached, each other's blocks too. The file among them may lose nothing.
TEST_F(WriterTest, RacingPortsAccountForEveryPacket) {
  constexpr std::uint32_t kPackets = 100'000;
  Store store(options);
  std::vector<PortJournal*> journals;
  std::vector<std::thread> threads;
  std::atomic<int> feeding = 3;
  for (int port = 0; port < 3; ++port) {
    journals.push_back(&store.add_port("port" + std::to_string(port), 1, port != 0));
    threads.emplace_back([&feeding, journal = journals.back()] {
      Feed feed(*journal);
      for (std::uint32_t psn = 0; psn < kPackets; psn += 5000) {
        feed.requests(0, psn, 5000);
        journal->tick(feed.now);
        EXPECT_LE(journal->counts().queued, kMiB / 70);
      }
      --feeding;
      eventually([&] {
        journal->tick(feed.now);
        return feeding == 0;
      });
    });
  }
  for (std::thread& thread : threads) thread.join();
  store.close();

  EXPECT_EQ(journals[0]->counts().dropped, 0);
  for (int port = 0; port < 3; ++port) {
    const PortCounts counts = journals[port]->counts();
    const auto psns = psns_to(0x100, written("port" + std::to_string(port)));
    EXPECT_EQ(counts.written, psns.size());
    EXPECT_EQ(counts.written + counts.dropped, kPackets);
    EXPECT_EQ(std::adjacent_find(psns.begin(), psns.end(), std::greater_equal()), psns.end());
  }
}

}  // namespace rocesniff::store::test
