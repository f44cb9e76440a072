"""Stages RDMA conversations packet by packet, from the protocol's rules and without the programs under test."""

import random
import re
import socket
import struct
import zlib
from collections import Counter

from made_captures import SECOND, START

US, MS = 1000, 1_000_000
A, B = "192.0.2.1", "192.0.2.2"
# The first, middle, last and only packet of a message.
SEND, WRITE, READ_RESPONSE = (0x00, 0x01, 0x02, 0x04), (0x06, 0x07, 0x08, 0x0A), (0x0D, 0x0E, 0x0F, 0x10)
READ, ACK, UC, UD_SEND, CNP = 0x0C, 0x11, 0x20, 0x64, 0x81
GOOD, RNR_NAK, SEQUENCE_NAK, ACCESS_NAK = 0x1F, 0x20, 0x60, 0x62
REQ, REJ, REP, RTU, DREQ, DREP = 0x10, 0x12, 0x13, 0x14, 0x15, 0x16


def gid(address):
    return socket.inet_pton(socket.AF_INET6, address if ":" in address else "::ffff:" + address)


def vxlan(inner, vni):
    udp = struct.pack(">HHHHII", 40000, 4789, 16 + len(inner), 0, 8 << 24, vni << 8) + inner
    ip = struct.pack(">BBHHHBBH", 0x45, 0, 20 + len(udp), 0, 0x4000, 64, 17, 0) + bytes((198, 51, 100, 1, 198, 51, 100, 2))
    return bytes(12) + b"\x08\x00" + ip + udp


def frame(src, dst, qp, psn, opcode, body, ip_id, port=50000, dscp=26, ce=False, priority=None, v1=False, corrupt=False,
          vlan=None, vni=None, ttl=64, dc_from=None):
    pad = -len(body) % 4
    asks_for_ack = opcode in (*SEND[2:], *WRITE[2:], READ)
    if dc_from is not None:
        # As in a ConnectX's capture: RD's opcode, and 20 bytes that name the sender's QP.
        body = struct.pack(">I8xI4x", (0x10 if opcode == ACK else 0x11) << 24 | dc_from, 0xC0DE) + body + bytes(8 * (opcode == ACK))
        opcode |= 0x40
    transport = struct.pack(">BBHII", opcode, pad << 4, 0xFFFF, (opcode == CNP) << 30 | qp, asks_for_ack << 31 | psn % 2**24)
    transport += body + bytes(pad)
    length, tos = len(transport) + 4, dscp << 2 | (3 if ce else 2)

    def network(masked):
        kind, hops, checksum = (0xFF, 0xFF, 0xFFFF) if masked else (tos, ttl, 0)
        udp = b"" if v1 else struct.pack(">HHHH", port, 4791, 8 + length, checksum)
        if v1 or ":" in src:
            first = 0x6FFFFFFF if masked else 6 << 28 | tos << 20
            return struct.pack(">IHBB", first, len(udp) + length, 0x1B if v1 else 17, hops) + gid(src) + gid(dst) + udp
        ip = struct.pack(">BBHHHBBH", 0x45, kind, 28 + length, ip_id % 2**16, 0x4000, hops, 17, checksum)
        return ip + socket.inet_aton(src) + socket.inet_aton(dst) + udp

    icrc = zlib.crc32(b"\xff" * 8 + network(True) + transport[:4] + b"\xff" + transport[5:]) ^ corrupt
    tag = b"" if priority is None and vlan is None else struct.pack(">HH", 0x8100, (priority or 0) << 13 | (vlan or 100))
    ethertype = b"\x89\x15" if v1 else b"\x86\xdd" if ":" in src else b"\x08\x00"
    link = b"\2\0" + gid(dst)[12:] + b"\2\0" + gid(src)[12:] + tag + ethertype
    whole = link + network(False) + transport + struct.pack("<I", icrc)
    return whole if vni is None else vxlan(whole, vni)


