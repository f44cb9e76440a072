"""simnic under programs that are not ours."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, SIMNIC, card_of, needs, rocesniff, run, wait_for

# A library built with a sanitizer would report on the foreign program, too.
pytestmark = pytest.mark.skipif(BUILD.name.endswith("san"), reason="foreign programs are not built with the sanitizer")
# Starts the cards, then waits for its input to end.
IDLER = "import ctypes, sys; ctypes.CDLL(None).ibv_get_device_list(None); sys.stdin.read()"


def records(path):
    """The frames of a little-endian pcap."""
    data, at, frames = Path(path).read_bytes(), 24, []
    while at < len(data):
        kept = int.from_bytes(data[at + 8 : at + 12], "little")
        frames.append(data[at + 16 : at + 16 + kept])
        at += 16 + kept
    return frames


@pytest.fixture(scope="module")
def tcpdump():
    script = ROOT / "tools" / "rdma-tcpdump"
    prepared = run(script, "--prepare", status=None, timeout=600)
    if prepared.returncode != 0 or not shutil.which("tcpdump"):
        pytest.skip(f"no tcpdump with RDMA: {prepared.stderr}")
    return [script, "-i", "mlx5_0", "-n", *(["-Z", "root"] if os.geteuid() == 0 else [])]


@pytest.fixture
def idler(tmp_path):
    started = []

    def start(*options):
        command = [SIMNIC, "--dir", tmp_path / "card", *options, "--", sys.executable, "-c", IDLER]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE))
        card_of(started[-1])
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@needs("ibv_devinfo")
@pytest.mark.parametrize(
    ("profile", "shown"),
    [
        ("cx5", ["mlx5_0", "4119", "156250kHZ", "::ffff:10.0.0.1, RoCE v2", "PORT_ACTIVE", "Ethernet"]),
        ("cx7", ["4129", "1000000kHZ"]),
        ("cx3pro-ib", ["mlx4_0", "4103", "16351", "InfiniBand"]),
        ("rxe", ["rxe0"]),
    ],
)
def test_ibv_devinfo_describes_the_card(profile, shown):
    output = run(SIMNIC, "--profile", profile, "--", "ibv_devinfo", "-v").stdout
    assert [text for text in shown if text not in output] == []


@needs("rdma")
def test_iproute2_lists_the_owners_of_qps():
    owners = [word for qp in range(100) for word in ("--owner", f"{qp + 2}:7:nvme_rdma")]
    listing = run(SIMNIC, *owners, "--owner", "0x200:9:self", "--", "rdma", "-j", "resource", "show", "qp", "link", "mlx5_0/1")
    qps = json.loads(listing.stdout)
    assert len(qps) == 101 and "nvme_rdma" in qps[0]["comm"]
    assert (qps[-1]["lqpn"], qps[-1]["rqpn"], qps[-1]["comm"]) == (0x200, 9, "rdma")


def test_tcpdump_gets_a_replayed_file_byte_for_byte(tcpdump, tmp_path):
    rocesniff("gen", "scenario", "healthy", "-w", tmp_path / "in.pcap")
    run(SIMNIC, "--replay", tmp_path / "in.pcap", "--then", "INT", "--", *tcpdump, "-w", tmp_path / "out.pcap")
    assert records(tmp_path / "out.pcap") == records(tmp_path / "in.pcap") != []


def test_tcpdump_ends_even_if_the_signal_comes_before_it_sleeps(tcpdump):
    # On one CPU the card's thread runs, and signals, from within tcpdump's last poll.
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0)), SIMNIC, "--load", "--count", "50k", "--then", "INT", "--"]
    for _ in range(5):
        assert "50000 packets captured" in run(*pinned, *tcpdump, "-s", 70, "-w", "/dev/null").stderr


def test_what_tcpdump_misses_is_counted(tcpdump, tmp_path):
    load = ["--load", "--rate", "1000M", "--count", "1M", "--start", "200ms", "--then", "INT", "--stats", "-"]
    stats = json.loads(run(SIMNIC, *load, "--", *tcpdump, "-s", 70, "-w", tmp_path / "out.pcap").stdout)
    assert stats["offered"] == stats["delivered"] + stats["dropped"] == 1_000_000
    assert 0 < len(records(tmp_path / "out.pcap")) == stats["delivered"] < stats["dropped"]


def test_a_bond_shows_one_part_and_then_the_other(tcpdump):
    options = ["--load", "--dev", "mlx5_0,bond=rx", "--fault", "failover@100f"]
    senders = [line.split()[1] for line in run(SIMNIC, *options, "--", *tcpdump, "-t", "-c", 200).stdout.splitlines()]
    assert [sender.startswith("10.0.0.1.") for sender in senders] == [False] * 100 + [True] * 100


def test_counters_move_without_a_sniffer(idler, tmp_path):
    process = idler("--load", "--rate", "1M", "--start", "now", "--fault", "set=out_of_buffer:4294967290")
    port = tmp_path / "card/sys/class/infiniband/mlx5_0/ports/1"
    stats = card_of(process, "add=out_of_buffer:9", "ramp=symbol_error:1000", "ramp-attached=port_rcv_errors:1000")
    assert (port / "hw_counters/out_of_buffer").read_text() == "3\n"
    assert stats["offered"] == 0 < stats["unseen"]
    wait_for(lambda: int((port / "counters/symbol_error").read_text()) > 50)
    assert int((port / "counters/port_rcv_packets").read_text()) > 20_000
    assert (port / "counters/port_rcv_errors").read_text() == "0\n"
    card_of(process, "port-down", "remove=out_of_buffer")
    assert (port / "state").read_text() == "1: DOWN\n" and not (port / "hw_counters/out_of_buffer").exists()


def test_the_scratch_folder_goes_even_after_kill_9(idler, tmp_path):
    process = idler()
    scratch = (tmp_path / "card").resolve()
    assert (scratch / "sys").is_dir()
    process.kill()
    wait_for(lambda: not scratch.exists() and not (tmp_path / "card").is_symlink())


def test_the_command_keeps_its_status_and_other_preloads():
    result = run(SIMNIC, "--", "sh", "-c", "echo $LD_PRELOAD; exit 7", status=7, env=os.environ | {"LD_PRELOAD": "libm.so.6"})
    assert result.stdout.startswith("libm.so.6:") and result.stdout.endswith("libsimnic.so\n")


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--fault", "explode"], 2, "port-down"),
        (["--fault", "mlx5_9/unplug"], 2, "not a simulated card"),
        (["--dev", "../x"], 2, "not a device's name"),
        (["--dev", "mlx5_0,speed=1"], 2, "not an option of a port"),
        (["--scenario", "nothing"], 2, "peer_silent"),
        (["--rate", "1k"], 2, "--rate needs"),
        (["--replay", __file__], 1, "cannot replay"),
    ],
)
def test_bad_options_are_refused_before_the_command_runs(options, status, message):
    result = run(SIMNIC, *options, "--", "echo", "ran", status=status)
    assert message in result.stderr and result.stdout == ""
