#pragma once

#include "rocesniff/wire/envelope.h"
#include "rocesniff/wire/print/field_writer.h"

// The parts of PacketPrinter. Each takes a frame that holds a packet.
namespace rocesniff::wire {

// Every field, from the link header to the checksums.
void describe_headers(const Frame& frame, const Envelope& envelope, const Packet& packet, FieldWriter& out);
void describe_mad(Bytes mad, FieldWriter& out);

// What matters at a glance, from the opcode on.
void summarise_packet(const Frame& frame, const Packet& packet, TextBuffer& out);
void summarise_mad(Bytes mad, TextBuffer& out);

}  // namespace rocesniff::wire
