"""Sixteen simulated hosts under a real Prometheus and Alertmanager: one question, and one notification, for each fault.

Each fault takes about a minute, so tools/test leaves these out. Run: /usr/bin/python3 -m pytest tests/fleet -s
"""

import contextlib
import json
import re
import runpy
import time

import pytest
from harness import BUILD, ROCESNIFFD, ROOT, SIMNIC, rocesniff, run, wait_for
from made_captures import ACK, SECOND, START, roce, write_pcap

Fleet = runpy.run_path(str(ROOT / "tools/monitoring/fleet"))["Fleet"]
HOSTS, CULPRIT = range(1, 17), 7
FAULT_AT, END = 8 * SECOND, 50 * SECOND
STEP, LATENCY, RETRY = SECOND // 20, 20_000, SECOND // 15


def address(host):
    return f"10.0.{host}.1"


def requests(host, peer, path, latency, silent_from, end):
    """One QP's SENDs and their ACKs, then seven retries if the answers stop."""
    own_qp, peer_qp, port = 0x1000 + 16 * peer + path, 0x2000 + 16 * host + path, 50_000 + 16 * peer + path
    for count, at in enumerate(range(1000 * (16 * peer + path), end, STEP)):
        psn = 100_000 * (8 * peer + path) + count
        send = roce(address(host), address(peer), peer_qp, psn, source_port=port)
        if at >= silent_from:
            yield from ((at + i * RETRY, send) for i in range(8) if at + i * RETRY < end)
            return
        yield at, send
        yield at + latency(at), roce(address(peer), address(host), own_qp, psn, ACK, b"\x1f" + (count + 1).to_bytes(3, "big"), port)


def traffic(host, fault):
    # The ranks of a cancelled job end within a moment of each other.
    ends = {each: FAULT_AT + each * SECOND // 10 if fault == "cancelled" else END for each in HOSTS}
    for peer in set(HOSTS) - {host}:
        hit = peer == CULPRIT
        for path in range(8 if hit and fault == "bad_path" and host <= 4 else 1):
            dead = (hit and fault in ("dead_host", "dead_link")) or path == 5
            slow = 8 if hit and fault == "slow_peer" else 1
            latency = lambda at, slow=slow: LATENCY * (slow if at >= FAULT_AT else 1)
            yield from requests(host, peer, path, latency, FAULT_AT if dead else ends[peer], ends[host])
        if fault == "cancelled":
            yield from requests(peer, host, 0, lambda _: LATENCY, ends[host], ends[peer])


def inject(fleet, fault):
    def card(host, *faults):
        run(SIMNIC, "ctl", fleet.processes[f"gpu{host:02}"].pid, *faults)

    if fault == "dead_host":
        fleet.processes[f"gpu{CULPRIT:02}"].kill()
    elif fault == "dead_link":
        card(CULPRIT, "port-down")
    elif fault == "pausing_host":
        for host in sorted(HOSTS, key=lambda each: each != CULPRIT):
            way = "tx" if host == CULPRIT else "rx"
            card(host, f"ramp={way}_prio3_pause:5000", f"ramp={way}_prio3_pause_duration:900000")


@pytest.mark.parametrize("fault", ["dead_host", "dead_link", "bad_path", "pausing_host", "slow_peer", "cancelled"])
def test_one_question_names_the_culprit(tmp_path, fault):
    for host in HOSTS:
        write_pcap(tmp_path / f"{host}.pcap", sorted((START + at, frame) for at, frame in traffic(host, fault)))
    with contextlib.ExitStack() as stack:
        fleet = Fleet(stack, BUILD / "bin", tmp_path)
        begin = time.time() + 8
        for host in HOSTS:
            name, delay = f"gpu{host:02}", max(begin - time.time(), 0.001)
            fleet.start(name, SIMNIC, "--local", address(host), "--replay", tmp_path / f"{host}.pcap", "--realtime",
                        "--start", f"{delay:.3f}s", "--", ROCESNIFFD, "--listen", "127.0.0.1:0", "--nice", 0,
                        "--control", tmp_path / f"{name}.sock", "--dir", tmp_path / name)  # fmt: skip
        for name in list(fleet.processes):
            fleet.hosts[name] = {"url": fleet.wait_for(name, lambda name=name: re.search(r"(http://\S+)/metrics", fleet.log(name)))[1]}
        prometheus = fleet.start_prometheus(0, fleet.start_alertmanager())
        wait_for(lambda: time.time() >= begin + FAULT_AT / SECOND, "the time of the fault")
        inject(fleet, fault)
        wait_for(lambda: time.time() >= begin + END / SECOND, "the end of the traffic")

        question = ["explain", "--prometheus", prometheus, "--at", int(begin) + 10]
        print(rocesniff(*question).stdout)
        culprit = json.loads(rocesniff(*question, "--json").stdout)["culprit"]
    pages = [json.loads(line) for line in (tmp_path / "notifications.jsonl").read_text().splitlines()]
    firing = [page["groupLabels"] for page in pages if page["status"] == "firing"]
    if fault == "cancelled":
        assert (culprit, firing) == (None, [])
    else:
        assert (culprit["host"], culprit["device"], culprit["cause"]) == (f"gpu{CULPRIT:02}", "mlx5_0", fault)
        assert len(firing) == 1, firing
