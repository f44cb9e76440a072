"""`rocesniff extract`, on folders laid out as the daemon leaves them."""

import shlex
import stat
import subprocess
import time

import pytest
from harness import CAPTURES, ROCESNIFFD, needs_captures, report, rocesniff, run, tshark
from made_captures import SECOND, START, conversation, read_pcap, timed, write_pcap

RECORDS = timed(*(conversation(n, 100, lose={50} if n == 4 else ()) for n in range(6)), step=SECOND // 100)


def daemon_name(nanoseconds, suffix=".pcap", device="mlx5_0"):
    stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(nanoseconds // SECOND))
    return f"{device}-p1-{stamp}.{nanoseconds % SECOND // 1000:06}Z{suffix}"


def rotate(folder, records, size=200):
    """The last file is still open, and ends in the middle of a record."""
    parts = [records[at : at + size] for at in range(0, len(records), size)]
    paths = [write_pcap(folder / daemon_name(part[0][0]), part) for part in parts]
    paths[-1] = paths[-1].rename(f"{paths[-1]}.part")
    paths[-1].write_bytes(paths[-1].read_bytes() + b"\x01" * 7)
    return paths


def extract(*arguments, **options):
    result = rocesniff("extract", *arguments, "-w", "-", text=False, **options)
    assert b"warning" not in result.stderr
    return read_pcap(result.stdout)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("extract")
    write_pcap(root / "all.pcap", RECORDS)
    rotate(root / "captures", RECORDS)
    return root / "captures"


@pytest.mark.parametrize(
    ("flags", "display_filter"),
    [
        ("--host 192.0.2.11", "ip.addr == 192.0.2.11"),
        ("--qp 0x202", "infiniband.bth.destqp in {0x102, 0x202}"),
        ("--qp 259 --opcode send", "infiniband.bth.destqp == 0x203"),
        ("--from 2026-01-02T03:04:08Z --to 2026-01-02T03:04:09.5Z", "frame.time_relative >= 3 && frame.time_relative <= 4.5"),
        ("--opcode ack --filter 'udp src port 50005'", "infiniband.bth.opcode == 17 && udp.srcport == 50005"),
        ("--finding packet_loss", "infiniband.bth.destqp in {0x104, 0x204}"),
    ],
)
def test_it_equals_the_selection_of_tshark(folder, flags, display_filter):
    numbers = tshark(folder.parent / "all.pcap", "frame.number", display_filter=display_filter)
    assert extract("--dir", folder, *shlex.split(flags)) == [RECORDS[int(number) - 1] for (number,) in numbers] != []


def test_the_default_folder_and_a_private_output(folder, tmp_path):
    result = rocesniff("extract", "-w", tmp_path / "out.pcap", cwd=folder.parent)
    assert read_pcap((tmp_path / "out.pcap").read_bytes()) == RECORDS
    assert stat.S_IMODE((tmp_path / "out.pcap").stat().st_mode) == 0o600
    assert f"{len(RECORDS):,} packets" in result.stderr and result.stdout == ""


def test_last_counts_back_from_now(tmp_path):
    records = timed(conversation(0, 3), step=3600 * SECOND, start=(int(time.time()) - 5 * 3600) * SECOND)
    rotate(tmp_path, records, size=2)
    assert extract(tmp_path, "--last", "150m") == records[3:]


def test_files_outside_the_time_range_are_not_opened(tmp_path):
    paths = rotate(tmp_path, RECORDS)
    for path in paths[:2] + paths[3:]:
        path.write_text("opening this would draw a warning")
    assert extract(tmp_path, "--from", START // SECOND + 4.5, "--to", START // SECOND + 5.5) == RECORDS[450:551]


def test_a_file_that_was_rotated_away_is_reported(tmp_path):
    paths = rotate(tmp_path, RECORDS)
    paths[0].unlink()
    result = rocesniff("extract", *paths, "-w", "-", text=False)
    assert read_pcap(result.stdout) == RECORDS[200:]
    assert f"{paths[0].name}: rotated away" in result.stderr.decode()


def test_a_packet_in_an_incident_too_appears_once(tmp_path):
    records = RECORDS[:300] + [RECORDS[299]] + RECORDS[300:]  # A mirror delivered this one twice.
    rotate(tmp_path, records[250:])
    write_pcap(tmp_path / "incidents" / daemon_name(START, "-snapshot.pcap"), records[:400])
    write_pcap(tmp_path / "incidents" / daemon_name(START, "-packet_loss.pcap"), records[4:900:6])
    assert extract(tmp_path) == records


def test_an_incident_of_the_daemon_is_found_by_id_kind_and_name(folder, tmp_path):
    run(ROCESNIFFD, "-r", folder.parent / "all.pcap", "-o", tmp_path / "d", "-s", 0, "--listen", "off", "--control", tmp_path / "c")
    assert extract(tmp_path / "d") == RECORDS
    [incident] = (tmp_path / "d" / "incidents").glob("*.pcap")
    expected = extract(folder, "--qp", "0x104")
    for name in (report(folder)["findings"][0]["id"], "packet_loss", incident):
        assert extract(tmp_path / "d", "--finding", name) == expected
    assert "no incident" in rocesniff("extract", tmp_path / "d", "--finding", 99, "-w", "-", status=1).stderr


@pytest.mark.sanitize
def test_both_directions_of_a_long_capture_and_of_a_pipe(tmp_path):
    records = timed(conversation(0, 20_000), conversation(1, 20_000))
    path = write_pcap(tmp_path / "long.pcap", records)
    assert extract(path, "--qp", "0x101") == records[1::2]
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        assert extract("-", "--qp", "0x200", stdin=cat.stdout) == records[0::2]


def test_ports_can_be_told_apart(tmp_path):
    write_pcap(tmp_path / daemon_name(START), RECORDS[:10])
    write_pcap(tmp_path / daemon_name(START, device="mlx5_1"), [(t, frame[14:]) for t, frame in RECORDS[10:20]], 101)
    assert "--dev" in rocesniff("extract", tmp_path, "-w", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()
    assert extract(tmp_path, "--dev", "mlx5_0:1") == RECORDS[:10]


def test_no_match_gives_an_empty_capture_and_an_input_is_never_replaced(folder):
    assert extract(folder, "--host", "198.51.100.1") == []
    path = folder.parent / "all.pcap"
    assert "to be read" in rocesniff("extract", path, "-w", path, status=2).stderr


def test_a_handshake_comes_with_its_connection(tmp_path):
    path = CAPTURES / "rxe" / "cm-three-connections.pcap"
    connection = report(path)["connections"][1]
    rocesniff("extract", path, "--host", connection["a"]["address"], "--qp", connection["a"]["qp"], "--handshake", "-w", tmp_path / "out")
    ends = [(c["a"], c["b"], c["paired_by"], c["packets"]) for c in report(tmp_path / "out")["connections"]]
    assert (connection["a"], connection["b"], "cm", connection["packets"]) in ends and len(ends) < 3
    messages = tshark(tmp_path / "out", "infiniband.mad.attributeid", display_filter="infiniband.mad")
    assert {int(attribute, 16) for (attribute,) in messages} >= {0x10, 0x13, 0x14, 0x15}


@needs_captures
def test_infiniband_comes_out_as_erf_that_tshark_opens(tmp_path):
    path = CAPTURES / "public" / "ib_ibdump_cm_rping.pcap"
    rocesniff("extract", path, "--opcode", "ack", "-w", tmp_path / "out")
    fields = ("frame.len", "infiniband.lrh.slid", "infiniband.bth.psn")
    assert tshark(tmp_path / "out", *fields) == tshark(path, *fields, display_filter="infiniband.bth.opcode == 17") != []
