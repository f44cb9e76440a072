#include <rocesniff/wire/build.h>
#include <rocesniff/wire/decode.h>

#include <iostream>

int main() {
  using namespace rocesniff::wire;
  const auto cnp = build(cnp_for({.src = *Address::parse("192.0.2.2"), .dst = *Address::parse("192.0.2.1")}, 0x12a));
  const Packet packet = decode(Frame::whole(cnp));
  std::cout << opcode_name(packet.opcode) << ' ' << format_qp(packet.dest_qp) << ' ' << icrc_name(packet.icrc) << '\n';
}
