"""Small captures modelled on public bug reports, and real recordings with frames cut out."""

import os
import random

import pytest
from harness import CAPTURES, ROOT, alarms, report, rocesniff
from test_diagnosis import rewrite

# The findings, worst first; what the first must say; totals; and the number of connections.
CASES = {
    "gap-among-resends": (["needless_resend warning", "capture_gap info"], [], {}, 2),
    "ipv6-routed-mirror": ([], [], dict(duplicates=3300, resent=0), 1),
    "duplicate-ce": ([], [], dict(ce=3, duplicates=200), 1),
    "sprayed-two-qps": (["reordering info"], [], dict(resent=0), None),
    "two-vlans": ([], [], dict(resent=0, duplicates=0), 2),
    "two-vlans-one-dies": (["peer_silent error"], [], {}, 2),
    "dc-resend-storm": (["packet_loss warning"], [], dict(seq_naks=99, resent=1881), 1),
    "cancelled-job": ([], [], dict(resent=3), None),
    "one-slow-ack": (["needless_resend info"], [], dict(resent=1), 1),
    "rnr-no-retries": (["receiver_not_ready error"], ["RNR NAK", "REP", "0 RNR retries", "DREQ"], {}, 1),
    "unequal-mtus": (["remote_error error"], ["4096", "1024"], {}, 1),
    "mtu-hole": (["mtu_blackhole error"], ["880 bytes"], {}, 1),
    "long-round-trip": (["needless_resend warning"], ["round trip took 40 ms", "ignores the QP's timeout"], {}, 1),
    "read-refused": (["remote_error error"], ["READ of 1048576 bytes", "0x7f12ab400000", "0x1ffcbe"], {}, 1),
    "too-many-reads": (["remote_error error"], ["READ of 4096 bytes", "9 READs"], {}, 1),
    "ttl-one": (["never_answered error"], ["TTL is 1", "time exceeded"], {}, 1),
    "bad-icrc-unanswered": (["icrc_errors error"], ["Every packet from 10.0.0.1"], {}, 1),
    "every-packet-ce": (["congestion warning"], ["traffic class"], {}, 1),
    "process-died": (["peer_silent error"], ["The host and its link are alive", "summed over 4 QPs"], {}, 5),
    "dead-path": (["bad_path error"], ["ports that fail: 62991;"], {}, 8),
    "pfc-storm": (["pfc_stall error"], ["priority 3", "for 2 s"], {}, 1),
}


def case(name):
    return ROOT / "tests" / "cases" / f"{name}.pcap.zst"


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    verdicts, words, totals, connections = CASES[name]
    result = report(case(name))
    assert [f"{finding['kind']} {finding['severity']}" for finding in result["findings"]] == verdicts
    assert [each for each in words if each not in result["findings"][0]["summary"]] == []
    assert {key: result["totals"][key] for key in totals} == totals
    assert connections in (None, len(result["connections"]))


def test_sprayed_qps_are_paired_rightly_or_not_at_all():
    pairs = {(c["a"]["qp"], c["b"]["qp"]) for c in report(case("sprayed-two-qps"))["connections"] if c["paired_by"] != "none"}
    assert pairs <= {(311, 615), (312, 616)}


def test_no_more_waiting_is_claimed_than_the_capture_lasts():
    assert report(case("rnr-no-retries"))["findings"][0]["time_cost_seconds"] <= 0.0032


@pytest.mark.parametrize("packets", ["60K", "100K", "130K", "201K", "250K"])
def test_steady_marking_is_only_info_wherever_the_file_ends(packets, tmp_path):
    path = tmp_path / "load.pcap"
    rocesniff("gen", "load", "-c", packets, "--rate", "200K", "--ce", "0.02", "--cnp", "0.02", "--snaplen", "96", "-w", path)
    findings = report(path)["findings"]
    path.unlink()
    assert findings and alarms(findings) == []


WITHOUT_LOSS = ["rping-ipv4", "rping-ipv6", "write", "read", "send", "atomic-fetch-add", "perftest-write-bw", "psn-wrap",
                "multi-qp-psn0", "ecn-ce", "rnr-single-packet", "rnr-multi-packet", "cm-three-connections"]


@pytest.mark.parametrize("name", WITHOUT_LOSS)
def test_frames_cut_from_a_recording_make_no_new_fault(name, tmp_path):
    (path,) = (CAPTURES / "rxe").glob(f"{name}.pcap*")
    whole, chance, wrong = report(path), random.Random(name), {}
    frames, flows = whole["totals"]["frames"], lambda result: sum(1 + (c["paired_by"] != "none") for c in result["connections"])
    for _ in range(int(os.environ.get("ROCESNIFF_SEEDS", 4))):
        first = chance.randrange(1, frames - 1)
        gone = range(first, min(first + 1 + chance.randrange(frames // chance.choice((2, 4, 16)) + 1), frames - 1))
        cut = report(rewrite(path, tmp_path / "cut.pcap", lambda index, frame: [] if index in gone else [frame]))
        if set(alarms(cut["findings"])) - set(alarms(whole["findings"])) or flows(cut) > flows(whole):
            wrong[gone] = (alarms(cut["findings"]), flows(cut))
    assert wrong == {}
