"""The diagnosis of real recordings, against what their kernels counted and what was done to them."""

import json
import struct

import pytest
from harness import CAPTURES, alarms, captures, needs_captures, report

# The fault that each recording was made with. Those not named are healthy.
FAULTS = {
    "ack-loss": "packet_loss",
    "connect-rejected": "connect_rejected",
    "connect-unanswered": "connect_unanswered",
    "ecn-ce": "ce_without_cnp",
    "loss-": "packet_loss",
    "mtu-black-hole": "mtu_blackhole",
    "multi-qp-psn0-loss": "packet_loss",
    "peer-silent": "peer_silent",
    "psn-wrap-loss": "packet_loss",
    "read-response-loss": "packet_loss",
    "remote-access-error": "remote_error",
    "rnr-": "receiver_not_ready",
    "tail-loss": "packet_loss",
}
TOTALS = {"frames": "packets", "packets": "roce_packets", "resent": "repeated_packets", "seq_naks": "seq_naks",
          "rnr_naks": "rnr_naks", "timeouts": "timeouts", "ce": "ce_marked", "icrc_bad": "bad_icrc"}


def truth_of(path):
    return json.loads((path.parent / "truth.json").read_text())[path.name]


def fault_of(path):
    return next((kind for start, kind in FAULTS.items() if path.name.startswith(start)), None)


def rewrite(path, out, edit):
    """Copies a little-endian pcap. `edit` takes a frame's index and bytes, and gives the frames to put in its place."""
    content, at, index = path.read_bytes(), 24, 0
    records = [content[:24]]
    while at < len(content):
        seconds, fraction, kept, length = struct.unpack_from("<IIII", content, at)
        for frame in edit(index, content[at + 16 : at + 16 + kept]):
            records.append(struct.pack("<IIII", seconds, fraction, len(frame), length) + frame)
        at, index = at + 16 + kept, index + 1
    out.write_bytes(b"".join(records))
    return out


def check_totals(totals, truth):
    assert {key: totals[key] for key in TOTALS} == {key: truth[name] for key, name in TOTALS.items()}
    if truth.get("status", "success") == "success":
        assert (totals["payload_bytes"], totals["messages"]) == (truth["payload_bytes"], truth["messages"])
    else:  # The truth leaves out what was sent and never acknowledged.
        assert truth["payload_bytes"] < totals["payload_bytes"] <= truth["payload_bytes"] + 2 * truth["message_bytes"]


def check_findings(findings, path, truth):
    fault = fault_of(path)
    if fault is None:
        assert findings == []
        return
    assert alarms(findings)[0] == fault
    assert set(alarms(findings)) <= {fault, "packet_loss" if fault == "mtu_blackhole" else fault}
    top = findings[0]
    assert top["frames"] and all(1 <= frame <= truth["packets"] for frame in top["frames"])
    if fault == "packet_loss":
        assert top["where"] == ("before_capture" if truth["dropped_before_tap"] else "after_capture")
    if path.stem in ("ack-loss", "mtu-black-hole-receiver"):
        assert "cannot tell which" in top["summary"]


def check_report(result, path):
    truth = truth_of(path)
    check_totals(result["totals"], truth)
    check_findings(result["findings"], path, truth)
    pairs = sorted([connection["a"]["qp"], connection["b"]["qp"]] for connection in result["connections"])
    if path.stem == "uc-send":  # Nothing comes back, so the sender's QP is not on the wire.
        assert pairs == [[None, truth["qp_pairs"][0][1]]]
    elif "qp_pairs" in truth:
        assert pairs == truth["qp_pairs"]
        assert all((connection["service"] or {}).get("port") == truth.get("cm_port") for connection in result["connections"])


@pytest.mark.parametrize("path", captures("rxe/*.pcap"))
def test_a_recording_gives_its_truth_whole_and_cut_to_headers(path, tmp_path):
    check_report(report(path), path)
    check_report(report(rewrite(path, tmp_path / "cut.pcap", lambda _, frame: [frame[:192]])), path)


@pytest.mark.parametrize("path", captures("rxe/*.pcap"))
def test_a_mirrors_second_copies_change_no_verdict(path, tmp_path):
    doubled, plain = report(rewrite(path, tmp_path / "twice.pcap", lambda _, frame: [frame, frame])), report(path)
    assert alarms(doubled["findings"]) == alarms(plain["findings"])
    keys = ["resent", "seq_naks", "rnr_naks", "timeouts"] + ([] if path.stem == "ud-udaddy" else ["payload_bytes"])
    assert [doubled["totals"][key] for key in keys] == [plain["totals"][key] for key in keys]


@pytest.mark.parametrize("path", captures("rxe/*.pcap"))
def test_a_capture_that_misses_frames_raises_no_new_alarm(path, tmp_path):
    whole = set(alarms(report(path)["findings"]))
    for every in (3, 7):
        lossy = rewrite(path, tmp_path / "lossy.pcap", lambda index, frame: [frame] * (index % every != 1))
        assert set(alarms(report(lossy)["findings"])) <= whole


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("path", captures("rxe/*.pcap"))
def test_the_daemon_agrees(path, workers, daemon):
    truth = truth_of(path)
    flags = ["--no-files", "--workers", workers, "--max-flows", 1024]
    if truth["link_type"] == "EN10MB" and workers == 4:
        running = daemon(*flags, sim=["--replay", path])
    else:
        running = daemon(*flags, "--read", path, "--stay")
    running.scrape_when("rocesniff_frames_total", truth["packets"])
    if fault := fault_of(path):
        running.scrape_when("rocesniff_findings_total", 1, kind=fault)
    raised = {labels["kind"] for labels, count in running.scrape().series("rocesniff_findings_total") if count}
    assert raised <= {finding["kind"] for finding in report(path)["findings"]}
    check_totals(running.stop(), truth)


@pytest.mark.parametrize("path", captures("public/*.pcap*"))
def test_public_captures_raise_no_false_alarm(path):
    result = report(path)
    assert alarms(result["findings"]) == (["psn_reused"] if "psn_reused" in path.name else [])
    kinds = [finding["kind"] for finding in result["findings"]]
    assert ("capture_gap" in kinds) == ("capture_loss" in path.name)
    assert ("headers_rewritten" in kinds) == ("mirror" in path.name)
    assert result["totals"]["resent"] == 0


@needs_captures
@pytest.mark.parametrize(("name", "missed"), [("cx_v2_send", 6912), ("cx_v1_send", 1054), ("cx_v1_v2_mixed", 7045)])
def test_the_psns_that_a_real_capture_missed_are_counted(name, missed):
    result = report(CAPTURES / "public" / f"{name}_capture_loss.pcap")
    assert (result["findings"][0]["kind"], result["findings"][0]["count"]) == ("capture_gap", missed)
    assert len(result["connections"]) == 16


@needs_captures
def test_one_run_captured_at_three_hosts_merges_without_resends():
    result = report(*sorted(CAPTURES.glob("public/rxe_nccl_ring_node*.pcap")))
    assert (result["findings"], result["totals"]["resent"], len(result["connections"])) == ([], 0, 3)


@needs_captures
def test_a_gap_that_was_not_the_daemons_own_is_reported_live_too(daemon):
    running = daemon("--no-files", sim=["--replay", CAPTURES / "public" / "cx_v2_send_capture_loss.pcap"])
    running.scrape_when("rocesniff_findings_total", 1, kind="capture_gap")
    assert "warning" not in "".join(line for line in running.log.splitlines() if "capture_gap" in line or "qos_" in line)
