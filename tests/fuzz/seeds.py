"""Writes starting inputs for the fuzz targets: seeds.py FOLDER. Each function in SEEDS gives those of one target."""

import gzip
import random
import struct
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from made_captures import roce


def mad(mgmt_class, method, attribute, *pieces):
    """Each piece is an offset and the bytes to put there."""
    datagram = bytearray(struct.pack(">BBBB12xH", 1, mgmt_class, 2, method, attribute).ljust(256, b"\0"))
    for offset, content in pieces:
        datagram[offset : offset + len(content)] = content
    return bytes(datagram)


def mads():
    for service, version_at in ((0x01061144, 165), (0x010050, 181)):
        yield mad(7, 3, 0x10, (32, struct.pack(">Q", service)), (76, bytes(range(1, 37))), (version_at, b"\x40" * 50))
    yield from (mad(7, 3, kind) for kind in range(0x11, 0x19))
    for mgmt_class in (0x01, 0x81, 0x04, 0x06):
        yield from (mad(mgmt_class, 0x81, attribute, (7, b"\3")) for attribute in (1, 2, 0x10, 0x11, 0x12, 0x15, 0x1D))
    table = (24, bytes.fromhex("01010700 00000001 000000d4 0000000000000000 0008"))
    yield from (mad(3, 0x92, attribute, table, (64, b"\1" * 40)) for attribute in (0x11, 0x12, 0x35, 0x38))
    yield mad(3, 2, 0x31, (64, b"\xfe\x80"), (104, b"DAPL Address Translation Service"), (180, b"\xc0\0\2\1"))


def frames():
    """The first byte is the link, as frame_fuzz.cpp numbers them."""
    plain = roce("192.0.2.1", "192.0.2.2", 0x12A, 7)
    macs, ip, udp, bth = plain[:12], plain[14:], plain[34:], plain[42:]

    def in_ipv4(protocol, header, inner):
        content = bytes.fromhex(header) + inner
        return macs + struct.pack(">HHH5xB10x", 0x0800, 0x4500, 20 + len(content), protocol) + content

    def grh(next_header, content):
        return struct.pack(">IHBB", 6 << 28, len(content), next_header, 64) + bytes(range(32)) + content

    ethernet = [roce("192.0.2.1", "192.0.2.2", 0x12A, 7, opcode, b"\x20" * 48) for opcode in (*range(0x1E), 0x4A, 0x81, 0xAA)]
    ethernet += [
        roce("192.0.2.1", "192.0.2.2", 1, 7, 0x64, bytes(8) + next(mads())),
        macs + bytes.fromhex("88a8 0001 8100 0002 0800") + ip,
        macs + bytes.fromhex("8100 0002 86dd") + grh(17, udp),
        macs + b"\x86\xdd" + grh(0, bytes.fromhex("2c00 000000000000 1100 0001 00000001") + udp),
        macs + b"\x89\x15" + grh(0x1B, bth),
        macs + bytes.fromhex("8808 0101 00ff") + b"\1" * 16,
        in_ipv4(4, "", ip),
        in_ipv4(17, "1234 12b5 0000 0000 08000000 00000100", plain),
        in_ipv4(47, "1000 88be 00000001 10000001 00000000", plain),
        in_ipv4(47, "0000 22eb 20000001 00000000 00000000", plain),
    ]
    yield from (b"\0" + frame for frame in ethernet)
    for next_header, rest in ((2, bth), (3, grh(0x1B, bth))):
        yield b"\1" + struct.pack(">BBHHH", 0, next_header, 4, 2 + len(rest) // 4, 14) + rest + bytes(2)
    yield from (b"\2" + ip, b"\3" + bytes(14) + b"\x08\0" + ip, b"\4\x08\0" + bytes(18) + ip)


def configs():
    yield b'\xef\xbb\xbf# note\r\ndev = ["a", "b"]\r\ndir = "x" # y\nstay\n'
    yield from ("dir = x".encode("utf-16"), b"1h30m", b"1.5 GiB", b"10Gb/s", b"2026-01-02T03:04:05.6+01:00")


def error_lines():
    yield b"a:1:2 NCCL peer 192.0.2.1<5> status=12 localGid ::ffff:192.0.2.2 remoteGidsfe80::1 hca mlx5_0"
    yield b"[a:1:0:1] RC QP 0x101 [rqpn 0xa66 rlid 703] nvme addr 192.0.2.1:4420"


def capture_files():
    frame = roce("192.0.2.1", "192.0.2.2", 0x12A, 7) + bytes(2)
    erf = struct.pack(">8xBBHHH8x2x", 0x82, 4, 26 + len(frame), 0, len(frame)) + frame

    def block(order, kind, body):
        return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)

    files = [erf * 2]
    for order in "<>":
        for link_type, record in ((1, frame), (197, erf), (0, bytes(4) + frame[14:])):
            header = struct.pack(order + "IHH8xII", 0xA1B2C3D4, 2, 4, 65535, link_type)
            files.append(header + (struct.pack(order + "4I", 1, 2, len(record), len(record)) + record) * 2)
        blocks = (
            (0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1)),
            (1, struct.pack(order + "HxxI HHB3x HHq", 1, 0, 9, 1, 9, 14, 8, 5)),
            (6, struct.pack(order + "5I", 0, 1, 2, len(frame), len(frame)) + frame),
            (3, struct.pack(order + "I", len(frame)) + frame),
            (5, bytes(12)),
        )
        # A frame on a link that we cannot read (USB), before the first interface that we can (raw IP).
        late = (
            blocks[0],
            (1, struct.pack(order + "HxxI", 189, 0)),
            blocks[2],
            (1, struct.pack(order + "HxxI", 101, 0)),
            (6, struct.pack(order + "5I", 1, 1, 2, len(frame), len(frame)) + frame),
        )
        files += [b"".join(block(order, kind, body) for kind, body in section) for section in (blocks, late)]
    # One zstd frame with a single raw block.
    zstd = bytes.fromhex("28b52ffd 0000") + (len(files[1]) << 3 | 1).to_bytes(3, "little") + files[1]
    return [*files, gzip.compress(files[1], 0), zstd]


