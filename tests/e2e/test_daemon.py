"""The daemon from end to end: a card or a file in; counts, metrics and files out."""

import csv
import json
import os
import pty
import signal
import subprocess
from collections import Counter
from functools import cache

import pytest
from harness import CAPTURES, ROCESNIFFD, SIMNIC, captures, rocesniff, run, tshark, wait_for
from made_captures import frames_in


@cache
def icrc_verdicts():
    verdicts = {}
    for table in CAPTURES.glob("public/expected_icrc.tsv"):
        for row in csv.DictReader(table.open(), delimiter="\t"):
            verdicts.setdefault(row["file"], Counter())[row["icrc"]] += 1
    return verdicts


def load_file(folder, count, *options):
    path = folder / "load.pcap"
    rocesniff("gen", "load", "--count", count, *options, "-w", path)
    return path


ETHERNET = [case for case in captures("*/*.pcap*") if not (case.id or "").startswith(("ib_", "any-"))]


@pytest.mark.parametrize("capture", ETHERNET)
def test_a_real_capture_through_the_card_gives_tsharks_counts_and_the_same_frames(daemon, tmp_path, capture):
    rows = tshark(capture, "infiniband.bth.opcode", "infiniband.bth.destqp")
    rdma = [(int(opcode), qp) for opcode, qp in rows if opcode]
    sniffer = daemon("--dev", "mlx5_0", "-s", "0", "--rotate-size", "64K", sim=["--replay", capture])
    metrics = sniffer.scrape_when("rocesniff_frames_total", len(rows))
    totals = sniffer.stop()

    assert (totals["frames"], totals["packets"], totals["written"]) == (len(rows), len(rdma), len(rdma))
    names = {p["opcode"]: p["opcode_name"] for p in map(json.loads, rocesniff("read", "--json", capture).stdout.splitlines())}
    for name, count in Counter(names[opcode] for opcode, _ in rdma).items():
        assert metrics.sum("rocesniff_packets_total", opcode=name) == count
    for qp, count in Counter(qp for _, qp in rdma).items():
        assert metrics.sum("rocesniff_qp_packets_total", qp=qp) == count
    verdicts = icrc_verdicts().get(capture.name, Counter(good=len(rdma)))
    for result in ("good", "bad", "unchecked"):
        assert metrics.sum("rocesniff_icrc_checks_total", result=result) == verdicts[result]

    run("editcap", "-F", "nsecpcap", capture, tmp_path / "plain.pcap")
    original = [frame for frame, row in zip(frames_in(tmp_path / "plain.pcap"), rows) if row[0]]
    assert frames_in(*sniffer.files()) == original


@pytest.mark.sanitize
@pytest.mark.parametrize("flags", [("--cpu-budget", 1), (), ("--workers", 1), ("--workers", 4)], ids=str)
def test_wire_order_is_kept_with_any_number_of_threads(daemon, tmp_path, flags):
    source = load_file(tmp_path, 100_000, "--payload", 64)
    sniffer = daemon("-s", "0", *flags, sim=["--replay", source, "--then", "INT"])
    assert sniffer.wait()["icrc_good"] == 100_000
    assert frames_in(*sniffer.files()) == frames_in(source)


@pytest.mark.sanitize
def test_count_stops_at_exactly_that_many_over_all_ports(daemon):
    totals = daemon("--dev", "all", "-c", "12345", sim=["--devices", "2", "--load"]).wait()
    assert (totals["packets"], totals["written"]) == (12345, 12345)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_closes_the_files_and_releases_the_card(daemon, tmp_path, number):
    stats = tmp_path / "stats.json"
    sniffer = daemon(sim=["--load", "--rate", "20k", "--stats", stats])
    sniffer.scrape_when("rocesniff_packets_total", 1000)
    sniffer.process.send_signal(number)
    totals, card = sniffer.wait(), json.loads(stats.read_text())
    assert totals["written"] == totals["packets"] == card["delivered"]
    assert not any(card["live"].values()) and card["warnings"] == 0
    assert not list(sniffer.dir.glob("*.part"))
    assert f"{totals['packets']:,} packets seen, {totals['packets']:,} written" in sniffer.log


@pytest.mark.sanitize
def test_a_file_ends_the_daemon_unless_it_is_to_stay(daemon, tmp_path):
    source = load_file(tmp_path, 5000)
    assert daemon("-r", source).wait()["written"] == 5000
    staying = daemon("-r", source, "--stay", "--no-files")
    staying.scrape_when("rocesniff_packets_total", 5000)
    assert staying.process.poll() is None and not staying.dir.exists()
    assert staying.stop()["packets"] == 5000


def test_a_pipe_in_and_a_pipe_out(tmp_path):
    source = load_file(tmp_path, 1000)
    flags = ["-r", "-", "-w", "-", "-s", "0", "--listen", "off", "--control", "off"]
    (tmp_path / "out.pcap").write_bytes(run(ROCESNIFFD, *flags, input=source.read_bytes(), text=False, cwd=tmp_path).stdout)
    assert frames_in(tmp_path / "out.pcap") == frames_in(source)


