"""What systemd and an operator ask of a running daemon."""

import json
import os
import socket
import subprocess
import threading
import time

import pytest
from harness import ROCESNIFF, ROCESNIFFD, SIMNIC, run, wait_for
from made_captures import START, roce, write_pcap


class Systemd:
    """Takes every notice at once, as systemd does: ten unread ones would block the daemon."""

    def __init__(self, path):
        self.env = {"NOTIFY_SOCKET": str(path)}
        self.notices = []
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        self.reader = threading.Thread(target=lambda: self.notices.extend(self.incoming()))
        self.reader.start()

    def incoming(self):
        while notice := self.socket.recv(4096):
            yield notice

    def close(self):
        self.socket.shutdown(socket.SHUT_RD)
        self.reader.join()
        self.socket.close()

    def first(self):
        return wait_for(lambda: self.notices, "a notice")[0]

    def pings(self, count):
        """Whether each of the next notices feeds the watchdog. They come twice a second."""
        start = len(self.notices)
        wait_for(lambda: len(self.notices) >= start + count, "more notices")
        return [b"WATCHDOG=1" in notice for notice in self.notices[start : start + count]]


@pytest.fixture
def systemd(tmp_path):
    listener = Systemd(tmp_path / "notify")
    yield listener
    listener.close()


@pytest.mark.parametrize(
    "fault, message", [("stuck-poll", "packet path is stuck"), ("hang=out_of_buffer", "mlx5_0:1: a call to the driver is stuck")]
)
def test_the_watchdog_is_fed_only_while_no_thread_is_stuck(daemon, systemd, fault, message):
    sniffer = daemon("--no-files", sim=["--idle", "--fault", "fail=bind_counter:EPERM"], env=systemd.env)
    assert systemd.first() == b"READY=1"
    assert systemd.pings(1) == [True]
    assert sniffer.get("/healthz")

    sniffer.card(fault)
    sniffer.wait_for_log(message)
    wait_for(lambda: systemd.pings(1) == [False], "the pings to end")
    assert systemd.pings(2) == [False, False]


def test_a_disk_that_hangs_neither_trips_the_watchdog_nor_delays_a_pause(daemon, systemd, bad_disk, tmp_path):
    sniffer = daemon(sim=[], env=systemd.env | {"LD_PRELOAD": str(bad_disk), "BAD_DISK": str(tmp_path)})
    (tmp_path / "slow").touch()
    sniffer.scrape_when("rocesniff_queued_packets", 1000)
    with subprocess.Popen([ROCESNIFF, "pause", "--control", sniffer.control]):
        try:
            sniffer.scrape_when("rocesniff_capture_paused", 1)
            assert all(systemd.pings(12)) and not (sniffer.dir / ".paused").exists()
        finally:
            (tmp_path / "slow").unlink()
    wait_for((sniffer.dir / ".paused").exists, "the pause to be saved")
    sniffer.stop()


def test_a_file_that_waits_for_its_reader_is_not_stuck(daemon, systemd, tmp_path):
    records = [(START + i, roce("192.0.2.1", "192.0.2.2", 7, i, body=bytes(4000))) for i in range(1000)]
    os.mkfifo(tmp_path / "pipe")
    flags = ["-r", write_pcap(tmp_path / "in.pcap", records), "-w", tmp_path / "pipe", "-s", "0", "--journal-size", "256K"]
    sniffer = daemon(*flags, env=systemd.env)
    assert systemd.first() == b"READY=1"
    assert all(systemd.pings(12))
    (tmp_path / "pipe").read_bytes()
    assert sniffer.wait()["written"] == 1000


def test_it_goes_on_without_the_mads_that_it_cannot_trace(daemon):
    without_tracefs = ["unshare", "--mount", "sh", "-c", 'umount -alq -t tracefs,debugfs; exec "$@"', "sh"]
    sniffer = daemon("--count-mads", "--no-files", sim=[], wrapper=without_tracefs if os.geteuid() == 0 else [])
    assert "warning: this host's MADs are not counted: " in sniffer.log
    sniffer.scrape_when("rocesniff_packets_total", 1)
    sniffer.stop()


def test_under_systemd_it_waits_for_a_device_that_cannot_be_opened_yet(daemon, systemd):
    sniffer = daemon("--dev", "mlx5_0", sim=["--fault", "fail=create_qp:EPERM"], env=systemd.env)
    assert systemd.first() == b"READY=1"
    assert "CAP_NET_RAW" in sniffer.log and sniffer.scrape().series("rocesniff_capture_up")[0][1] == 0
    sniffer.card("heal")
    sniffer.scrape_when("rocesniff_packets_total", 1)


@pytest.mark.sanitize
def test_a_pause_releases_the_device_and_outlasts_a_restart(daemon):
    start = {"sim": ["--devices", "2"]}
    first = daemon("--dev", "all", **start)
    first.command("pause", "mlx5_1")
    assert first.card()["live"]["contexts"] == 1
    first.stop()

    second = daemon("--dev", "all", folder=first.folder, **start)
    metrics = second.scrape_when("rocesniff_packets_total", 1)
    assert metrics.sum("rocesniff_capture_paused") == metrics.sum("rocesniff_capture_paused", device="mlx5_1") == 1
    assert second.card()["ports"]["mlx5_1:1"]["attaches"] == 0
    assert "no port is called" in second.command("resume", "mlx5_7", status=2).stderr
    second.command("resume")
    second.scrape_when("rocesniff_packets_total", 1, device="mlx5_1")
    second.stop()


def test_resume_names_only_the_ports_that_were_paused(daemon):
    sniffer = daemon("--dev", "all", "--no-files", sim=["--devices", "2"])
    assert sniffer.command("pause", "mlx5_[1-9]:1").stdout.startswith("mlx5_1:1 paused")
    assert sniffer.command("resume").stdout == "mlx5_1:1 resumed\n"
    assert "nothing was paused" in sniffer.command("resume").stderr


def test_a_timed_pause_ends_by_itself_and_its_gap_blames_nobody(daemon):
    sniffer = daemon(sim=["--load", "--rate", "5k", "--qps", "4"])
    sniffer.scrape_when("rocesniff_packets_total", 500)
    began = time.monotonic()
    sniffer.command("pause", "--for", "3s")
    card = wait_for(lambda: (now := sniffer.card())["attaches"] == 2 and now, "the pause to end")
    assert time.monotonic() - began >= 3 and card["unseen"] > 0
    metrics = sniffer.scrape_when("rocesniff_packets_total", card["delivered"] + 2000)
    assert metrics.sum("rocesniff_findings_total") == metrics.sum("rocesniff_findings_total", kind="capture_gap")


def test_a_second_daemon_is_refused_before_it_touches_the_card(daemon, tmp_path):
    first = daemon(sim=["--idle"])
    stats = tmp_path / "stats.json"
    for clash in (["--dir", first.dir, "--listen", "off"], ["--no-files", "--listen", first.url.removeprefix("http://")]):
        second = run(SIMNIC, "--stats", stats, "--", ROCESNIFFD, "--control", "off", *clash, status=1)
        assert (str(first.process.pid) if "--dir" in clash else "already in use") in second.stderr
        assert not stats.exists() or json.loads(stats.read_text())["attaches"] == 0
