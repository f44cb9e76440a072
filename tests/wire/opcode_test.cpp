#include <gtest/gtest.h>

#include "rocesniff/base/error.h"
#include "rocesniff/wire/psn.h"
#include "rocesniff/wire/select.h"
#include "samples.h"

namespace rocesniff::wire {

TEST(Opcode, EachHasItsOwnName) {
  for (unsigned opcode = 0; opcode < 256; ++opcode) EXPECT_EQ(parse_opcode(opcode_name(opcode)), opcode);
  EXPECT_EQ(opcode_name(0x06), "RC_RDMA_WRITE_FIRST");
  EXPECT_EQ(opcode_name(0x64), "UD_SEND_ONLY");
  EXPECT_EQ(opcode_name(0x81), "CNP");
  EXPECT_EQ(opcode_name(0x2c), "UNKNOWN_0x2C");  // UC cannot READ.
  EXPECT_EQ(opcode_name(0xc0), "VENDOR_0xC0");
}

TEST(Opcode, HeaderSizesFollowTheTransport) {
  const std::pair<int, int> kSizes[] = {{0x04, 0},  {0x0b, 20}, {0x0d, 4},  {0x0e, 0},  {0x12, 12}, {0x13, 28},
                                        {0x17, 4},  {0x1c, 20}, {0x1d, 16}, {0x2a, 16}, {0x4a, 28}, {0x51, 8},
                                        {0x55, 12}, {0x65, 12}, {0x81, 16}, {0xaa, 20}, {0xb1, 4},  {0xe0, 0}};
  for (const auto& [opcode, size] : kSizes) EXPECT_EQ(opcode_info(opcode).header_bytes, size) << opcode_name(opcode);
}

TEST(Aeth, CodesGiveTheirWaitsAndCredits) {
  const Nanos kMicroseconds[] = {655360, 10,    20,    30,    40,    60,     80,     120,    160,    240,   320,
                                 480,    640,   960,   1280,  1920,  2560,   3840,   5120,   7680,   10240, 15360,
                                 20480,  30720, 40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520};
  for (unsigned code = 0; code < 32; ++code) EXPECT_EQ(rnr_wait(kRnrNak | code), kMicroseconds[code] * kMicrosecond);
  EXPECT_EQ(ack_credits(0x00), 0U);
  EXPECT_EQ(ack_credits(0x05), 6U);
  EXPECT_EQ(ack_credits(0x1e), 32768U);
  EXPECT_FALSE(ack_credits(0x1f));
  EXPECT_TRUE(is_fatal_nak(0x62));
  EXPECT_FALSE(is_fatal_nak(0x60) || is_fatal_nak(0x22));
}

TEST(Psn, Wraps) {
  EXPECT_EQ(psn_add(0xffffff, 2), 1U);
  EXPECT_EQ(psn_add(0, -1), 0xffffffU);
  EXPECT_EQ(psn_diff(1, 0xffffff), 2);
  EXPECT_TRUE(psn_before(0xffffff, 0));
  EXPECT_EQ(packets_in_message(0, 1024), 1U);
  EXPECT_EQ(packets_in_message(2049, 1024), 3U);
}

TEST(Selector, WordsNameFamiliesOfOpcodes) {
  const auto chosen = [](std::string_view words) {
    PacketSelector selector;
    selector.add_opcodes(words);
    std::vector<int> opcodes;
    for (int opcode = 0; opcode < 256; ++opcode) {
      if (selector.opcodes[opcode]) opcodes.push_back(opcode);
    }
    return opcodes;
  };
  EXPECT_EQ(chosen("rc_send_only,0x11"), (std::vector{0x04, 0x11}));
  EXPECT_EQ(chosen("cnp"), (std::vector{0x80, 0x81}));
  EXPECT_EQ(chosen("UD"), (std::vector{0x64, 0x65}));
  EXPECT_EQ(chosen("ack"), (std::vector{0x11, 0x12, 0x51, 0x52, 0xb1, 0xb2}));
  EXPECT_THROW(chosen("wri"), UsageError);
  EXPECT_THROW(chosen("256"), UsageError);
}

}  // namespace rocesniff::wire
