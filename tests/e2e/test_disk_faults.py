"""Whatever the disk does, capture goes on, the counts stay exact and the files stay valid."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROCESNIFFD, alarms, needs_root, report, run, tshark, wait_for
from made_captures import SECOND, START, conversation, read_pcap, timed, write_pcap

LOAD = ["--load", "--rate", "20k"]
WRITTEN = "rocesniff_written_packets_total"
DROPPED = "rocesniff_dropped_frames_total"


def packets_in(folder):
    """Fails if any file ends in mid-record."""
    count = 0
    for file in folder.glob("*.pcap"):
        content = file.read_bytes()
        records = read_pcap(content)
        assert len(content) == 24 + sum(16 + len(frame) for _, frame in records)
        count += len(records)
    return count


def goes_on_writing(sniffer):
    metrics = sniffer.scrape_when(WRITTEN, sniffer.scrape().sum(WRITTEN) + 1000)
    settled = metrics.sum(WRITTEN) + metrics.sum(DROPPED, stage="writer")
    assert settled + metrics.sum("rocesniff_queued_packets") == metrics.sum("rocesniff_packets_total")


def ends_with_exact_counts(sniffer, folder):
    dropped = sniffer.scrape().sum(DROPPED, stage="writer")
    totals = sniffer.stop()
    assert totals["written"] == packets_in(folder) <= totals["packets"] - dropped
    assert totals["written"] + totals["dropped"] >= totals["packets"]
    assert not list(folder.glob("*.part"))


@pytest.fixture
def small_disk(tmp_path):
    """16 MiB of tmpfs, mounted in a namespace of its own."""
    script = 'mount -t tmpfs -o size=16m none "$0" && echo mounted && cat'
    with subprocess.Popen(["unshare", "-m", "sh", "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("cannot mount a tmpfs")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


@needs_root
def test_a_full_disk_keeps_its_reserve_and_writing_resumes(daemon, small_disk):
    (small_disk / "ballast").write_bytes(bytes(14 << 20))
    sniffer = daemon("--dir", small_disk / "captures", "--rotate-size", "256K", sim=LOAD)
    sniffer.scrape_when(DROPPED, 1, stage="writer")
    sniffer.scrape_when("rocesniff_disk_failing", 1)
    assert shutil.disk_usage(small_disk).free > 0.045 * (16 << 20)
    (small_disk / "ballast").unlink()
    sniffer.wait_for_log("writing to .* again")
    goes_on_writing(sniffer)
    ends_with_exact_counts(sniffer, small_disk / "captures")
    assert sniffer.log.count("the disk is full") == 1


@needs_root
def test_on_a_disk_smaller_than_the_budget_old_files_make_way(daemon, small_disk):
    old = small_disk / "mlx5_0-p1-20200102T030405.000000Z.pcap"
    old.write_bytes(bytes(15 << 20))
    os.utime(old, (0, 0))
    totals = daemon("--dir", small_disk, sim=["--load", "--count", "20k", "--then", "TERM"]).wait()
    assert totals["written"] == 20_000 and not old.exists()


@needs_root
@pytest.mark.parametrize("others_fill_it", [False, True])
def test_an_incident_is_saved_on_a_disk_that_packets_have_filled(daemon, small_disk, others_fill_it):
    flags = ("--dir", small_disk / "captures", "--rotate-size", "1M", "-s", "0")
    filling = daemon(*flags, sim=LOAD)
    filling.scrape_when("rocesniff_disk_failing", 1)
    filling.stop()
    if others_fill_it:
        (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - (700 << 10)))
    before = set(small_disk.glob("captures/*.pcap"))
    daemon(*flags, sim=["--scenario", "peer_silent", "--then", "TERM"]).wait()
    (incident,) = small_disk.glob("captures/incidents/*.pcap")
    assert alarms(report(incident)["findings"]) == ["peer_silent"]
    assert len(before - set(small_disk.glob("captures/*.pcap"))) in ((1, 2) if others_fill_it else (0,))


@pytest.mark.parametrize("state", ["slow", "failing"])
def test_a_bad_disk_costs_counted_packets_and_nothing_else(daemon, tmp_path, bad_disk, state):
    sniffer = daemon("--journal-size", "1M", sim=LOAD, env={"LD_PRELOAD": str(bad_disk), "BAD_DISK": str(tmp_path)})
    goes_on_writing(sniffer)
    (tmp_path / state).touch()
    sniffer.scrape_when(DROPPED, 1000, stage="writer")
    (tmp_path / state).unlink()
    goes_on_writing(sniffer)
    ends_with_exact_counts(sniffer, sniffer.dir)
    assert ("Input/output error" in sniffer.log) == (state == "failing")


def test_a_limit_on_file_size_only_makes_more_files(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 2000)))
    sniffer = daemon("-r", source, wrapper=["prlimit", "--fsize=100000"])
    assert sniffer.wait()["written"] == packets_in(sniffer.dir) == 4000
    assert len(sniffer.files()) == 3


@pytest.mark.sanitize
def test_a_deleted_folder_is_made_and_locked_again(daemon, tmp_path):
    sniffer = daemon(sim=LOAD)
    goes_on_writing(sniffer)
    shutil.rmtree(sniffer.dir, ignore_errors=True)
    wait_for(lambda: list(sniffer.dir.glob("*.part")), "a new file")
    goes_on_writing(sniffer)
    second = daemon("--dir", sniffer.dir, sim=["--idle"], ready=False)
    second.wait(status=1)
    assert f"PID {sniffer.process.pid}" in second.log
    sniffer.stop()
    assert packets_in(sniffer.dir) > 0


def test_a_second_daemon_is_refused_and_leaves_the_firsts_file_alone(daemon, tmp_path):
    first = daemon(sim=LOAD)
    goes_on_writing(first)
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 5)))
    refusal = run(ROCESNIFFD, "-r", source, "-o", first.dir, "--listen", "off", "--control", "off", status=1).stderr
    assert f"in use by another rocesniffd (PID {first.process.pid})" in refusal
    assert first.files() == []
    ends_with_exact_counts(first, first.dir)


def test_after_kill_9_the_open_file_is_cut_and_kept(daemon):
    killed = daemon(sim=LOAD)
    seen = killed.scrape_when("rocesniff_packets_total", 2000).sum("rocesniff_packets_total")
    killed.scrape_when(WRITTEN, seen)
    killed.kill()
    (part,) = killed.dir.glob("*.part")
    with open(part, "ab") as file:
        file.write(part.read_bytes()[24:60])  # The start of one more record.

    daemon(sim=["--idle"], folder=killed.folder).stop()
    assert killed.files() == [part.with_suffix("")]
    assert len(tshark(killed.files()[0], "frame.len")) == packets_in(killed.dir) >= seen


def test_a_clock_set_back_overwrites_nothing(daemon, tmp_path):
    stepped = timed(conversation(0, 100)) + timed(conversation(1, 100)) + timed(conversation(2, 100), start=START - 60 * SECOND)
    source = write_pcap(tmp_path / "in.pcap", stepped)
    for runs in (1, 2):
        sniffer = daemon("-r", source, "--rotate-size", "4K", folder=tmp_path / "same")
        sniffer.wait()
        assert packets_in(sniffer.dir) == 600 * runs
