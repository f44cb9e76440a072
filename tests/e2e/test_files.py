"""What the daemon writes: names, rotation, budgets, privacy and -w."""

import os
import re
import signal
import stat
import subprocess
import time

import pytest
from harness import PATIENCE, ROCESNIFFD, captures, report, run, tshark, wait_for
from made_captures import SECOND, START, conversation, read_pcap, records_in, roce, timed, write_pcap

ALONE = ("--listen", "off", "--control", "off")
TRICKLE = ["--load", "--rate", "2k"]


def test_files_are_private_named_by_time_and_hold_no_payload(daemon, tmp_path):
    records = [(START + 1_234_567 + i, roce("192.0.2.1", "192.0.2.2", 7, i, body=b"SECRET.." * 8)) for i in range(100)]
    sniffer = daemon("-r", write_pcap(tmp_path / "in.pcap", records))
    assert sniffer.wait()["written"] == 100
    (file,) = sniffer.dir.iterdir()
    assert re.fullmatch(r"\S+-p1-20260102T030405\.001234Z\.pcap", file.name)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert records_in(file) == [(when, frame[:54]) for when, frame in records]
    assert tshark(file, "frame.len", "infiniband.bth.psn")[99] == ["122", "99"]


def test_a_quiet_links_packets_reach_the_open_file(daemon):
    sniffer = daemon(sim=["--load", "--count", "9"])
    sniffer.scrape_when("rocesniff_written_packets_total", 9)
    assert len(records_in(*sniffer.dir.glob("*.part"))) == 9


def test_time_closes_a_quiet_links_file_and_opens_no_other(daemon):
    sniffer = daemon("--rotate-time", "1s", sim=["--load", "--count", "9"])
    wait_for(lambda: len(records_in(*sniffer.files())) == 9, "the file to be closed")
    closed = sniffer.files()
    sniffer.stop()
    assert sorted(sniffer.dir.glob("[!.]*")) == closed


def test_sighup_starts_a_new_file_and_loses_nothing(daemon):
    sniffer = daemon(sim=TRICKLE)
    sniffer.scrape_when("rocesniff_written_packets_total", 1)
    sniffer.process.send_signal(signal.SIGHUP)
    wait_for(lambda: sniffer.files() and list(sniffer.dir.glob("*.part")), "a second file")
    assert sniffer.stop()["packets"] == len(records_in(*sniffer.files()))
    assert len(sniffer.files()) == 2


@pytest.mark.sanitize
def test_two_ports_share_the_disk_budget_and_keep_their_newest(daemon):
    flags = ("--dev", "all", "--rotate-size", "100K", "--disk-budget", "1M")
    sniffer = daemon(*flags, sim=["--devices", "2", "--load", "--rate", "20k", "--count", "20k", "--then", "TERM"])
    sniffer.wait()
    sizes = [file.stat().st_size for file in sniffer.files()]
    assert max(sizes) <= 100 << 10 and 700 << 10 < sum(sizes) <= 1 << 20
    for device in ("mlx5_0", "mlx5_1"):
        times = [when for when, _ in records_in(*sorted(sniffer.dir.glob(device + "-p1-*")))]
        assert times and times == sorted(times)


def test_the_filter_skips_packets_that_are_still_counted(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 50), conversation(1, 20)))
    sniffer = daemon("-r", source, "dst", "host", "192.0.2.11")
    totals = sniffer.wait()
    assert (totals["packets"], totals["written"], totals["skipped"]) == (140, 20, 120)
    assert tshark(sniffer.files()[0], "ip.dst") == [["192.0.2.11"]] * 20


def test_a_thinned_file_keeps_the_naks_and_blames_nobody_for_its_gaps(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 3000, lose=(2000, 2500)), conversation(1, 3000)))
    sniffer = daemon("-r", source, "--write-budget", "10K")
    totals = sniffer.wait()
    (file,) = sniffer.files()
    assert file.name.endswith(".thinned.pcap")
    assert totals["skipped"] > 11_000 and totals["written"] == len(records_in(file)) == totals["packets"] - totals["skipped"]
    assert tshark(file, "infiniband.bth.psn", display_filter="infiniband.aeth.syndrome == 96") == [["2000"], ["2500"]]
    assert "capture_gap" not in [finding["kind"] for finding in report(file)["findings"]]
    assert report(*sniffer.dir.glob("incidents/*.pcap"))["totals"]["resent"] == 4  # The recorder saw them all.


