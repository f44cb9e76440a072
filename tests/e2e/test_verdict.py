"""A verdict of healthy means seen and judged, in every view."""

import json
import time

import pytest
from harness import ROCESNIFF, ROOT, SIMNIC, read_json, report, rocesniff, run, wait_for
from made_captures import SECOND, conversation, read_pcap, timed, write_pcap

CASES = ROOT / "tests" / "cases"


def reasons(answer):
    return {gap["reason"]: gap["packets"] for gap in answer["not_judged"]}


def check(sim, *flags, status=0):
    return json.loads(run(SIMNIC, *sim, "--", ROCESNIFF, "check", "--json", *flags, status=status).stdout)


def status_when(sniffer, verdict):
    return wait_for(lambda: (status := sniffer.api("status"))["verdict"] == verdict and status, verdict)


def test_a_capture_that_missed_most_packets_is_inconclusive_in_every_form(tmp_path):
    records = timed(conversation(1, 9020))
    whole = report(write_pcap(tmp_path / "whole.pcap", records))
    assert (whole["verdict"], whole["not_judged"]) == ("healthy", [])

    path = write_pcap(tmp_path / "part.pcap", [record for i, record in enumerate(records) if i % 1800 < 200])
    part = report(path)
    assert part["verdict"] == "inconclusive" and reasons(part)["missed"] >= 8000
    assert rocesniff("report", path, "--require-healthy", status=3).stdout.startswith("Inconclusive: ")
    assert '<header class="inconclusive">' in rocesniff("report", path, "--html", "-").stdout


@pytest.mark.parametrize("case, verdict, not_judged", [
    ("unknown-transport", "inconclusive", {"unknown_transport": 240}),
    ("never-acked", "inconclusive", {"one_direction": 2000}),
    ("same-lids", "inconclusive", {"same_addresses": 400}),
    ("pfc-storm", "error", {}),
])  # fmt: skip
def test_a_case_says_no_more_than_was_seen(case, verdict, not_judged):
    answer = report(CASES / f"{case}.pcap.zst")
    assert (answer["verdict"], reasons(answer)) == (verdict, not_judged)
    if case == "pfc-storm":
        assert answer["findings"][0]["kind"] == "pfc_stall" and "priority 3" in answer["findings"][0]["summary"]


def test_dc_with_a_dead_peer_is_not_healthy_and_rules_nothing_out(daemon, tmp_path):
    records = read_pcap(run("zstd", "-dc", CASES / "dc-resend-storm.pcap.zst", text=False).stdout)
    first = records[0][1]
    client, peer = (".".join(map(str, first[at : at + 4])) for at in (26, 30))
    path = write_pcap(tmp_path / "dead.pcap", [record for record in records if record[1][26:30] == first[26:30]])
    assert report(path)["verdict"] != "healthy"
    sniffer = daemon("--no-files", sim=["--replay", path, "--local", client])
    sniffer.scrape_when("rocesniff_packets_total", report(path)["totals"]["packets"])
    assert "rules out" not in sniffer.command("explain", f"status=12 localGid {client} remoteGids {peer}").stdout


def test_a_thinned_or_damaged_file_is_never_healthy(tmp_path):
    path = write_pcap(tmp_path / "mlx5_0-p1-20260102T030405.000000Z.thinned.pcap", timed(conversation(1, 20)))
    assert (report(path)["verdict"], list(reasons(report(path)))) == ("inconclusive", ["thinned"])
    damaged = tmp_path / "damaged.pcap"
    damaged.write_bytes(path.read_bytes() + b"\xff" * 64)
    answer = json.loads(rocesniff("report", "--json", damaged, status=1).stdout)
    assert (answer["verdict"], list(reasons(answer))) == ("inconclusive", ["damaged"])


def test_check_is_inconclusive_when_the_card_counts_more_than_it_shows():
    trial = check(["--load", "--rate", "5k", "--bond", "half"], "--for", "2500ms", "--require-healthy", status=3)
    assert trial["verdict"] == trial["ports"][0]["verdict"] == "inconclusive" and reasons(trial)["missed"] > 1000


def test_traffic_of_virtual_functions_is_not_judged(daemon):
    sniffer = daemon("--no-files", sim=["--fault", "vf-traffic=1000000"])
    wait_for(lambda: "other_functions" in reasons(sniffer.api("status")), "the wire's counters")
    assert sniffer.api("status")["verdict"] == "inconclusive"


def test_a_daemons_verdict_follows_a_pause_of_one_port(daemon):
    sniffer = daemon("--dev", "all", "--no-files", sim=["--devices", "2"])
    status_when(sniffer, "healthy")
    sniffer.command("pause", "mlx5_1")
    status = status_when(sniffer, "inconclusive")
    assert "not_capturing" in reasons(status) and status["ports"][1]["whole_since"] is None
    assert [port["verdict"] for port in status["ports"]] == ["healthy", "inconclusive"]
    sniffer.command("resume")
    assert status_when(sniffer, "healthy")["ports"][0]["not_judged"] == []


def test_a_full_flow_table_is_not_healthy(daemon):
    sniffer = daemon("--no-files", "--max-flows", "16", sim=["--load", "--rate", "5k", "--qps", "512", "--interleave", "512"])
    assert reasons(status_when(sniffer, "inconclusive"))


def test_an_end_time_that_is_still_to_come_means_today(tmp_path):
    now = int(time.time())
    path = write_pcap(tmp_path / "now.pcap", timed(conversation(1, 5), start=(now - 60) * SECOND))
    start, end = (time.strftime("%H:%M", time.gmtime(now + minutes * 60)) for minutes in (-37, 3))
    for selection in (["--from", start, "--to", end], ["--to", end]):
        rocesniff("extract", path, *selection, "-w", tmp_path / "out.pcap")
        assert len(read_json(tmp_path / "out.pcap")) == 10
        (tmp_path / "out.pcap").unlink()
    assert "is later than" in rocesniff("read", path, "--from", "2026-01-02T03:00", "--to", "2026-01-02T02:00", status=2).stderr
