#include "rocesniff/wire/print/printer.h"

#include "rocesniff/wire/print/describe.h"

namespace rocesniff::wire {
namespace {

void describe_extent(const Frame& frame, const Envelope& envelope, const Packet& packet, FieldWriter& out) {
  out.number("length", frame.wire_length);
  out.number("captured", frame.captured);
  out.number("payload_length", packet.payload_length);
  if (packet.has(Packet::kCut)) out.flag("cut", true);
  if (packet.has(Packet::kTooShort)) out.flag("too_short", true);
  if (envelope.fragment) out.flag("fragment", true);
  if (envelope.tunnel != Tunnel::kNone) out.word("tunnel", tunnel_name(envelope.tunnel));
  if (envelope.vni) out.number("vni", *envelope.vni);
  if (envelope.outer_ce) out.flag("outer_ce", true);
}

}  // namespace

void PacketPrinter::print(const FrameOrigin& origin, const Frame& frame, const Packet& packet,
                          const DecodeOptions& options, const UpperLayer* upper) {
  if (style_ != PrintStyle::kJson) print_line(origin, frame, packet);
  if (style_ != PrintStyle::kJson && upper != nullptr) upper->summarise(out_);
  if (style_ != PrintStyle::kTerse) {
    const Envelope envelope = open_envelope(frame, options.link, options.udp_port);
    FieldWriter fields(out_, style_ == PrintStyle::kJson);
    if (style_ == PrintStyle::kJson) {
      out_ << '{';
      print_json_head(origin, frame, packet, fields);
      describe_extent(frame, envelope, packet, fields);
    } else {
      fields.group("frame", [&] {
        fields.word("time", time_text(frame.time));
        if (!origin.file.empty()) fields.text("file", origin.file);
        fields.word("encap", encap_name(packet.encap));
        fields.hex("opcode", packet.opcode, 8);
        fields.word("icrc", icrc_name(packet.icrc));
        describe_extent(frame, envelope, packet, fields);
      });
    }
    describe_headers(frame, envelope, packet, fields);
    if (upper != nullptr) upper->describe(fields);
    if (style_ == PrintStyle::kJson) out_ << '}';
  }
  out_ << '\n';
}

void PacketPrinter::print_line(const FrameOrigin& origin, const Frame& frame, const Packet& packet) {
  // The time of day to the microsecond, out of "2026-01-02T03:04:05.123456789Z".
  out_ << origin.number << ' ' << time_text(frame.time).substr(11, 15) << ' ';
  print_end(packet.src);
  out_ << " > ";
  print_end(packet.dst);
  summarise_packet(frame, packet, out_ << ' ');
}

void PacketPrinter::print_end(const Address& address) {
  out_ << address;
  if (const Address* ip = names_.empty() ? nullptr : names_.first_ip(address)) out_ << " (" << *ip << ')';
}

void PacketPrinter::print_json_head(const FrameOrigin& origin, const Frame& frame, const Packet& packet,
                                    FieldWriter& fields) {
  fields.number("frame", origin.number);
  if (!origin.file.empty()) fields.text("file", origin.file);
  fields.word("time", time_text(frame.time));
  fields.word("encap", encap_name(packet.encap));
  fields.word("src", packet.src);
  fields.word("dst", packet.dst);
  if (const Address* ip = names_.first_ip(packet.src)) fields.word("src_ip", *ip);
  if (const Address* ip = names_.first_ip(packet.dst)) fields.word("dst_ip", *ip);
  fields.coded("opcode", packet.opcode, opcode_name(packet.opcode));
  fields.number("dest_qp", packet.dest_qp);
  fields.number("psn", packet.psn);
  fields.word("icrc", icrc_name(packet.icrc));
}

void PacketPrinter::print_addresses() {
  for (const Address& node : names_.nodes()) {
    for (const KnownAddress& known : names_.addresses(node)) {
      if (style_ != PrintStyle::kJson) {
        out_ << node << " is " << known.ip << ", from " << learned_from_name(known.source) << " at "
             << time_text(known.time);
        if (known.port != 0) out_ << (known.listening ? ", called on port " : ", calling from port ") << known.port;
        if (!known.service.empty()) out_ << " (" << known.service << ')';
        out_ << '\n';
        continue;
      }
      FieldWriter fields(out_ << '{', true);
      fields.word("node", node);
      fields.word("ip", known.ip);
      fields.word("learned_from", learned_from_name(known.source));
      fields.word("time", time_text(known.time));
      if (known.port != 0) fields.number(known.listening ? "dst_port" : "src_port", known.port);
      if (!known.service.empty()) fields.word("service", known.service);
      out_ << "}\n";
    }
  }
}

std::string_view PacketPrinter::time_text(Nanos time) {
  time = std::max<Nanos>(time, 0);
  if (time / kSecond != second_) {
    second_ = time / kSecond;
    date_and_second_ = format_time(time);
    date_and_second_.resize(date_and_second_.find('.') + 1);
  }
  time_.clear();
  (time_ << date_and_second_).decimal_digits(static_cast<std::uint32_t>(time % kSecond), 9) << 'Z';
  return time_.view();
}

}  // namespace rocesniff::wire
