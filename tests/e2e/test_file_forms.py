"""Every form of a capture file gives the same packets as the clean one, and bad files say what is wrong."""

import gzip
import json
import os
import resource
import select
import struct
import subprocess

import pytest
from harness import CAPTURES, PATIENCE, ROCESNIFF, needs_captures, report, rocesniff, run
from made_captures import START, conversation, read_pcap, roce, timed, write_pcap

RECORDS = timed(conversation(0, 150, body=b"x" * 1024), conversation(1, 150, lose={7}))


def packets(*arguments, **options):
    result = rocesniff("read", "--json", *arguments, **options)
    assert result.stderr == ""
    return essentials(result.stdout)


def unnumbered(found):
    """Each file numbers its own frames."""
    return [packet[1:] for packet in found]


def essentials(output):
    keys = ("frame", "time", "src", "dst", "opcode", "dest_qp", "psn", "icrc")
    return [[packet[key] for key in keys] for packet in map(json.loads, output.splitlines())]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_pcap(tmp_path_factory.mktemp("forms") / "clean.pcap", RECORDS)


@pytest.fixture(scope="module")
def expected(clean):
    found = packets(clean)
    assert [(p[0], p[-1]) for p in found] == [(n + 1, "good") for n in range(len(RECORDS))]
    assert found[1][1] == "2026-01-02T03:04:05.000010000Z"
    return found


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("tick", (1, 1000))
def test_byte_order_and_precision(tmp_path, expected, order, tick):
    assert packets(write_pcap(tmp_path / "a", RECORDS, order=order, tick=tick)) == expected


@pytest.mark.parametrize("form", ("pcap", "modpcap", "pcapng"))
def test_what_editcap_writes(tmp_path, clean, expected, form):
    run("editcap", "-F", form, clean, tmp_path / "a")
    assert packets(tmp_path / "a") == expected


def test_pcapng_with_four_link_types_and_two_sections(tmp_path, expected):
    cooked = struct.pack(">HHH8sH", 0, 1, 6, b"", 0x0800)
    cooked2 = struct.pack(">HHIHBB8s", 0x0800, 0, 2, 1, 0, 6, b"")
    parts = [write_pcap(tmp_path / "ethernet", RECORDS[0:400:4], tick=1000)]
    for n, (link_type, header) in enumerate(((101, b""), (113, cooked), (276, cooked2)), 1):
        parts.append(write_pcap(tmp_path / str(n), [(t, header + f[14:]) for t, f in RECORDS[n:400:4]], link_type))
    run("mergecap", "-F", "pcapng", "-w", tmp_path / "first", *parts)
    run("editcap", "-F", "pcapng", write_pcap(tmp_path / "rest", RECORDS[400:]), tmp_path / "second")
    (tmp_path / "both").write_bytes((tmp_path / "first").read_bytes() + (tmp_path / "second").read_bytes())
    assert packets(tmp_path / "both") == expected
    assert unnumbered(packets(*parts, tmp_path / "rest")) == unnumbered(expected)


@needs_captures
def test_infiniband_in_pcapng_and_as_bare_erf(tmp_path):
    original = CAPTURES / "public" / "ib_ibdump_cm_rping.pcap"
    run("editcap", "-F", "pcapng", original, tmp_path / "a")
    run("editcap", "-F", "nsecpcap", original, tmp_path / "b")
    (tmp_path / "c").write_bytes(b"".join(record for _, record in read_pcap((tmp_path / "b").read_bytes())))
    assert packets(tmp_path / "a") == packets(tmp_path / "c")
    # Those have the time of the ERF header, which ibdump fills in only roughly.
    assert [p[:1] + p[2:] for p in packets(tmp_path / "a")] == [p[:1] + p[2:] for p in packets(original)] != []


@pytest.mark.parametrize("packer", ("cat", "gzip", "zstd"))
def test_compressed_and_piped(tmp_path, clean, expected, packer):
    (tmp_path / "a").write_bytes(run(packer, input=clean.read_bytes(), text=False).stdout)
    assert packets(tmp_path / "a") == expected
    with subprocess.Popen(["cat", tmp_path / "a"], stdout=subprocess.PIPE) as cat:
        assert packets("-", stdin=cat.stdout) == expected


def test_a_quiet_pipe_shows_each_packet_at_once(tmp_path):
    with subprocess.Popen([ROCESNIFF, "read", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as reader:
        reader.stdin.write(write_pcap(tmp_path / "one", RECORDS[:1]).read_bytes())
        assert select.select([reader.stdout], [], [], PATIENCE)[0]
        assert b"192.0.2.10" in os.read(reader.stdout.fileno(), 4096)


@pytest.mark.sanitize
def test_hundreds_of_files_merge_with_few_descriptors(tmp_path, expected):
    for n in range(100):
        write_pcap(tmp_path / f"overlapping-{n}.pcap", RECORDS[n:300:100])
    for n, record in enumerate(RECORDS[300:]):
        write_pcap(tmp_path / f"rotated-{n}.pcap", [record])
    (tmp_path / "notes.txt").write_text("taken on Friday\n")
    found = packets(tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)))
    assert unnumbered(found) == unnumbered(expected)


@pytest.mark.parametrize("pack", (bytes, gzip.compress))
def test_a_cut_file_gives_its_whole_packets(tmp_path, clean, expected, pack):
    (tmp_path / "a").write_bytes(pack(clean.read_bytes()[:-5]))
    result = rocesniff("read", "--json", tmp_path / "a")
    assert essentials(result.stdout) == expected[:-1]
    assert "middle of a record" in result.stderr


def test_damage_fails_but_loses_nothing_before_it(tmp_path, clean, expected):
    (tmp_path / "a").write_bytes(clean.read_bytes() + b"\xff" * 100)
    result = rocesniff("read", "--json", tmp_path / "a", status=1)
    assert essentials(result.stdout) == expected
    assert f"beyond frame {len(expected)}" in result.stderr


def test_what_is_no_capture_gets_one_line(tmp_path):
    (tmp_path / "a").write_text("")
    (tmp_path / "b").write_text("03:04:05.000001 IP 192.0.2.1.50000 > 192.0.2.2.4791: UDP, length 20\n")
    (tmp_path / "c").mkdir()
    write_pcap(tmp_path / "d", RECORDS, link_type=105)
    run("editcap", "-F", "pcapng", tmp_path / "d", tmp_path / "e")
    causes = {"a": "empty", "b": "text", "c": "no capture", "d": "link type 105", "e": "link type 105", "f": "No such"}
    for name, cause in causes.items():
        for subcommand in ("read", "report"):
            result = rocesniff(subcommand, tmp_path / name, status=1)
            assert result.stdout == ""
            assert [cause in line and f"/{name}" in line for line in result.stderr.splitlines()] == [True]


def test_a_capture_without_rdma_says_what_it_holds(tmp_path):
    udp = roce("192.0.2.1", "192.0.2.2", 1, 1, port=18515)
    tcp, arp = udp[:23] + b"\x06" + udp[24:], udp[:12] + b"\x08\x06" + bytes(28)
    summary = report(write_pcap(tmp_path / "a", [(START, tcp), (START, tcp), (START, arp)]))["summary"]
    assert "2 TCP, 1 ARP" in summary and "perftest" in summary and "bypasses the kernel" in summary


def test_roce_on_another_port_is_pointed_out(tmp_path):
    path = write_pcap(tmp_path / "a", timed(conversation(0, 5, port=1021)))
    assert "--udp-port 1021" in rocesniff("report", path).stdout
    assert report(path, "--udp-port", 1021)["totals"]["icrc_good"] == 10
