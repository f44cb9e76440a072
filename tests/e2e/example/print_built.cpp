#include <rocesniff/wire/build.h>

#include <cstdio>

// Prints, in hex, the frames that test_library.py has scapy build too.
int main() {
  using namespace rocesniff::wire;
  const auto print = [](const PacketSpec& spec) {
    for (const std::uint8_t byte : build(spec)) std::printf("%02x", byte);
    std::puts("");
  };
  Route route{.src = Address::parse("192.0.2.1").value(),
              .dst = Address::parse("192.0.2.2").value(),
              .traffic_class = 106,
              .ip_id = 0x1234};
  const Bth bth{.solicited = true,
                .migrated = true,
                .version = 1,
                .pkey = 0x8001,
                .fecn = true,
                .reserved6 = 0x10,
                .dest_qp = 0xabcdef,
                .ack_request = true,
                .reserved7 = 5,
                .psn = 0xfffffe};
  const std::uint8_t payload[] = {1, 2, 3, 4, 5};
  for (int tagged = 0; tagged < 2; ++tagged, route.vlan_tci = 0x6064) {
    TransportHeaders headers{
        .bth = bth, .deth = {0x11, 0x22}, .reth = {0x1000, 0x33, 5}, .aeth = {0x60, 9}, .immediate = 0x44};
    for (const std::uint8_t opcode : {0x04, 0x0b, 0x10, 0x65, 0xe0}) {
      headers.bth.opcode = opcode;
      print({.route = route, .headers = headers, .payload = payload});
    }
    print(cnp_for(route, 0x12a));
  }
}
