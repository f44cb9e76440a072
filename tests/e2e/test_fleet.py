"""Eight ports that offer far more than the CPU budget can take, and the trial run on such a host."""

import json
import time

import pytest
from harness import ROCESNIFF, SIMNIC, report, run, wait_for
from made_captures import SECOND, conversation, roce, timed, write_pcap


def test_under_overload_only_the_port_with_a_silent_peer_raises_a_finding(daemon, tmp_path):
    healthy = timed(conversation(1, 10_000, client="10.0.5.1"), step=SECOND // 5000)
    retry = roce("10.0.5.1", "192.0.2.11", 0x201, 110_000, source_port=50001)
    retries = [(healthy[-1][0] + i * SECOND // 8, retry) for i in range(1, 480)]
    source = write_pcap(tmp_path / "silent.pcap", healthy + retries)
    trouble = ["--dev", f"mlx5_5,replay={source},after=0s", "--fault", "mlx5_5/ramp=local_ack_timeout_err:3@4s"]
    sniffer = daemon(
        "--dev", "all", "--cpu-budget", "1", "--write-budget", "1M", "--nice", "0",
        sim=["--devices", "8", "--load", "--rate", "15M", *trouble],
    )  # fmt: skip
    sniffer.scrape_when("rocesniff_findings_total", 1, kind="peer_silent", device="mlx5_5")
    incident = wait_for(lambda: list(sniffer.dir.glob("incidents/mlx5_5*peer_silent*.pcap")), "the incident")[0]

    def favoured_and_all_partly_covered():
        now = sniffer.scrape()
        favoured, other = (now.sum("rocesniff_packets_total", device=name) for name in ("mlx5_5", "mlx5_4"))
        covered = [0 < share < 0.95 for _, share in now.series("rocesniff_capture_coverage_ratio")]
        return favoured > 2 * other and covered == [True] * 16 and now

    metrics = wait_for(favoured_and_all_partly_covered, "the troubled port to be favoured")
    sniffer.stop()

    raised = {(labels["device"], labels["kind"]) for labels, count in metrics.series("rocesniff_findings_total") if count}
    # The card's timeouts may be reported before the packets show their cause.
    assert raised - {("mlx5_5", "transport_errors")} == {("mlx5_5", "peer_silent")}
    assert report(incident)["findings"][0]["kind"] == "peer_silent"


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
