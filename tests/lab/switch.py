"""The wire between the two guests. It relays Ethernet frames, and drops the RoCEv2 packets that a test chooses."""

import select
import socket
import threading
from collections import Counter
from dataclasses import dataclass

ROCE_PORT = 4791


@dataclass(frozen=True)
class Packet:
    sender: str
    opcode: int
    qp: int
    psn: int


def parse(sender, frame):
    """The RoCEv2 packet in an untagged IPv4 frame, or None."""
    if len(frame) < 54 or frame[12:14] != b"\x08\x00" or frame[23] != socket.IPPROTO_UDP:
        return None
    udp = 14 + (frame[14] & 15) * 4
    if int.from_bytes(frame[udp + 2 : udp + 4], "big") != ROCE_PORT:
        return None
    bth = frame[udp + 8 : udp + 20]
    return Packet(sender, bth[0], int.from_bytes(bth[5:8], "big"), int.from_bytes(bth[9:12], "big"))


class Traffic:
    """What the switch saw during one experiment. `drops` gives, for a sender, which of its RC packets to drop, from 1."""

    def __init__(self, drops):
        self.sent = Counter()
        self.dropped = []
        self._drops = drops
        self._connected = Counter()

    def admits(self, packet):
        self.sent[packet.sender] += 1
        if packet.qp == 1:
            return True
        self._connected[packet.sender] += 1
        if self._connected[packet.sender] not in self._drops.get(packet.sender, ()):
            return True
        self.dropped.append(packet)
        return False


class Switch:
    """Each guest's QEMU is given one of `guest_ends`. The switch stops when either guest does."""

    def __init__(self):
        pairs = {guest: socket.socketpair() for guest in "ab"}
        self.guest_ends = {guest: pair[0] for guest, pair in pairs.items()}
        self._wires = {guest: pair[1] for guest, pair in pairs.items()}
        self._traffic = Traffic({})
        threading.Thread(target=self._relay, daemon=True).start()

    def begin(self, **drops):
        self._traffic = Traffic(drops)
        return self._traffic

    def _relay(self):
        incoming = {guest: bytearray() for guest in self._wires}
        outgoing = {guest: bytearray() for guest in self._wires}
        while True:
            waiting = [wire for guest, wire in self._wires.items() if outgoing[guest]]
            readable, writable, _ = select.select(self._wires.values(), waiting, [])
            for guest, other in ("ab", "ba"):
                wire = self._wires[guest]
                try:
                    if wire in writable:
                        del outgoing[guest][: wire.send(outgoing[guest], socket.MSG_DONTWAIT)]
                    if wire in readable:
                        if not (data := wire.recv(1 << 18)):
                            return
                        incoming[guest] += data
                except ConnectionError:
                    return
                self._forward(guest, incoming[guest], outgoing[other])

    def _forward(self, sender, stream, out):
        # QEMU's stream format: a 32-bit big-endian length, then the frame.
        while len(stream) >= (end := 4 + int.from_bytes(stream[:4], "big")):
            packet = parse(sender, stream[4:end])
            if packet is None or self._traffic.admits(packet):
                out += stream[:end]
            del stream[:end]
