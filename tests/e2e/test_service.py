"""What systemd and an operator ask of a running daemon."""

import json
import socket
import time

import pytest
from harness import PATIENCE, ROCESNIFFD, SIMNIC, run, wait_for


@pytest.fixture
def systemd(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(str(tmp_path / "notify"))
        notices.settimeout(PATIENCE)
        yield notices


def test_the_watchdog_is_fed_only_while_the_packet_path_runs(daemon, systemd):
    sniffer = daemon("--no-files", sim=["--idle"], env={"NOTIFY_SOCKET": systemd.getsockname()})
    assert systemd.recv(4096) == b"READY=1"
    assert b"WATCHDOG=1" in systemd.recv(4096)
    assert sniffer.get("/healthz")

    sniffer.card("stuck-poll")
    sniffer.wait_for_log("packet path is stuck")
    wait_for(lambda: b"WATCHDOG=1" not in systemd.recv(4096), "the pings to end")
    assert b"WATCHDOG=1" not in systemd.recv(4096)


def test_under_systemd_it_waits_for_a_device_that_cannot_be_opened_yet(daemon, systemd):
    sniffer = daemon(
        "--dev", "mlx5_0", sim=["--fault", "fail=create_qp:EPERM"], env={"NOTIFY_SOCKET": systemd.getsockname()}
    )
    assert systemd.recv(4096) == b"READY=1"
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
    sniffer.command("pause", "mlx5_1")
    assert sniffer.command("resume").stdout == "mlx5_1:1 resumed\n"
    assert "nothing was paused" in sniffer.command("resume").stderr


def test_a_timed_pause_ends_by_itself_and_its_gap_blames_nobody(daemon):
    sniffer = daemon(sim=["--load", "--rate", "5k", "--qps", "4"])
    sniffer.scrape_when("rocesniff_packets_total", 500)
    began = time.monotonic()
    sniffer.command("pause", "--for", "1s")
    seen = sniffer.scrape().sum("rocesniff_packets_total")
    metrics = sniffer.scrape_when("rocesniff_packets_total", seen + 2000)
    assert time.monotonic() - began >= 1 and sniffer.card()["unseen"] > 0
    assert metrics.sum("rocesniff_findings_total") == metrics.sum("rocesniff_findings_total", kind="capture_gap")


def test_a_second_daemon_is_refused_before_it_touches_the_card(daemon, tmp_path):
    first = daemon(sim=["--idle"])
    stats = tmp_path / "stats.json"
    for clash in (["--dir", first.dir, "--listen", "off"], ["--no-files", "--listen", first.url.removeprefix("http://")]):
        second = run(SIMNIC, "--stats", stats, "--", ROCESNIFFD, "--control", "off", *clash, status=1)
        assert str(first.process.pid) in second.stderr
        assert not stats.exists() or json.loads(stats.read_text())["attaches"] == 0
