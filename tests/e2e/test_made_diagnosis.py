"""Each finding and each awkward case of the transport, staged by hand and played at two speeds.

A scene returns what must be reported: totals, keys of the first finding, and the points in `observe`. Unless it says
otherwise, nothing is resent and nothing is above `info`. None leaves a point open; `whole` keeps its packets uncut.
"""

import pytest
from harness import report
from scenes import MS, SCENES, US, B, Scene

TEMPOS = {
    "card": dict(step=1 * US, timeout=67 * MS, jitter=0.6, counts_ip_ids=True),
    "software": dict(step=1 * MS, timeout=268 * MS, jitter=0.3, counts_ip_ids=False),
}


def play(name, tempo):
    stage, arguments = SCENES[name]
    staged = Scene(**TEMPOS[tempo])
    return staged, {"resent": 0, "seq_naks": 0, "rnr_naks": 0, "timeouts": 0} | stage(staged, *arguments)


def observe(result, expected):
    """What the report says on each point that is expected."""
    findings, connections = result["findings"], result["connections"]
    kinds = [finding["kind"] for finding in findings]
    alarms = [finding["kind"] for finding in findings if finding["severity"] != "info"]
    ends = [sorted((c[end]["address"] == B, c[end]["qp"]) for end in "ab") for c in connections if c["paired_by"] != "none"]
    seen = result["totals"] | (findings[0] if findings else {}) | {
        "kinds": kinds,
        "first": kinds[0] if kinds else None,
        # All that is above info, but for a kind that may come with it.
        "top": " ".join(kind for kind in alarms if kind != expected.get("also")) or None,
        "absent": None if expected.get("absent") in kinds else expected.get("absent"),
        "says": [words for words in expected.get("says", ()) if findings and words in findings[0]["summary"]],
        "connections": sum(c["transport"] != "UD" for c in connections),
        "pairs": sorted((a[1], b[1]) for a, b in ends),
        **{key: " ".join({c[key] for c in connections}) for key in ("paired_by", "transport")},
    }
    return {key: seen.get(key) for key in expected if key != "also"}


@pytest.mark.parametrize("tempo", TEMPOS)
@pytest.mark.parametrize("name", SCENES)
def test_report(name, tempo, tmp_path):
    staged, expected = play(name, tempo)
    needs_whole_packets = expected.pop("whole", False)
    headers_only = tempo == "software" and not needs_whole_packets
    expected = {key: value for key, value in expected.items() if value is not None}
    expected |= {} if "first" in expected else {"top": expected.get("top")}
    result = report(staged.save(tmp_path / "scene.pcap", 96 if headers_only else 65535))
    assert observe(result, expected) == {key: value for key, value in expected.items() if key != "also"}, result["findings"]
    elapsed = (staged.records[-1][0] - staged.records[0][0]) / (1000 * MS)
    for finding in result["findings"]:
        assert finding["time_cost_seconds"] <= elapsed * max(finding["connection_count"], 1) + 1e-6


@pytest.mark.parametrize("name", ["loss-before_capture", "congestion_that_costs_throughput-100-4"])
def test_metrics_charge_the_flow_that_suffers(name, tmp_path, daemon):
    staged, expected = play(name, "card")
    running = daemon("--read", staged.save(tmp_path / "scene.pcap"), "--stay", "--no-files")
    metrics = running.scrape_when("rocesniff_findings_total", 1, kind=expected["top"])
    assert metrics.sum("rocesniff_findings_total") == 1
    assert metrics.sum("rocesniff_qp_naks_total") == expected["seq_naks"]
    for key in ("resent", "cnp", "ce"):
        assert metrics.sum(f"rocesniff_qp_{key}_packets_total", dst=B, qp="0x000200") == expected.get(key, 0)
