"""Small RoCEv2 captures with known contents, put together without the programs under test."""

import socket
import struct
import zlib

SECOND = 10**9
START = 1_767_323_045 * SECOND  # 2026-01-02T03:04:05Z
SEND_ONLY, ACK = 0x04, 0x11
SEQUENCE_NAK = 0x60


def roce(src, dst, qp, psn, opcode=SEND_ONLY, body=b"data", source_port=50000, port=4791, tos=2):
    """An Ethernet frame with a good ICRC."""
    bth = struct.pack(">BBHII", opcode, 0, 0xFFFF, qp, (opcode == SEND_ONLY) << 31 | psn & 0xFFFFFF)
    length = 8 + len(bth) + len(body) + 4
    addresses = socket.inet_aton(src) + socket.inet_aton(dst)

    def headers(tos, ttl, checksum):
        ip = struct.pack(">BBHHHBBH", 0x45, tos, 20 + length, psn & 0xFFFF, 0x4000, ttl, 17, checksum) + addresses
        return ip + struct.pack(">HHHH", source_port, port, length, checksum)

    icrc = zlib.crc32(b"\xff" * 8 + headers(0xFF, 0xFF, 0xFFFF) + bth[:4] + b"\xff" + bth[5:] + body)
    return bytes.fromhex("020000000002 020000000001 0800") + headers(tos, 64, 0) + bth + body + struct.pack("<I", icrc)


def conversation(number, count, lose=(), first_psn=None, client="192.0.2.1", **options):
    """Connection `number`: SENDs from QP 0x100 + number to QP 0x200 + number, each with its ACK.

    After the tap the network loses the SENDs at the places in `lose`, which costs a NAK and two resends each.
    """
    server = f"192.0.2.{10 + number % 3}"
    options = {"source_port": 50000 + number} | options
    first_psn = 100_000 * number if first_psn is None else first_psn

    def send(i):
        return roce(client, server, 0x200 + number, first_psn + i, **options)

    def answer(i, syndrome=0x1F):
        aeth = struct.pack(">I", syndrome << 24 | i + 1)
        return roce(server, client, 0x100 + number, first_psn + i, ACK, **options | {"body": aeth})

    for i in range(count):
        if i in lose:
            yield from (send(i), send(i + 1), answer(i, SEQUENCE_NAK))
        yield from (send(i), answer(i))


def timed(*conversations, step=10_000, start=START):
    """The conversations taking turns, as (nanoseconds, frame)."""
    turns = sorted((turn, n, frame) for n, frames in enumerate(conversations) for turn, frame in enumerate(frames))
    return [(start + i * step, frame) for i, (_, _, frame) in enumerate(turns)]


def write_pcap(path, records, link_type=1, order="<", tick=1):
    magic = 0xA1B23C4D if tick == 1 else 0xA1B2C3D4
    parts = [struct.pack(order + "IHHIIII", magic, 2, 4, 0, 0, 262144, link_type)]
    for time, frame in records:
        parts += (struct.pack(order + "IIII", time // SECOND, time % SECOND // tick, len(frame), len(frame)), frame)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(parts))
    return path


def read_pcap(content):
    """The records of a little-endian nanosecond pcap."""
    assert content[:4] == struct.pack("<I", 0xA1B23C4D)
    records, at = [], 24
    while at < len(content):
        seconds, nanoseconds, size, _ = struct.unpack_from("<IIII", content, at)
        records.append((seconds * SECOND + nanoseconds, content[at + 16 : at + 16 + size]))
        at += 16 + size
    return records


def records_in(*paths):
    return [record for path in paths for record in read_pcap(path.read_bytes())]


def frames_in(*paths):
    return [frame for _, frame in records_in(*paths)]