class Scene:
    """What one tap sees. Packets follow each other by about `step`, and a retry timer runs for `timeout`."""

    def __init__(self, step, timeout, jitter, counts_ip_ids):
        self.step, self.timeout, self.jitter, self.counts_ip_ids = step, timeout, jitter, counts_ip_ids
        self.now, self.records, self.sent, self.random = START, [], Counter(), random.Random(1)

    def wait(self, time):
        self.now += int(time * (1 + self.jitter * self.random.uniform(-1, 1)))

    def time_out(self):
        self.now += self.timeout

    def put(self, src, *fields, **options):
        self.wait(self.step)
        self.sent[src] += 1
        self.records.append((self.now, frame(src, *fields, self.sent[src] if self.counts_ip_ids else 1, **options)))

    def pause(self, priority, quanta):
        times = [quanta * (each == priority) for each in range(8)]
        pfc = bytes.fromhex("0180c2000001 020000000009 8808 0101") + struct.pack(">9H", 1 << priority, *times)
        self.records.append((self.now, pfc.ljust(60, b"\0")))

    def save(self, path, snaplen=65535):
        parts = [struct.pack("<IHHIIII", 0xA1B23C4D, 2, 4, 0, 0, snaplen, 1)]
        for time, whole in self.records:
            kept = whole[:snaplen]
            parts += (struct.pack("<IIII", time // SECOND, time % SECOND, len(kept), len(whole)), kept)
        path.write_bytes(b"".join(parts))
        return path


def segments(opcodes, size, mtu):
    """(opcode, payload size) for each packet of a message."""
    count = max(1, -(-size // mtu))
    if count == 1:
        return [(opcodes[3], size)]
    return [(opcodes[0], mtu), *[(opcodes[1], mtu)] * (count - 2), (opcodes[2], size - mtu * (count - 1))]


class Requester:
    """One end of a connection. `out` and `back` are frame options for each way, and the others for both."""

    def __init__(self, scene, number=0, src=A, dst=B, psn=5000, mtu=1024, qps=None, out=(), back=(), **options):
        self.scene, self.src, self.dst, self.psn, self.mtu = scene, src, dst, psn, mtu
        self.qp, self.peer_qp = qps or (0x100 + number, 0x200 + number)
        options = {"port": 50000 + number} | options
        self.out, self.back, self.messages = options | dict(out), options | dict(back), 0

    def other_end(self, psn=900_000):
        return Requester(self.scene, 0, self.dst, self.src, psn, self.mtu, (self.peer_qp, self.qp), self.back, self.out)

    def post(self, size=1024, opcodes=WRITE, transport=0):
        """The packets of the next message, not yet sent."""
        packets = []
        for opcode, length in segments(opcodes, size, self.mtu):
            reth = struct.pack(">QII", 0x10000, 7, size) if opcode in (WRITE[0], WRITE[3]) else b""
            packets.append((self.psn, transport | opcode, reth + bytes(length)))
            self.psn += 1
        return packets

    def post_many(self, count, *message):
        return [packet for _ in range(count) for packet in self.post(*message)]

    def post_read(self, size):
        """The request and its responses, not yet sent."""
        request, responses = (self.psn, READ, struct.pack(">QII", 0x10000, 7, size)), []
        for opcode, length in segments(READ_RESPONSE, size, self.mtu):
            responses.append((self.psn, opcode, (b"" if opcode == READ_RESPONSE[1] else b"\x1f\0\0\1") + bytes(length)))
            self.psn += 1
        return request, responses

    def send(self, *packets, **options):
        for packet in packets:
            self.scene.put(self.src, self.dst, self.peer_qp, *packet, **self.out | options)

    def reply(self, *packets, **options):
        for packet in packets:
            self.scene.put(self.dst, self.src, self.qp, *packet, **self.back | options)

    def ack(self, packet=None, syndrome=GOOD, **options):
        self.messages += syndrome == GOOD
        self.reply((packet[0] if packet else self.psn - 1, ACK, struct.pack(">I", syndrome << 24 | self.messages)), **options)

    def cnp(self):
        self.reply((0, CNP, bytes(16)), port=0, dscp=48)

    def exchange(self, count=1, size=1024, opcodes=WRITE, **options):
        for _ in range(count):
            self.send(*self.post(size, opcodes), **options)
            self.ack()

    def read(self, size):
        request, responses = self.post_read(size)
        self.send(request)
        self.reply(*responses)

    def retry(self, *packets, times=7):
        for _ in range(times):
            self.scene.time_out()
            self.send(*packets)

    def manage(self, message, reason=8, service=4420, timeout=14, retries=7, rnr_retries=7):
        """A CM message of this connection."""
        from_client, data = message in (REQ, RTU, DREQ), bytearray(232)
        ids = (0x1000000 + self.qp, 0x2000000 + self.peer_qp)
        struct.pack_into(">II", data, 0, *(ids if from_client else ids[::-1]))
        if message == REQ:
            struct.pack_into(">IQ", data, 4, 0, 0x01060000 + service)
            struct.pack_into(">I8xIHB", data, 32, self.qp << 8, 900_000 << 8 | retries, 0xFFFF, self.mtu.bit_length() - 8 << 4 | 7)
            data[56:88], data[95], data[141] = gid(self.src) + gid(self.dst), timeout << 3, 0x40
        elif message == REP:
            struct.pack_into(">I4xI", data, 12, self.peer_qp << 8, self.psn % 2**24 << 8)
            data[27] = rnr_retries << 5
        elif message == REJ:
            struct.pack_into(">H", data, 10, reason)
        elif message == DREQ:
            struct.pack_into(">I", data, 8, self.peer_qp << 8)
        mad = struct.pack(">IIBBBBIQHHI", 0x80010000, 1, 1, 7, 2, 3, 0, ids[0], message, 0, 0) + data
        src, dst = (self.src, self.dst) if from_client else (self.dst, self.src)
        self.scene.put(src, dst, 1, self.scene.sent[src], UD_SEND, mad, port=55410)

    def connect(self, **settings):
        for message in (REQ, REP, RTU):
            self.manage(message, **settings)

    def disconnect(self):
        for message in (DREQ, DREP):
            self.manage(message)


def in_step(ends, rounds=5):
    for _ in range(rounds):
        for c in ends:
            c.send(*c.post(2048))
        for c in ends[1:] + ends[:1]:
            c.ack()


def pair(number=0):
    """The QP numbers of that Requester."""
    return (0x100 + number, 0x200 + number)


SCENES = {}


def scene(*variants):
    """Registers a function that plays on a Scene, once with each variant, and returns what must be reported."""

    def register(play):
        for arguments in [(variant,) for variant in variants] or [()]:
            SCENES["-".join([play.__name__, *re.findall(r"[\w.]+", str(arguments))])] = (play, arguments)
        return play

    return register
