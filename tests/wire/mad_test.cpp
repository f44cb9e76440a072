#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "rocesniff/wire/address_book.h"
#include "rocesniff/wire/mad_body.h"
#include "rocesniff/wire/print/printer.h"
#include "rocesniff/wire/service.h"
#include "samples.h"

namespace rocesniff::wire {
namespace {

void put(MadBytes& mad, std::size_t offset, const Buffer& bytes) {
  std::copy(bytes.begin(), bytes.end(), &mad[offset]);
}

Buffer text_bytes(std::string_view text) { return {text.begin(), text.end()}; }

void teach(AddressBook& book, const MadBytes& mad, const Route& route = lid_route()) {
  const Buffer frame = build(mad_packet(route, mad));
  book.learn(Frame::whole(frame), decoded(frame, route.link()));
}

std::string printed(const MadBytes& mad, PrintStyle style) {
  const Buffer frame = build(mad_packet(lid_route(), mad));
  const AddressBook book;
  PacketPrinter printer(style, book);
  printer.print({}, Frame::whole(frame), decoded(frame, Link::kInfiniBand), {.link = Link::kInfiniBand});
  return std::string(printer.text());
}

nlohmann::json mad_json(const MadBytes& mad) { return nlohmann::json::parse(printed(mad, PrintStyle::kJson))["mad"]; }

MadBytes rdma_cm_request(std::string_view src, std::string_view local_gid = "fe80::4") {
  const auto header = rdma_cm_header(address(src), 40000, address("192.0.2.14"));
  return build_cm({.local_id = 7,
                   .service_id = rdma_cm_service_id(4420),
                   .qp = 0x12a,
                   .starting_psn = 99,
                   .mtu_code = 3,
                   .local_lid = 4,
                   .remote_lid = 14,
                   .local_gid = address(local_gid),
                   .remote_gid = address("fe80::e"),
                   .private_data = header});
}

MadBytes ats_record(std::uint8_t method, std::string_view ip_hex) {
  MadBytes mad = build_mad({.mgmt_class = mad_class::kAdministration, .method = method, .attr_id = 0x31});
  put(mad, 56, from_hex("10000ce100415453 fe800000000000000000000000000009"));
  put(mad, 56 + 48, text_bytes("DAPL Address Translation Service"));
  put(mad, 56 + 112, from_hex(ip_hex));
  return mad;
}

}  // namespace

TEST(Cm, ASliceStillPairsItsConnection) {
  const MadBytes mad = rdma_cm_request("192.0.2.4");
  for (const Route& route : all_routes()) {
    const Buffer whole = build(mad_packet(route, mad));
    const Frame slice{whole.data(), 0, 192, static_cast<std::uint32_t>(whole.size())};
    const CmMessage message = parse_cm(payload_bytes(slice, decode(slice, {.link = route.link()}))).value();
    EXPECT_EQ(message.qp, 0x12aU);
    EXPECT_EQ(message.starting_psn, 99U);
    EXPECT_EQ(mtu_bytes(message.mtu_code), 1024U);
    EXPECT_EQ(service_of(message), (Service{4420, "nvme-of"}));
    EXPECT_FALSE(ip_endpoints(message));
  }
  for (std::ptrdiff_t size = 0; size < 256; ++size) {
    const Buffer cut(mad.begin(), mad.begin() + size);
    EXPECT_EQ(parse_cm(cut).has_value(), size >= 24 + 51) << size;
  }
}

TEST(Cm, EachMessageHasItsLayout) {
  const auto body_of = [](const CmMessage& message, std::ptrdiff_t size) {
    const MadBytes mad = build_cm(message);
    EXPECT_EQ(build_cm(parse_cm(mad).value()), mad);
    return Buffer(mad.begin() + 24, mad.begin() + 24 + size);
  };
  EXPECT_EQ(body_of({.kind = CmKind::kMra, .local_id = 1, .remote_id = 2, .answers = 1, .service_timeout = 20}, 10),
            from_hex("00000001 00000002 40 a0"));
  EXPECT_EQ(body_of({.kind = CmKind::kRej, .remote_id = 2, .reject_reason = 28}, 12),
            from_hex("00000000 00000002 0000 001c"));
  EXPECT_EQ(body_of({.kind = CmKind::kDreq, .local_id = 1, .qp = 0xabcdef}, 12),
            from_hex("00000001 00000000 abcdef00"));
  EXPECT_EQ(
      body_of({.kind = CmKind::kSidrRep, .local_id = 1, .service_id = 3, .qp = 5, .qkey = 4, .sidr_status = 2}, 24),
      from_hex("00000001 02000000 00000500 0000000000000003 00000004"));
}

TEST(Cm, AnNvmeTargetSaysWhyItRefused) {
  const Buffer status = from_hex("0000 0300");
  const MadBytes mad = build_cm({.kind = CmKind::kRej, .reject_reason = kRejectByApplication, .private_data = status});
  EXPECT_EQ(mad[24 + 84 + 2], 3);
  EXPECT_EQ(nvme_reject_name(parse_cm(mad).value()), "invalid queue ID");
  EXPECT_EQ(nvme_reject_name({.reject_reason = kRejectNoListener, .private_data = status}), "");
}

TEST(Service, IsNamedByItsIdOrItsLogin) {
  EXPECT_EQ(service_of(0x0000000001060cbc), (Service{3260, "iser"}));
  EXPECT_EQ(service_of(0x0000000001064e51).name, "nfs");
  EXPECT_EQ(service_of(0x00000000010601bd).name, "smb-direct");
  EXPECT_EQ(service_of(0x00000000010603db).name, "lustre");
  EXPECT_EQ(service_of(0x0000000000010050), (Service{80, "sdp"}));
  EXPECT_EQ(service_of(0x0002c90300001234), Service());
  const Buffer login = Buffer(16) + from_hex("00000104 00000000 0006") + Buffer(66);
  EXPECT_EQ(service_of({.service_id = 0x0002c90300001234, .private_data = login}).name, "srp");
  const Buffer over_rdma_cm = Buffer(36 + 8) + from_hex("0006 0000 00000104") + Buffer(40);
  EXPECT_EQ(service_of({.service_id = rdma_cm_service_id(5555), .private_data = over_rdma_cm}), (Service{5555, "srp"}));
  EXPECT_EQ(service_of({.service_id = 1, .private_data = Buffer(92)}).name, "");
}

TEST(Mad, UnknownClassesKeepTheirHeader) {
  const MadBytes mad = build_mad({.mgmt_class = 0x30, .method = 0x42, .transaction_id = ~0ULL, .attr_id = 0x1234});
  EXPECT_EQ(mad_json(mad)["name"], "0x30.0x42.0x1234");
  EXPECT_EQ(mad_json(mad)["transaction_id_hex"], "0xffffffffffffffff");
  EXPECT_EQ(mad_name({.mgmt_class = 6, .method = 0x81, .attr_id = 0x11}), "DevMgt.GetResp.IOControllerProfile");
}

TEST(Mad, PortStatesHaveNames) {
  MadBytes mad = build_mad({.mgmt_class = mad_class::kSubnet, .method = 0x81, .attr_id = 0x15});
  put(mad, 64 + 32, from_hex("75 62"));
  EXPECT_EQ(mad_json(mad)["port_info"]["port_state_name"], "ActiveDefer");
  EXPECT_EQ(mad_json(mad)["port_info"]["physical_state_name"], "LinkErrorRecovery");
}

// tshark does not decode this class. The bytes follow struct ib_dm_ioc_profile in Linux's SRP target.
TEST(Mad, AnSrpTargetDescribesItsController) {
  MadBytes mad = build_mad({.mgmt_class = mad_class::kDevice, .method = 0x81, .attr_id = 0x11});
  put(mad, 64,
      from_hex("0002c90300001234 0002c900 00001017 00a0 0000 0002c900 00000007 0100 609e 0108 0001 0000 0000 0fff"
               "00 04 00001000 00010000 2b 00 01 000000000000000000") +
          text_bytes("Linux SRP target"));
  const auto profile = mad_json(mad)["io_controller_profile"];
  EXPECT_EQ(profile["device_id"], 0x1017);
  EXPECT_EQ(profile["io_class"], 0x0100);
  EXPECT_EQ(profile["io_subclass"], 0x609e);
  EXPECT_EQ(profile["protocol"], 0x0108);
  EXPECT_EQ(profile["service_entries"], 1);
  EXPECT_EQ(profile["description"], "Linux SRP target");
}

TEST(Mad, ATableEndsWhereItsLengthSays) {
  MadBytes mad = build_mad({.mgmt_class = mad_class::kAdministration, .method = 0x92, .attr_id = 0x35});
  put(mad, 24, from_hex("01 01 07 00 00000001 00000094 0000000000000000 0008"));
  for (std::uint8_t i = 0; i < 3; ++i) mad[56 + 64 * i + 41] = 10 + i;
  const auto records = mad_json(mad)["path_record"];
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[1]["dlid"], 11);
  mad[31] = 2;  // A later segment starts in the middle of a record.
  EXPECT_FALSE(mad_json(mad).contains("path_record"));
}

