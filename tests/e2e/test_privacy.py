"""Unless it is asked for, nothing that an application wrote reaches a file."""

import socket
import struct
import tarfile

import pytest
from harness import CAPTURES, captures, read_json, rocesniff, tshark
from made_captures import START, conversation, frames_in, roce, timed, write_pcap

CLIENT, SERVER = "192.0.2.1", "192.0.2.10"
SECRET = b"SECRET.."


def datagram(payload, src=CLIENT, dst=SERVER, qp=1):
    return roce(src, dst, qp, 0, 0x64, struct.pack(">II", 0x80010000, 1) + payload)


def mad(mgmt_class, method, attribute, fields, private_from=24):
    """Offsets are those of IBTA volume 1, 12.6 and 13.4."""
    content = bytearray(struct.pack(">BBBB12xH6x", 1, mgmt_class, 2, method, attribute).ljust(private_from, b"\0"))
    content = (content + SECRET * 32)[:256]
    for offset, value in fields.items():
        content[24 + offset : 24 + offset + len(value)] = value
    return bytes(content)


def with_secrets():
    addresses = b"".join(bytes(12) + socket.inet_aton(each) for each in (CLIENT, SERVER))
    request = {0: b"\0\0\0\1", 8: struct.pack(">Q", 0x0106_0000 + 4420), 32: b"\0\1\0", 140: b"\0\x40\xc3\x50" + addresses}
    ids = {0: b"\0\0\0\2\0\0\0\1"}
    return [
        datagram(mad(7, 3, 0x10, request, 164)),
        datagram(mad(7, 3, 0x12, ids | {8: b"\0\0\0\x1c", 84: b"\0\0\3\0"}, 36), SERVER, CLIENT),
        datagram(mad(7, 3, 0x10, request, 164)),
        datagram(mad(7, 3, 0x13, ids | {12: b"\0\2\0"}, 60), SERVER, CLIENT),
        *(datagram(mad(7, 3, attribute, {0: b"\0\0\0\1\0\0\0\2"}, 36)) for attribute in (0x11, 0x14, 0x19)),
        datagram(mad(7, 3, 0x17, {}, 40)),
        datagram(mad(0x0A, 3, 1, {})),
        datagram(mad(3, 1, 0x77, {}, 56)),
        datagram(SECRET * 32),
        datagram(SECRET * 32, qp=0),
        datagram(SECRET * 2),
        datagram(mad(7, 3, 0x14, {}, 256) + SECRET * 100),
        datagram(mad(7, 3, 0x14, {}, 36))[:-4] + b"oops",
    ]


def decoded_mads(path):
    return [packet.get("mad") for packet in read_json(path)]


def test_private_data_reaches_no_file_and_what_we_decode_is_still_there(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed([*with_secrets(), *conversation(0, 50, lose=[20])]))
    sniffer = daemon("-r", source, "--stay")
    sniffer.scrape_when("rocesniff_written_packets_total", 118)
    sniffer.command("snapshot")
    sniffer.stop()
    files = list(sniffer.dir.rglob("*.pcap"))
    assert len(files) >= 3 and not any(SECRET[:3] in file.read_bytes() for file in files)

    (file,) = sniffer.files()
    assert decoded_mads(file)[:10] == decoded_mads(source)[:10]
    request, rejection = (each["cm"] for each in decoded_mads(file)[:2])
    assert (request["service"], request["rdma_cm"]["dst"], rejection["nvme_status"]) == ("nvme-of", SERVER, "invalid queue ID")
    assert [packet["icrc"] for packet in read_json(file)[:15]] == ["good"] * 10 + ["unchecked"] * 4 + ["bad"]
    fields = ("infiniband.cm.req.ip_cm.dip4", "infiniband.cm.rej.reason", "frame.len")
    assert tshark(file, *fields)[:2] == tshark(source, *fields)[:2]


def test_a_snaplen_keeps_private_data(daemon, tmp_path):
    sniffer = daemon("-r", write_pcap(tmp_path / "in.pcap", timed(with_secrets())), "-s", "0")
    sniffer.wait()
    assert frames_in(*sniffer.files()) == with_secrets()


@pytest.mark.parametrize("capture", ["opensm", *captures("rxe/*connect*.pcap"), *captures("public/ib_*.pcap")])
def test_real_mads_read_the_same_from_the_daemons_file(daemon, tmp_path, capture):
    if capture == "opensm":
        lines = (CAPTURES / "mads/mads.txt").read_text().splitlines()[1:]
        capture = write_pcap(tmp_path / "in.pcap", timed(datagram(bytes.fromhex(line.split()[-1]).ljust(256, b"\0")) for line in lines))
    sniffer = daemon("-r", capture)
    sniffer.wait()
    assert list(filter(None, decoded_mads(*sniffer.files()))) == list(filter(None, decoded_mads(capture)))
    assert [each["icrc"] for each in read_json(*sniffer.files()) if "mad" in each] == [each["icrc"] for each in read_json(capture) if "mad" in each]


def test_a_bundle_has_payload_only_when_asked(tmp_path):
    frames = [*with_secrets(), roce(CLIENT, SERVER, 7, 1, body=SECRET), roce(CLIENT, SERVER, 7, 2, body=SECRET, port=53)]
    source = write_pcap(tmp_path / "in.pcap", [(START + i, frame) for i, frame in enumerate(frames)])
    for flags in ((), ("--payload",)):
        warning = rocesniff("bundle", source, *flags, "-w", tmp_path / "out.tgz").stderr
        with tarfile.open(tmp_path / "out.tgz") as tar:
            members = {each.name.split("/")[1]: tar.extractfile(each).read() for each in tar}
        assert (SECRET[:6] in b"".join(members.values())) == bool(flags) == ("no payload" not in warning)
        (tmp_path / "unpacked.pcap").write_bytes(members["incident.pcap"])
        assert tshark(tmp_path / "unpacked.pcap", "frame.len") == [[str(len(frame))] for frame in frames]
        assert b"Malformed" in members["README.txt"]
