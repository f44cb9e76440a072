"""`rocesniff read`: its lines, its selection, and how it ends."""

import json
import subprocess

import pytest
from harness import CAPTURES, PATIENCE, ROCESNIFF, needs_captures, read_json, rocesniff
from made_captures import ACK, START, conversation, roce, timed, write_pcap


def frames_of(*arguments):
    return [packet["frame"] for packet in read_json(*arguments)]


@pytest.fixture
def two_connections(tmp_path):
    """Frames 1, 5 and 9 are connection 1's SENDs and 3, 7 and 11 its ACKs; the even ones are connection 2's."""
    return write_pcap(tmp_path / "in.pcap", timed(conversation(1, 3), conversation(2, 3)))


def test_a_line_says_what_matters(tmp_path):
    damaged = bytearray(roce("192.0.2.1", "192.0.2.2", 0x12A, 7, tos=3))
    damaged[-5] ^= 1
    nak = roce("192.0.2.2", "192.0.2.1", 0x11, 7, ACK, bytes.fromhex("62000003"))
    path = write_pcap(tmp_path / "in.pcap", [(START, bytes(60)), (START + 1500, damaged), (START + 2000, nak)])
    assert rocesniff("read", path).stdout.splitlines() == [
        "2 03:04:05.000001 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY qp 0x00012a psn 7 len 4 [ack-req] [CE] [BAD ICRC]",
        "3 03:04:05.000002 192.0.2.2 > 192.0.2.1 RC_ACKNOWLEDGE qp 0x000011 psn 7 NAK (remote access error) msn 3",
    ]
    assert "aeth: syndrome=0x62 msn=3 kind=nak nak=2 (remote access error)" in rocesniff("read", "-v", path).stdout
    assert json.loads(rocesniff("read", "--json", "--bad-icrc", path).stdout)["time"] == "2026-01-02T03:04:05.000001500Z"


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--host 192.0.2.12", [2, 4, 6, 8, 10, 12]),
        ("--host 192.0.2.8/30 --opcode ack", [3, 7, 11]),
        ("--qp 0x201", [1, 3, 5, 7, 9, 11]),
        ("--qp 257", [1, 3, 5, 7, 9, 11]),
        ("--qp 0x201,0x202 --opcode RC_SEND_ONLY -c 3", [1, 2, 5]),
        ("--from 03:04:05.00002 --to 2026-01-02T03:04:05.00004Z", [3, 4, 5]),
        ("--bad-icrc", []),
    ],
)
def test_selection(two_connections, flags, expected):
    assert frames_of(two_connections, *flags.split()) == expected


def test_a_tcpdump_filter_selects(two_connections):
    assert frames_of(two_connections, "--filter", "src host 192.0.2.11") == [3, 7, 11]


@pytest.mark.parametrize("flags", ["--host node7", "--qp 0x1000000", "--opcode wri", "--from soon", "--from 04:00 --to 03:00"])
def test_a_senseless_selection_is_wrong_usage(two_connections, flags):
    result = rocesniff("read", two_connections, *flags.split(), status=2)
    assert result.stdout == "" and flags.split()[1] in result.stderr


def test_pause_frames_are_counted_by_priority(tmp_path):
    pause = bytes.fromhex("0180c2000001 020000000001 8808 0101 0008 0000 0000 0000 ffff").ljust(60, b"\0")
    packet = roce("192.0.2.1", "192.0.2.2", 1, 1)
    result = rocesniff("read", write_pcap(tmp_path / "in.pcap", [(START, frame) for frame in (pause, packet, pause, packet[:50])]))
    assert len(result.stdout.splitlines()) == 1
    assert "2 PFC pause frames for priority 3" in result.stderr and "1 frame with RDMA framing" in result.stderr


@pytest.mark.parametrize("sigpipe_ignored", [False, True])
def test_a_closed_pipe_ends_it_quietly(tmp_path, sigpipe_ignored):
    path = write_pcap(tmp_path / "in.pcap", timed(conversation(1, 2000)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([ROCESNIFF, "read", "-v", path], restore_signals=not sigpipe_ignored, **pipes) as process:
        assert process.stdout.readline().startswith(b"1 ")
        process.stdout.close()
        process.wait(PATIENCE)
        assert process.stderr.read() == b""


def test_a_full_disk_is_an_error(two_connections):
    with open("/dev/full", "wb") as full:
        result = subprocess.run([ROCESNIFF, "read", two_connections], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "No space left" in result.stderr


@needs_captures
def test_infiniband_shows_the_addresses_that_people_know():
    path = CAPTURES / "public" / "ib_ibdump_cm_rping.pcap"
    assert "lid:12 (172.16.242.56) > lid:18 (172.16.242.47)" in rocesniff("read", path).stdout
    assert frames_of(path, "--host", "172.16.242.47") == list(range(3, 128))
    book = read_json("--addresses", path)
    assert {"node": "lid:12", "ip": "172.16.242.56", "learned_from": "rdma_cm", "dst_port": 7174}.items() <= book[0].items()