TEST(Mad, TextFromAPacketStaysText) {
  MadBytes mad = build_mad({.mgmt_class = mad_class::kSubnet, .method = 0x81, .attr_id = 0x10});
  put(mad, 64, text_bytes("a\"\n\x1b[2J\xff"));
  EXPECT_EQ(mad_json(mad)["node_description"]["description"], R"(a"\x0a\x1b[2J\xff)");
  for (const PrintStyle style : {PrintStyle::kTerse, PrintStyle::kVerbose}) {
    EXPECT_EQ(printed(mad, style).find_first_of("\x1b\xff"), std::string::npos);
  }
}

TEST(AddressBook, KeepsSeveralAddressesAndWhereEachCameFrom) {
  AddressBook book;
  teach(book, rdma_cm_request("192.0.2.4"));
  const Buffer hello = Buffer(17) + from_hex("40") + Buffer(10) + from_hex("1234 0000") + Buffer(12) +
                       from_hex("c6336404") + Buffer(12) + from_hex("c633640e");
  teach(book, build_cm({.service_id = 0x10050, .private_data = hello}));
  EXPECT_EQ(book.describe(address("lid:14")), "lid:14 (192.0.2.14)");
  EXPECT_EQ(book.describe(address("fe80::4")), "fe80::4 (192.0.2.4)");
  EXPECT_EQ(book.describe(address("lid:5")), "lid:5");
  const auto known = book.addresses(address("lid:4"));
  ASSERT_EQ(known.size(), 2U);
  EXPECT_EQ(std::tuple(known[0].source, known[0].port, known[0].service),
            std::tuple(LearnedFrom::kRdmaCm, 40000, "nvme-of"));
  EXPECT_EQ(std::tuple(known[1].ip, known[1].source, known[1].port),
            std::tuple(address("198.51.100.4"), LearnedFrom::kSdp, 0x1234));
}

TEST(AddressBook, AnAtsRecordNamesAGidAndAPathGivesItsLid) {
  AddressBook book;
  teach(book, ats_record(mad_method::kGet, "000000000000000000000000 c0000263"));
  EXPECT_TRUE(book.empty());
  teach(book, ats_record(0x81, "000000000000000000000000 c0000209"));
  teach(book, ats_record(0x81, "20010db8000000000000000000000009"));
  MadBytes path = build_mad({.mgmt_class = mad_class::kAdministration, .method = 0x81, .attr_id = 0x35});
  put(path, 56 + 8, from_hex("fe800000000000000000000000000009") + Buffer(16) + from_hex("0009"));
  teach(book, path);
  const auto known = book.addresses(address("lid:9"));
  ASSERT_EQ(known.size(), 2U);
  EXPECT_EQ(known[0].ip, address("192.0.2.9"));
  EXPECT_EQ(known[1].ip, address("2001:db8::9"));
  EXPECT_EQ(known[1].source, LearnedFrom::kAts);
}

TEST(AddressBook, ForgetsALidThatMovesAndCountsWhatDoesNotFit) {
  AddressBook book;
  for (int i = 1; i <= 17; ++i) teach(book, rdma_cm_request("10.0.0." + std::to_string(i)));
  EXPECT_EQ(book.addresses(address("lid:4")).size(), AddressBook::kMaxAddressesPerNode);
  EXPECT_GT(book.left_out(), 0U);
  teach(book, rdma_cm_request("192.0.2.77", "fe80::77"));
  EXPECT_EQ(book.describe(address("lid:4")), "lid:4 (192.0.2.77)");
  EXPECT_EQ(book.addresses(address("lid:4")).size(), 1U);
}

}  // namespace rocesniff::wire
