"""rocesniff gen, checked by tshark, tcpreplay and the diagnosis."""

import json

import pytest
from harness import needs, needs_root, report, rocesniff, run, tshark

SCENARIOS = [line.split()[0] for line in rocesniff("gen", "list").stdout.splitlines()]
EXACT = ("packets", "icrc_bad", "cnp", "ce", "seq_naks", "rnr_naks", "payload_bytes", "resent", "timeouts")


def gen(tmp_path, *arguments):
    rocesniff("gen", *arguments, "-w", tmp_path / "made.pcap")
    return tmp_path / "made.pcap"


def test_a_packet_has_the_fields_that_were_asked_for(tmp_path):
    options = "--opcode RC_RDMA_WRITE_ONLY --src fd00::1 --dst fd00::2 --vlan 5 --qp 0x12a --psn 0xffffff --pkey 0x8001"
    made = gen(tmp_path, "packet", *options.split(), "--ack-request", "--rkey", 77, "--payload", 5, "-c", 2)
    fields = [f"infiniband.bth.{name}" for name in ("opcode", "destqp", "psn", "p_key", "a", "padcnt")]
    rows = tshark(made, "vlan.id", *fields, "infiniband.reth.r_key", "infiniband.reth.dmalen")
    assert [[int(value, 0) for value in row] for row in rows] == [
        [5, 10, 0x12A, psn, 0x8001, 1, 3, 77, 5] for psn in (0xFFFFFF, 0)
    ]


def test_a_cnp_is_74_bytes_in_its_own_class(tmp_path):
    made = gen(tmp_path, "cnp", "--qp", 9)
    rows = tshark(made, "frame.len", "ip.dsfield.dscp", "infiniband.bth.opcode", "infiniband.bth.destqp")
    assert [[int(value, 0) for value in row] for row in rows] == [[74, 48, 0x81, 9]]


@pytest.mark.parametrize("encap", ["rocev2", "rocev1", "ib"])
def test_packets_go_down_a_pipe_with_a_good_or_bad_icrc(encap):
    for flags, verdict in ([], "good"), (["--bad-icrc"], "bad"):
        made = rocesniff("gen", "packet", "--encap", encap, "--data", "68690a", *flags, text=False).stdout
        packet = json.loads(rocesniff("read", "--json", "-", input=made, text=False).stdout)
        assert (packet["encap"], packet["icrc"]) == (encap, verdict)


def test_load_is_healthy_and_as_large_as_asked(tmp_path):
    found = report(gen(tmp_path, "load", "-c", 9000, "--qps", 100, "--interleave", 50, "--payload", 256, "-s", 70))
    assert (found["totals"]["packets"], found["totals"]["payload_bytes"], found["totals"]["resent"]) == (9000, 8000 * 256, 0)
    assert len(found["connections"]) == 100 and found["findings"] == []


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", SCENARIOS)
def test_report_finds_the_truth_of_a_scenario(tmp_path, name, seed):
    made = gen(tmp_path, "scenario", name, "--seed", seed, "--truth", tmp_path / "truth.json")
    truth = json.loads((tmp_path / "truth.json").read_text())
    expecting = ["--expect-dscp", 26] if name == "wrong_traffic_class" else []
    found = report(made, "--local-net", "10.0.0.1", *expecting)
    if truth["finding"]:
        assert [finding["kind"] for finding in found["findings"]][:1] == [truth["finding"]]
    else:
        assert [finding for finding in found["findings"] if finding["severity"] != "info"] == []
    assert {key: found["totals"][key] for key in EXACT} == {key: truth["totals"][key] for key in EXACT}


@pytest.mark.parametrize("options", [["--opcode", "RC_FLY"], ["--psn", "0x1000000"], ["--dst", "fe80::1"], ["--data", "abc"],
                                     ["--start", "2200-01-01"]])
def test_a_bad_packet_leaves_no_file(tmp_path, options):
    rocesniff("gen", "packet", *options, "-w", tmp_path / "made.pcap", status=2)
    assert list(tmp_path.iterdir()) == []


@needs_root
@needs("tcpreplay")
def test_tcpreplay_sends_a_capture_over_a_veth(tmp_path):
    made = gen(tmp_path, "scenario", "healthy")
    sent = report(made)["totals"]
    script = f"""
        set -e
        ip link add near type veth peer name far
        for end in near far; do ip link set $end up; done
        : >log
        timeout 60 tcpdump -i far -Z root -B 16384 -c {sent["packets"]} -w got.pcap udp port 4791 2>log &
        until grep -q listening log; do kill -0 $!; sleep 0.05; done
        tcpreplay -q -i near made.pcap
        wait $!
    """
    run("unshare", "--net", "sh", "-c", script, cwd=tmp_path)
    got = report(tmp_path / "got.pcap")["totals"]
    assert (got["icrc_good"], got["payload_bytes"]) == (sent["packets"], sent["payload_bytes"])