def requests():
    yield from (b"filter=10.0.0.2+0x12a+%3A%3Affff%3A10.0.0.1+python&limit=1k&reverse", b"[::1]:9791", b"localhost:0")


def storage_exchanges():
    """Each packet is its side, its opcode and what follows its BTH, as storage_fuzz.cpp takes them."""

    def exchange(*packets):
        return b"".join(bytes([side, opcode, len(rest)]) + rest for side, opcode, rest in packets)

    def xdr(*words):
        return struct.pack(f">{len(words)}I", *words)

    reth = struct.pack(">QII", 4096, 7, 512)
    for opcode, data in ((1, [(1, 12, reth), (0, 16, bytes(8))]), (2, [(1, 6, reth), (1, 8, b"")]), (0x7F, [])):
        sqe = struct.pack("<BBHI16xQ3sIB24x", opcode, 0x40, 5, 1, 4096, b"\0\2\0", 7, 0x4F)
        yield exchange((0, 4, sqe), *data, (1, 4, struct.pack("<10xHHH", 1, 5, 0x502)))
    for version, arguments in ((3, (6, 0, 0, 0, 0, 0, 0, 0, 512)), (4, (1, 0, 0, 0, 0, 0, 2, 3, 53, *[0] * 8, 22, 0, 25))):
        call = xdr(9, 1, 8, 0, 0, 1, 1, 7, 512, 0, 4096, 0, 0, 9, 0, 2, 100003, version, *arguments)
        yield exchange((0, 4, call), (1, 10, reth), (1, 4, xdr(9, 1, 8, 0, 0, 0, 0, 9, 1, 0, 0, 0, 0, 5)))


def cgroups():
    yield b"4:memory:/slurm/uid_1000/job_4711/step_0\n1:name=systemd:/system.slice/slurmd.service\n"
    yield b"0::/../../kubepods-burstable-pod2c48913c_b29f_11e7_9350_020968147796.slice/cri-containerd-9b.scope\n"


def notes():
    yield b"""{"gaps": [{"cause": "writer", "first_time": "2026-01-02T03:04:05.1Z", "last_time": "2026-01-02T03:04:06Z", "packets": 9}],
     "local": {"addresses": ["10.0.0.1", "lid:4"], "macs": ["02:00:00:00:00:01"], "networks": ["10.0.0.0/8", "2001:db8::/32"]},
     "coverage": {"rx": 0.1, "tx": null}, "connections": [{}], "packets": 70, "thinned": true}"""


def conversations():
    """Steps as tracker_fuzz.cpp takes them: mostly a few QPs, and PSNs near the expected one."""
    chance = random.Random(1)
    for _ in range(100):
        qps = [chance.randrange(256) for _ in range(chance.randint(1, 9))]
        offsets = (0, 0, 0, 1, 255, 255, 254, 252, chance.randrange(256))
        steps = [(chance.randrange(256), chance.choice(qps), *chance.randbytes(2), chance.choice(offsets), chance.randrange(256))
                 for _ in range(chance.randint(5, 50))]
        yield bytes(byte for step in steps for byte in step)


SEEDS = {"notes": notes, "cgroup": cgroups, "storage": storage_exchanges, "request": requests, "capture_file": capture_files,
         "config": configs, "error_line": error_lines, "frame": frames, "mad": mads, "tracker": conversations}

if __name__ == "__main__":
    for target, seeds in SEEDS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / str(number)).write_bytes(seed)
