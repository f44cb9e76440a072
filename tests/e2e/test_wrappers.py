"""RoCE inside the wrappers of mirrors and overlays, and captures that hold something else."""

import re
import struct

import pytest
from harness import ROOT, needs, read_json, report, rocesniff, run, tshark
from made_captures import conversation, timed, write_pcap

CASES = ROOT / "tests" / "cases"
MACS = bytes.fromhex("0200000000fb 0200000000fa")


def in_ip(protocol, content):
    return MACS + struct.pack(">HBBHIBBHII", 0x0800, 0x45, 0, 20 + len(content), 0x4000, 64, protocol, 0, 250, 251) + content


def in_udp(port, header, content):
    content = bytes.fromhex(header) + content
    return in_ip(17, struct.pack(">4H", 40000, port, 8 + len(content), 0) + content)


def in_tcp(port, content):
    return in_ip(6, struct.pack(">HHIIHHI", 40000, port, 1, 1, 0x5018, 512, 0) + content)


def tagged(tag):
    return lambda frame: frame[:12] + bytes.fromhex(tag) + frame[12:]


WRAPPERS = {
    "arista, 64 bits": tagged("d28b 0001 0110 6553f100 00000000"),
    "arista, 48 bits, after a VLAN": tagged("8100 0005 d28b 0001 0020 f100 00000000"),
    "vn-tag": tagged("8926 80010002"),
    "802.1br": tagged("893f 00000001 0000"),
    "cisco metadata": tagged("8909 0101 0001 0005"),
    "802.1ah": lambda frame: MACS + bytes.fromhex("88e7 00000007") + frame,
    "mpls": lambda frame: MACS + bytes.fromhex("8847 00010040 00011140") + frame[14:],
    # tshark believes in a control word only before the MACs of a real vendor.
    "pseudowire": lambda frame: MACS + bytes.fromhex("8847 00011140 00000000 0c42a1000002 0c42a1000001") + frame[12:],
    "geneve with an option": lambda frame: in_udp(6081, "02006558 00006400 01028001 00000000", frame),
    "vxlan-gpe": lambda frame: in_udp(4790, "0c000001 00006400", frame[14:]),
    "gre in udp": lambda frame: in_udp(4754, "00006558", frame),
    "mpls in udp": lambda frame: in_udp(6635, "00011140", frame[14:]),
    "tzsp": lambda frame: in_udp(37008, "01000001 00 29020040 01", frame),
}


def wrapped(path, wrap):
    return write_pcap(path, [(time, wrap(frame)) for time, frame in timed(conversation(1, 5))])


@needs("tshark")
def test_each_wrapper_gives_the_psns_that_tshark_finds(tmp_path):
    records = [(time, wrap(frame)) for wrap in WRAPPERS.values() for time, frame in timed(conversation(1, 1))]
    path = write_pcap(tmp_path / "all.pcap", records)
    expected = [int(psn) for (psn,) in tshark(path, "infiniband.bth.psn")]
    packets = read_json(path)
    assert [packet["psn"] for packet in packets] == expected
    assert {packet["icrc"] for packet in packets} == {"good"}
    assert [packet["vni"] for packet in packets if "vni" in packet] == [100] * 4
    assert len(read_json(path, "--filter", "udp port 4791")) == len(records)


@pytest.mark.parametrize("case", ["gre-8949", "arista-timestamp"])
def test_a_mirror_shows_the_loss_inside(case):
    result = report(CASES / f"{case}.pcap.zst")
    assert result["totals"]["packets"] == 25
    assert [finding["kind"] for finding in result["findings"]] == ["packet_loss"]


def test_ce_on_the_outer_header_is_a_mark():
    path = CASES / "vxlan-outer-ce.pcap.zst"
    assert sum(packet["ip"]["ecn"] == 3 for packet in read_json(path)) == 200
    assert report(path)["totals"]["ce"] == 200


def test_sflow_is_named():
    path = CASES / "sflow.pcap.zst"
    assert "Samples cannot be diagnosed" in report(path)["summary"]
    assert "sFlow" in rocesniff("read", path).stderr


@pytest.mark.parametrize("name, frame", [
    ("iWARP", in_tcp(7174, b"MPA ID Req Frame\x40\x01\x00\x00")),
    ("iWARP", in_tcp(4420, bytes.fromhex("0012 c140") + bytes(16 + 4))),
    ("NVMe/TCP", in_tcp(4420, bytes(24))),
    ("Ultra Ethernet", in_udp(4793, "", bytes(40))),
    ("IPFIX", in_udp(4739, "000a", bytes(40))),
], ids=["mpa", "fpdu", "nvme", "uet", "ipfix"])  # fmt: skip
def test_other_protocols_are_named(tmp_path, name, frame):
    summary = report(write_pcap(tmp_path / "other.pcap", [(0, frame)]))["summary"]
    assert name in summary and "bypasses the kernel" not in summary


@needs("editcap")
def test_the_advice_for_an_unknown_wrapper_works(tmp_path):
    path = wrapped(tmp_path / "odd.pcap", lambda frame: in_ip(47, bytes.fromhex("0000 1234") + bytes(10) + frame))
    command = re.search(r"(editcap .*) IN OUT", report(path)["summary"])[1]
    run(*command.split(), path, tmp_path / "bare.pcap")
    assert report(tmp_path / "bare.pcap")["totals"]["packets"] == 10