@pytest.mark.parametrize("flags", [(), ("--write-budget", "none")], ids=["default", "none"])
def test_by_default_a_gibibyte_is_written_at_full_speed_and_then_files_are_thinned(daemon, flags):
    sniffer = daemon("-s", "0", "--disk-budget", "64M", *flags, sim=["--load", "--payload", "4096"])
    written, skipped = "rocesniff_written_bytes_total", "rocesniff_skipped_packets_total"
    metrics = sniffer.scrape_until(lambda m: m.sum(skipped) or m.sum(written) > 1.2 * (1 << 30), "thinning, or well over 1 GiB")
    sniffer.stop()
    assert metrics.sum(written) >= 1 << 30
    assert (metrics.sum(skipped) > 0) == (not flags) == sniffer.files()[-1].name.endswith(".thinned.pcap")
    assert sniffer.log.count("--write-budget none") == (not flags)


@pytest.mark.parametrize("capture", captures("public/ib_*.pcap"))
def test_infiniband_is_written_as_erf_that_tshark_reads_alike(daemon, capture):
    fields = ("frame.len", "infiniband.lrh.slid", "infiniband.lrh.dlid", "infiniband.bth.opcode", "infiniband.bth.psn")
    sniffer = daemon("-r", capture)
    sniffer.wait()
    assert tshark(*sniffer.files(), *fields) == tshark(capture, *fields, display_filter="infiniband.bth")


def test_a_single_file_is_valid_even_with_no_packets(daemon, tmp_path):
    (tmp_path / "out.pcap").write_text("an older file" * 10)
    daemon("-w", tmp_path / "out.pcap", sim=["--idle"]).stop()
    assert records_in(tmp_path / "out.pcap") == []
    assert stat.S_IMODE((tmp_path / "out.pcap").stat().st_mode) == 0o600


def test_a_pipe_gets_its_header_at_once_and_closing_it_ends_the_daemon(daemon, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    sniffer = daemon("-w", tmp_path / "pipe", sim=["--idle"])
    with open(tmp_path / "pipe", "rb") as pipe:
        assert read_pcap(pipe.read(24)) == []
    sniffer.wait()


def test_a_stuck_pipe_drops_packets_and_does_not_keep_the_daemon(daemon, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    sniffer = daemon("-w", tmp_path / "pipe", "--journal-size", "1M", sim=["--load", "--count", "100k"])
    assert sniffer.scrape_when("rocesniff_packets_total", 100_000).sum("rocesniff_dropped_frames_total", stage="writer")
    sniffer.process.send_signal(signal.SIGTERM)
    totals = sniffer.wait(status=1)
    os.close(reader)
    assert totals["written"] + totals["dropped"] == 100_000 and "stopped reading" in sniffer.log


def test_one_signal_ends_the_wait_for_a_reader_after_the_files_end(daemon, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    sniffer = daemon("-r", write_pcap(tmp_path / "in.pcap", timed(conversation(0, 5))), "-w", tmp_path / "pipe")
    wait_for(lambda: sniffer.api("status")["ports"][0]["state"] == "ended", "the end of the file")
    sniffer.process.send_signal(signal.SIGTERM)
    assert sniffer.wait(status=1)["dropped"] == 10


def test_a_single_file_takes_the_first_device_to_appear(daemon, tmp_path):
    sniffer = daemon("--dev", "all", "--wait", "on", "-w", tmp_path / "out.pcap", sim=["--devices", "2", "--fault", "unplug"])
    sniffer.card("mlx5_1/plug")
    sniffer.scrape_when("rocesniff_written_packets_total", 1, device="mlx5_1")
    sniffer.card("mlx5_0/plug")
    sniffer.wait_for_log("mlx5_0:1 is left out: -w takes one source")
    assert sniffer.stop()["written"] == len(records_in(tmp_path / "out.pcap"))


def test_a_file_waits_for_a_slow_reader(tmp_path):
    records = [(START + i * SECOND // 1000, roce("192.0.2.1", "192.0.2.2", 7, i, body=bytes(4000))) for i in range(2000)]
    command = [ROCESNIFFD, "-r", write_pcap(tmp_path / "in.pcap", records), "-w", "-", "-s", "0", "--journal-size", "256K"]
    with subprocess.Popen([*command, *ALONE], stdout=subprocess.PIPE, cwd=tmp_path) as process:
        time.sleep(0.5)
        assert read_pcap(process.communicate(timeout=PATIENCE)[0]) == records


@pytest.mark.parametrize(
    "flags, status, cause",
    [
        (("--rotate-size", "10"), 2, "--rotate-size"),
        (("--journal-size", "1K"), 2, "--journal-size"),
        (("--dir", "in.pcap/below"), 1, "Not a directory"),
        (("-w", "absent/out.pcap"), 1, "No such file"),
        (("-w", "/dev/full"), 1, "No space left"),
    ],
    ids=str,
)
def test_what_cannot_be_written_is_refused_with_its_cause(tmp_path, flags, status, cause):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 5)))
    assert cause in run(ROCESNIFFD, "-r", source, *flags, *ALONE, status=status, cwd=tmp_path).stderr
