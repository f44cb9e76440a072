"""/metrics: its exact text, its invariants and its reference page."""

import os
import re
from collections import Counter

import pytest
from harness import ROOT, run
from made_captures import conversation, roce, timed, write_pcap

GOLDEN = ROOT / "tests" / "serve" / "metrics.prom"
VOLATILE = re.compile(r"rocesniff_(cpu_seconds_total|start_time_seconds|build_info)\b")


def assert_well_formed(scrape):
    lint = run("promtool", "check", "metrics", input=scrape.text)
    assert lint.stdout + lint.stderr == ""
    series = Counter((name, tuple(sorted(labels.items()))) for name, labels, _ in scrape.samples)
    assert series.most_common(1)[0][1] == 1


def test_a_known_capture_gives_the_golden_text(daemon, tmp_path):
    """After a change that you meant, run this with UPDATE_GOLDEN=1 and review the difference."""
    whole = roce("192.0.2.5", "192.0.2.6", 0x300, 1, tos=3)
    corrupt = roce("192.0.2.5", "192.0.2.6", 0x300, 2)[:-1] + b"?"
    cnp = roce("192.0.2.6", "192.0.2.5", 0x301, 0, opcode=0x81, body=bytes(16))
    malformed, not_rdma = whole[:48], roce("192.0.2.5", "192.0.2.6", 0x300, 3, port=9)
    frames = timed(conversation(1, 10, lose=[4]), [whole, corrupt, cnp, malformed, not_rdma])
    running = daemon("-r", write_pcap(tmp_path / "known.pcap", frames), "--stay", "--no-files")
    scrape = running.scrape_when("rocesniff_capture_info", 1, state="ended")

    assert_well_formed(scrape)
    assert (scrape.sum("rocesniff_frames_total"), scrape.sum("rocesniff_packets_total")) == (28, 26)
    text = "".join(line for line in scrape.text.splitlines(keepends=True) if not VOLATILE.match(line))
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(text)
    assert text.splitlines() == GOLDEN.read_text().splitlines()


@pytest.mark.sanitize
def test_every_scrape_under_load_adds_up_and_no_counter_falls(daemon):
    load = ["--devices", "2", "--load", "--rate", "50000", "--qps", "400", "--churn", "64", "--ce", "0.05", "--cnp", "0.01"]
    running = daemon("--dev", "all", "--max-qp-series", "40", "--write-budget", "100K", sim=load)
    running.scrape_when("rocesniff_packets_total", 1, device="mlx5_1")
    before = {}
    for _ in range(25):
        seen = sum(value for (name, _), value in before.items() if name == "rocesniff_frames_total")
        scrape = running.scrape_when("rocesniff_frames_total", seen + 1)
        now = {(name, str(labels)): value for name, labels, value in scrape.samples if name.endswith("_total")}
        assert not [series for series, value in now.items() if value < before.get(series, 0)]
        before = now
        assert len(scrape.series("rocesniff_qp_packets_total")) <= 40 + 2
        for device in ("mlx5_0", "mlx5_1"):

            def total(*names, scrape=scrape, device=device):
                return sum(scrape.sum("rocesniff_" + name, device=device) for name in names)

            packets = total("packets_total")
            assert total("frames_total") == packets + total("non_rdma_frames_total", "malformed_frames_total")
            assert total("icrc_checks_total") == total("ecn_packets_total") == packets
            assert total("qp_packets_total") <= packets
            dropped = scrape.sum("rocesniff_dropped_frames_total", device=device, stage="writer")
            assert total("written_packets_total", "skipped_packets_total", "queued_packets") + dropped == packets
    assert_well_formed(scrape)


def test_the_series_of_flows_add_up_to_packets_with_other(daemon):
    running = daemon("--no-files", "--max-qp-series", "10", sim=["--load", "--qps", "50", "--count", "5000"])
    scrape = running.scrape_when("rocesniff_packets_total", 5000)
    assert len(scrape.series("rocesniff_qp_packets_total")) == 11
    assert scrape.sum("rocesniff_qp_packets_total") == 5000


def test_the_reference_lists_every_family_with_its_type_labels_and_help(daemon):
    scrape = daemon("--no-files", sim=["--demo"]).scrape_when("rocesniff_card_port_rcv_packets_total", 1)
    helps = dict(re.findall(r"^# HELP rocesniff_(\S+) (.*)$", scrape.text, re.MULTILINE))
    types = dict(re.findall(r"^# TYPE rocesniff_(\S+) (.*)$", scrape.text, re.MULTILINE))
    page = (ROOT / "docs/metrics.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (counter|gauge|histogram) \|(.*?)\| (.*) \|$", page, re.M)
    of_the_card = {name for name in types if name.startswith("card_")}
    listed = re.findall(r"`(\w+)`", page.partition("| About | NAME |")[2].partition("\n\n")[0])
    assert {f"card_{name}" for name in listed} == {name.removesuffix("_total") for name in of_the_card}
    assert {name: (kind, text) for name, kind, _, text in rows} == {name: (types[name], helps[name]) for name in types.keys() - of_the_card}
    for name, _, labels, _ in rows:
        for found, _ in scrape.series("rocesniff_" + name):
            assert set(found) - {"device", "port"} == set(re.findall(r"`(\w+)`", labels)) - {"device", "port"}, name
