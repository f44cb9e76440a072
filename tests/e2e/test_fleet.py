"""Eight ports that offer far more than the CPU budget can take, and the trial run on such a host."""

import json
import re
import time

import pytest
from harness import ROCESNIFF, SIMNIC, alarms, report, run, wait_for


def test_under_overload_only_the_port_with_a_silent_peer_raises_a_finding(daemon):
    """The peer's QP retries seven times, as a real one does. Its port gets its turn however busy the others are."""
    busy = [word for n in range(1, 8) for word in ("--dev", f"mlx5_{n},load,rate=15M")]
    cards = ["--dev", "mlx5_0,scenario=peer_silent,realtime,start=2s", *busy, "--fault", "mlx5_5/ramp=req_cqe_error:3@2s"]
    sniffer = daemon("--dev", "all", "--cpu-budget", "0.3", "--nice", "0", sim=cards)
    sniffer.scrape_when("rocesniff_findings_total", 1, kind="peer_silent", device="mlx5_0")
    incident = wait_for(lambda: list(sniffer.dir.glob("incidents/mlx5_0*peer_silent*.pcap")), "the incident")[0]

    def favoured():
        now = sniffer.scrape()
        troubled, other = (now.sum("rocesniff_packets_total", device=name) for name in ("mlx5_5", "mlx5_4"))
        return troubled > 2 * other > 0 and now

    metrics = wait_for(favoured, "the port whose error counters move to be favoured")
    sniffer.stop()

    raised = {(labels["device"], labels["kind"]) for labels, count in metrics.series("rocesniff_findings_total") if count}
    assert raised - {("mlx5_5", "transport_errors"), ("mlx5_0", "transport_errors")} == {("mlx5_0", "peer_silent")}
    assert report(incident)["findings"][0]["kind"] == "peer_silent"


def test_an_overloaded_port_keeps_the_evidence_and_accounts_for_the_rest(daemon):
    sniffer = daemon("--cpu-budget", "0.05", "--write-budget", "none", sim=["--load", "--qps", "4", "--rate", "20M", "--ce", "0.02", "--cnp", "0.001"])
    sniffer.scrape_when("rocesniff_capture_evidence_only", 1)
    sniffer.wait_for_log("overloaded")
    sniffer.scrape_until(lambda now: now.sum("rocesniff_skipped_packets_total") > now.sum("rocesniff_written_packets_total"), "shedding")
    saved = json.loads(sniffer.command("snapshot", "--json").stdout)["files"][0]
    assert saved["journal_time"] > saved["first_time"], "it does not hold every packet since it begins"
    totals = sniffer.stop()
    assert totals["written"] + totals["skipped"] + totals["dropped"] - totals["dropped_by_source"] == totals["packets"]
    files = report(sniffer.dir)
    assert (files["verdict"], files["totals"]["cnp"]) == ("inconclusive", totals["cnp"])
    assert alarms(files["findings"]) == []
    shares = [float(share) for each in files["findings"] for share in re.findall(r"([\d.]+)% of its packets", each["summary"])]
    assert max(shares, default=0) < 5, "one in fifty is marked, though the files hold few others"


def test_coverage_is_the_share_that_the_card_delivered(daemon):
    sniffer = daemon("--no-files", sim=["--load", "--rate", "20k", "--bond", "half"])
    wait_for(lambda: sniffer.card()["ports"].popitem()[1]["unseen"] > 70_000, "seven seconds of traffic")

    def agrees_with_the_card():
        shares = [share for _, share in sniffer.scrape().series("rocesniff_capture_coverage_ratio")]
        card = sniffer.card()["ports"].popitem()[1]
        return sum(shares) / 2 == pytest.approx(card["delivered"] / (card["offered"] + card["unseen"]), rel=0.05)

    # One reading is off if a thread stalls between the port's count and the sniffer's.
    wait_for(agrees_with_the_card, "the coverage to be right")


def test_an_overloaded_port_is_captured_in_whole_windows(daemon):
    sniffer = daemon("--cpu-budget", "0.1", "--mode", "headers", "-c", "600k", sim=["--load", "--qps", "1", "--rate", "20M"])
    assert sniffer.wait()["dropped_by_source"] > 0
    lines = run(ROCESNIFF, "read", "--json", "--opcode", "RC_ACKNOWLEDGE", sniffer.dir).stdout.splitlines()
    psns = [json.loads(line)["psn"] for line in lines][20_000:]  # The first overflow is what starts the windows.
    holes = sum((after - before) % 2**24 != 8 for before, after in zip(psns, psns[1:]))
    assert 0 < holes <= 9 * len(psns) // 6000


def check(folder, sim, *flags):
    return run(SIMNIC, *sim, "--", ROCESNIFF, "check", *flags, cwd=folder).stdout


def test_check_gives_a_verdict_its_coverage_and_its_cost_and_writes_nothing(tmp_path):
    began = time.monotonic()
    text = check(tmp_path, ["--devices", "2"], "--for", "2s")
    assert time.monotonic() - began >= 2
    assert text.startswith("Verdict: healthy.") and "mlx5_1:1" in text and "% of a core" in text
    assert not list(tmp_path.iterdir())

    trial = json.loads(check(tmp_path, ["--scenario", "peer_silent"], "--for", "2s", "--json"))
    assert (trial["verdict"], trial["findings"][0]["kind"]) == ("error", "peer_silent")
    assert trial["findings"][0]["process"] is None
    assert trial["cost"]["cores"] > 0 and trial["ports"][0]["totals"]["packets"] > 0
    assert check(tmp_path, ["--idle"], "--for", "200ms").startswith("Verdict: no_rdma.")
    assert "--for" in run(SIMNIC, "--", ROCESNIFF, "check", "--for", "0", status=2).stderr