def test_the_file_being_read_is_never_overwritten(tmp_path):
    source = load_file(tmp_path, 10)
    assert "would be overwritten" in run(ROCESNIFFD, "-r", source, "-w", source, status=2).stderr
    assert len(frames_in(source)) == 10


def test_an_earlier_capture_is_replaced_only_once_there_is_a_source(tmp_path):
    source, out = load_file(tmp_path, 10), tmp_path / "earlier.pcap"
    earlier = bytes(range(256)) * 1000
    out.write_bytes(earlier)
    flags = ["-w", out, "-s", "0", "--listen", "off", "--control", "off"]
    run(ROCESNIFFD, "-r", tmp_path / "mistyped.pcap", *flags, status=1)
    assert out.read_bytes() == earlier
    run(ROCESNIFFD, "-r", source, *flags)
    assert frames_in(out) == frames_in(source)


def test_the_status_names_its_folder_for_clients_elsewhere(daemon):
    sniffer = daemon(sim=[])
    assert sniffer.api("status")["disk"]["folder"] == str(sniffer.dir.resolve())


def test_a_terminal_gets_a_live_count(tmp_path):
    ours, theirs = pty.openpty()
    command = [SIMNIC, "--", ROCESNIFFD, "--no-files", "--listen", "off", "--control", "off"]
    with subprocess.Popen(command, stderr=theirs, cwd=tmp_path) as process:
        os.close(theirs)
        shown = bytearray()
        try:
            wait_for(lambda: shown.extend(os.read(ours, 4096)) or shown.count(b"packets seen") >= 2, "two counts")
        finally:
            process.terminate()
    os.close(ours)
    assert b"b/s\r" in shown


def test_two_devices_and_no_choice_lists_them(tmp_path):
    result = run(SIMNIC, "--devices", "2", "--", ROCESNIFFD, "--listen", "off", "--control", "off", status=2, cwd=tmp_path)
    assert "mlx5_0" in result.stderr and "mlx5_1" in result.stderr


def test_a_mistyped_device_is_an_error_but_one_absent_beside_others_is_awaited(daemon):
    mistyped = daemon("--dev", "mlx5_9", sim=["--idle"], ready=False)
    mistyped.wait(status=1)
    assert "mlx5_0" in mistyped.log

    sniffer = daemon("--dev", "mlx5_0", "--dev", "mlx5_1", sim=["--devices", "2", "--fault", "mlx5_1/unplug"])
    assert sniffer.scrape_when("rocesniff_packets_total", 1).sum("rocesniff_capture_up", device="mlx5_1") == 0
    sniffer.card("mlx5_1/plug")
    sniffer.scrape_when("rocesniff_packets_total", 1, device="mlx5_1")


@pytest.mark.sanitize
def test_all_takes_devices_that_appear_later_but_not_those_excluded(daemon):
    sniffer = daemon("--dev", "all", "--exclude", "mlx5_1", "--wait", "on", sim=["--devices", "3", "--fault", "unplug"])
    sniffer.card("plug")
    up = sniffer.scrape_when("rocesniff_capture_up", 2).series("rocesniff_capture_up")
    assert sorted(labels["device"] for labels, _ in up) == ["mlx5_0", "mlx5_2"]
    sniffer.stop()


def test_local_net_gives_direction_to_other_addresses(daemon, tmp_path):
    source = load_file(tmp_path, 900)
    sent = sum(src == "10.0.0.1" for (src,) in tshark(source, "ip.src"))
    sniffer = daemon("-r", source, "--stay", "--no-files", "--local-net", "10.0.0.0/31")
    metrics = sniffer.scrape_when("rocesniff_packets_total", 900)
    assert 0 < sent == metrics.sum("rocesniff_packets_total", direction="tx")
    assert metrics.sum("rocesniff_packets_total", direction="rx") == 900 - sent


def test_bad_icrcs_on_every_transmitted_copy_raise_one_warning_and_no_alarm(daemon):
    sniffer = daemon("--no-files", sim=["--load", "--rate", "5k", "--fault", "bad-tx-icrc"])
    metrics = sniffer.scrape_when("rocesniff_icrc_checks_total", 2000, direction="tx", result="unchecked")
    assert metrics.sum("rocesniff_icrc_checks_total", result="good", direction="rx") > 0
    assert metrics.sum("rocesniff_findings_total") == 0
    assert sniffer.stop()["icrc_bad"] == 0
    assert sniffer.log.count("warning") == sniffer.log.count("cannot be checked") == 1


def test_it_warns_when_the_counters_move_and_it_sees_nothing(daemon):
    sniffer = daemon("--no-files", sim=["--fault", "blind"])
    sniffer.wait_for_log("the sniffer sees none.*rocesniff doctor mlx5_0")
    assert [value for _, value in sniffer.scrape().series("rocesniff_capture_coverage_ratio")] == [0, 0]
