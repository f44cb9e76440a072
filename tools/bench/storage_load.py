"""A capture of NVMe-oF reads, and the same packets with SENDs that are not storage."""

import struct
from pathlib import Path

QUEUES, DEPTH = 16, 32
CLIENT, TARGET = bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2])
SEND_ONLY, WRITE_ONLY, ACK = 0x04, 0x0A, 0x11


def frame(to_target: bool, queue: int, opcode: int, psn: int, captured: bytes, uncaptured: int = 0) -> tuple[bytes, int]:
    """Its bytes before the ICRC, and its length on the wire."""
    udp_length = 8 + 12 + len(captured) + uncaptured + 4
    ip = struct.pack(">BBHHHBBH", 0x45, 0x6A, 20 + udp_length, psn & 0xFFFF, 0x4000, 64, 17, 0)
    addresses = CLIENT + TARGET if to_target else TARGET + CLIENT
    udp = struct.pack(">HHHH", 50000 + queue, 4791, udp_length, 0)
    bth = struct.pack(">BxHII", opcode, 0xFFFF, (0x200 if to_target else 0x100) + queue, (opcode == SEND_ONLY) << 31 | psn)
    return bytes(12) + b"\x08\0" + ip + addresses + udp + bth + captured, 34 + udp_length


def write_reads(path: Path, rounds: int, storage: bool) -> int:
    """Five packets for each read of 4 KiB, with every queue filled and then drained in each round. Returns the reads."""
    time = 0
    with path.open("wb") as out:
        out.write(struct.pack("<IHHIIII", 0xA1B23C4D, 2, 4, 0, 0, 192, 1))
        for first in range(0, rounds * DEPTH, DEPTH):
            asked, answered = [], []
            for number in range(first, first + DEPTH):
                tag, key, aeth = number & 0xFFFF, 0x1000 + number, struct.pack(">I", 0x1F << 24 | number + 1)
                sqe = struct.pack("<BBHI16xQ3sIBQ16x", 2, 0x40 * storage, tag, 1, 1 << 40, b"\0\x10\0", key, 0x40, number)
                for queue in range(QUEUES):
                    asked += [frame(True, queue, SEND_ONLY, number, sqe), frame(False, queue, ACK, number, aeth)]
                    answered += [
                        frame(False, queue, WRITE_ONLY, 2 * number, struct.pack(">QII", 1 << 40, key, 4096), 4096),
                        frame(False, queue, SEND_ONLY, 2 * number + 1, struct.pack("<10xHHxx", queue + 1, tag)),
                        frame(True, queue, ACK, 2 * number + 1, aeth),
                    ]
            for content, length in asked + answered:
                time += 200
                out.write(struct.pack("<IIII", *divmod(time, 10**9), len(content), length) + content)
    return rounds * DEPTH * QUEUES
