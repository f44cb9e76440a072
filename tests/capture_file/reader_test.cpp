#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <zlib.h>
#include <zstd.h>

#include "made_files.h"

namespace rocesniff::capture {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using ReaderTest = FileTest;

struct Section {
  bool big_endian = false;

  std::string n(std::uint64_t value, int size) const { return number(value, size, big_endian); }
  std::string block(std::uint32_t type, std::string body) const {
    body.resize((body.size() + 3) / 4 * 4);
    return n(type, 4) + n(body.size() + 12, 4) + body + n(body.size() + 12, 4);
  }
  std::string header() const { return block(0x0a0d0d0a, n(0x1a2b3c4d, 4) + n(1, 2) + n(0, 2) + n(~0ULL, 8)); }
  std::string interface(int link_type, const std::string& options = "") const {
    return block(1, n(link_type, 2) + n(0, 2) + n(0, 4) + options);
  }
  std::string resolution(int code) const { return n(9, 2) + n(1, 2) + number(code, 4); }
  std::string packet(int index, std::uint64_t ticks, const std::string& bytes) const {
    return block(6, n(index, 4) + n(ticks >> 32, 4) + n(ticks, 4) + n(bytes.size(), 4) + n(bytes.size(), 4) + bytes);
  }
};

std::string gzipped(std::string bytes) {
  z_stream state{};
  deflateInit2(&state, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string out(deflateBound(&state, bytes.size()), 0);
  state.next_in = reinterpret_cast<Bytef*>(bytes.data());
  state.avail_in = bytes.size();
  state.next_out = reinterpret_cast<Bytef*>(out.data());
  state.avail_out = out.size();
  deflate(&state, Z_FINISH);
  out.resize(state.total_out);
  deflateEnd(&state);
  return out;
}

std::string zstd_packed(const std::string& bytes) {
  std::string out(ZSTD_compressBound(bytes.size()), 0);
  out.resize(ZSTD_compress(out.data(), out.size(), bytes.data(), bytes.size(), 1));
  return out;
}

TEST_F(ReaderTest, PcapngSectionsHaveTheirOwnOrderInterfacesAndClocks) {
  const Section little;
  const Section big{true};
  const std::string offset = big.n(14, 2) + big.n(8, 2) + big.n(100, 8);
  const std::string file = little.header() + little.interface(1) + little.interface(101, little.resolution(0x80 | 10)) +
                           little.packet(0, 1'500'000, "one") + little.packet(1, 2 * 1024 + 256, "two") +
                           little.block(3, little.n(5, 4) + "three") + big.header() +
                           big.interface(113, big.resolution(12) + offset) + big.packet(0, 7'000, "four");
  EXPECT_THAT(
      read(write(file)),
      ElementsAre(SeenFrame{1'500'000'000, "one"}, SeenFrame{2'250'000'000, "two", wire::Link::kRawIp},
                  SeenFrame{2'250'000'000, "three"}, SeenFrame{100 * kSecond + 7, "four", wire::Link::kLinuxCooked}));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(ReaderTest, PcapngSkipsHugeBlocksAndKeepsTheNumbersOfFramesOnOtherLinks) {
  const Section s;
  const std::string file = s.header() + s.interface(189) + s.interface(1) + s.block(10, std::string(3 << 20, 'k')) +
                           s.packet(0, 1, "usb") + s.packet(1, 2, "ethernet");
  EXPECT_THAT(read(write(file)), ElementsAre(SeenFrame{1000, ""}, SeenFrame{2000, "ethernet"}));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("1 frame counted as not RDMA, since link type 189")));
}

TEST_F(ReaderTest, PcapngNeedsOneReadableInterfaceHoweverLate) {
  const Section s;
  const std::string usb = s.header() + s.interface(189) + s.packet(0, 1, "usb");
  EXPECT_THROW(read(write(usb)), Error);
  EXPECT_THAT(read(write(usb + s.interface(1) + s.packet(1, 2, "late"))),
              ElementsAre(SeenFrame{2000, ""}, SeenFrame{2000, "late"}));
}

TEST_F(ReaderTest, PcapngLosesNothingAfterManyBatchesOnAnUnreadableInterface) {
  const Section s;
  // The larger file is long enough to be read ahead.
  for (const std::size_t count : {1000, 30'000}) {
    std::string file = s.header() + s.interface(189);
    for (std::size_t i = 0; i < count; ++i) file += s.packet(0, 1, "usb");
    file += s.interface(1);
    for (std::size_t i = 0; i < count; ++i) file += s.packet(1, 2, "late");
    std::vector<SeenFrame> expected(count, {2000, ""});
    expected.resize(2 * count, {2000, "late"});
    const std::vector<SeenFrame> frames = read(write(file));
    EXPECT_TRUE(frames == expected) << frames.size() << " of " << expected.size();
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("frames counted as not RDMA")));
  }
}

TEST_F(ReaderTest, ErfLosesItsHeadersAndPadding) {
  const auto erf = [](int type, const std::string& before, const std::string& frame) {
    return number(0, 8) + number(type, 1) + "\x04" + number(999, 2, true) + number(0, 2) +
           number(frame.size(), 2, true) + before + frame + "pad";
  };
  const std::string extensions = "\x85" + std::string(7, 'x') + "\x05" + std::string(7, 'y');
  const std::string file = pcap_header(197) + pcap_record(1, erf(21, "", "plain")) +
                           pcap_record(2, erf(21 | 0x80, extensions, "extended")) +
                           pcap_record(3, erf(25, "", "credit")) + pcap_record(4, erf(2, "..", "ethernet"));
  const wire::Link ib = wire::Link::kInfiniBand;
  EXPECT_THAT(read(write(file)), ElementsAre(SeenFrame{1, "plain", ib}, SeenFrame{2, "extended", ib},
                                             SeenFrame{3, "", ib}, SeenFrame{4, "ethernet"}));
}

TEST_F(ReaderTest, ACutAtAnyByteGivesTheWholeFramesAndAWarning) {
  const Section s;
  const std::string bytes(12, 'a');
  for (const auto& [start, record] : {std::pair(pcap_header(), pcap_record(1000, bytes)),
                                      std::pair(s.header() + s.interface(1), s.packet(0, 1, bytes))}) {
    const std::string records = record + record;
    for (std::size_t size = 0; size <= records.size(); ++size) {
      EXPECT_EQ(read(write(start + records.substr(0, size))).size(), size / record.size());
      EXPECT_EQ(warnings_.size(), size % record.size() != 0 ? 1 : 0) << size;
      EXPECT_FALSE(damaged_);
    }
  }
}

TEST_F(ReaderTest, AnOpenFileMayEndAnywhere) {
  const std::string file = pcap_of({{1, "whole"}, {2, "half"}});
  EXPECT_EQ(read(write(file.substr(0, file.size() - 2), "a.pcap.part")).size(), 1);
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_THAT(read(write("", "b.pcap.part")), IsEmpty());
}

TEST_F(ReaderTest, DamageComesAfterEveryFrameBeforeIt) {
  for (const char filler : {'\xff', '\0'}) {
    EXPECT_EQ(read(write(pcap_of({{1, "a"}, {2, "b"}}) + std::string(64, filler))).size(), 2);
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("cannot read beyond frame 2")));
    EXPECT_TRUE(damaged_);
  }
}

TEST_F(ReaderTest, CompressedPartsMayFollowEachOtherOrBeCut) {
  const std::vector<SeenFrame> frames{{1, std::string(300'000, 'a')}, {2, "b"}};
  const std::string file = pcap_of(frames);
  for (const auto& pack : std::vector<std::function<std::string(std::string)>>{gzipped, zstd_packed}) {
    EXPECT_EQ(read(write(pack(file.substr(0, 99)) + pack(file.substr(99)))), frames);
    EXPECT_THAT(warnings_, IsEmpty());
    EXPECT_EQ(read(write(pack(file) + pack(pcap_record(3, "lost")).substr(0, 6))), frames);
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("cut short")));
  }
}

TEST_F(ReaderTest, AFileCutUnderTheReaderJustEnds) {
  const std::string path = write(pcap_of(std::vector<SeenFrame>(2000, {1, std::string(1000, 'a')})));
  Reader reader(path);
  std::size_t frames = reader.next().value().frames.size();
  std::filesystem::resize_file(path, 24 + 1016 * 1000 + 5);
  while (const std::optional<FileBatch> batch = reader.next()) frames += batch->frames.size();
  EXPECT_EQ(frames, 1000);
}

TEST_F(ReaderTest, ReadingAheadChangesNothingEvenWhenARecordIsHuge) {
  std::vector<SeenFrame> frames;
  for (Nanos i = 1; i <= 9000; ++i) frames.push_back({i, std::to_string(i) + std::string(i % 1500, '.')});
  EXPECT_TRUE(read(write(pcap_of(frames))) == frames);
  frames[5000].bytes.resize(700'000, '!');
  EXPECT_TRUE(read(write(pcap_of(frames))) == frames);
}

TEST_F(ReaderTest, DamageDeepInAFileAlsoComesAfterEveryFrameBeforeIt) {
  const std::vector<SeenFrame> frames(3000, {1, std::string(1000, 'a')});
  EXPECT_TRUE(read(write(pcap_of(frames) + std::string(3 << 20, '\xff'))) == frames);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("cannot read beyond frame 3000")));
  EXPECT_TRUE(damaged_);
}

TEST_F(ReaderTest, PacketsStayWithTheirFramesThroughReadingAheadAndMerging) {
  // Ethernet, IPv4, UDP to 4791, and a BTH up to its PSN.
  const std::string headers = std::string(12, 'm') + number(0x08004500, 4, true) + number(1044, 2, true) +
                              number(0x4011, 6, true) + number(0, 2) + "srceDest" + number(0xc00012b7, 4, true) +
                              number(1024, 2, true) + number(0, 2) + number(0x0400ffff'00000011, 8, true);
  std::vector<SeenFrame> files[2];
  constexpr std::uint32_t kFrames = 9000;
  for (std::uint32_t psn = 0; psn < kFrames; ++psn)
    files[psn / 37 % 2].push_back({psn + 1, headers + number(psn, 4, true) + std::string(1004, '.')});
  Merge merge({write(pcap_of(files[0]), "a.pcap"), write(pcap_of(files[1]), "b.pcap")},
              {.decode = wire::DecodeOptions()});
  std::uint32_t psn = 0;
  while (const std::optional<FileBatch> batch = merge.next()) {
    ASSERT_EQ(batch->packets.size(), batch->frames.size());
    for (const wire::Packet& packet : batch->packets) ASSERT_EQ(packet.psn, psn++);
  }
  EXPECT_EQ(psn, kFrames);
}

RC_GTEST_FIXTURE_PROP(ReaderTest, KeptBatchesStayValidWithAnyBufferSize, (const std::vector<std::string>& contents)) {
  std::vector<SeenFrame> expected;
  expected.reserve(contents.size());
  for (const std::string& bytes : contents) expected.push_back({1, bytes});
  Reader reader(write(pcap_of(expected)), {.buffer_size = *rc::gen::inRange<std::size_t>(24, 400)});
  std::vector<std::pair<wire::Frame, std::shared_ptr<const void>>> kept;
  while (const std::optional<FileBatch> batch = reader.next()) {
    for (const wire::Frame& frame : batch->frames) kept.emplace_back(frame, batch->bytes);
  }
  std::vector<SeenFrame> found;
  found.reserve(kept.size());
  for (const auto& entry : kept) found.push_back(seen(entry.first, wire::Link::kEthernet));
  RC_ASSERT(found == expected);
}

}  // namespace
}  // namespace rocesniff::capture
