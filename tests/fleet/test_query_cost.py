"""`explain --prometheus` on made-up samples of 1,000 hosts with eight ports each. With -s it prints what that costs."""

import json
import time

from harness import Metrics, http_get, rocesniff
from stored_metrics import History

FAULT = int(time.time()) - 3600
SCRAPES = range(FAULT - 690, FAULT + 210, 15)
JOB_HOSTS, CULPRIT = 64, 7


def test_the_culprit_is_found_among_a_thousand_hosts(tmp_path):
    history = History()
    for host in range(1000):
        ones = [(when, 1) for when in SCRAPES if host != CULPRIT or when <= FAULT]
        history.add("up", host, [(when, int(when <= ones[-1][0])) for when in SCRAPES])
        history.add("rocesniff_build_info", host, ones)
        for card in range(8):
            nic = {"device": f"mlx5_{card}", "port": "1"}
            for name in ("rocesniff_link_up", "rocesniff_inconclusive"):
                history.add(name, host, ones, **nic)
            history.add("rocesniff_address_info", host, ones, **nic, address=f"10.{card}.{host // 250}.{host % 250}")
            history.add("rocesniff_port_packets_total", host, [(when, when * 10**7) for when, _ in ones], **nic, direction="tx")
            if host >= JOB_HOSTS:
                continue
            for qp in range(31):  # With eight ports, the daemon's default of 250 series.
                history.add("rocesniff_qp_owner_info", host, ones, **nic, qp=str(qp), slurm_job="77")
            history.add("rocesniff_finding_start_time_seconds", host, [(when, FAULT + 1) for when, _ in ones if 0 < when - FAULT < 90],
                        **nic, kind="peer_silent", severity="error", peer=f"10.{card}.0.{CULPRIT}", workload="job 77")  # fmt: skip

    with history.served(tmp_path) as url:
        for question in (["--at", FAULT], ["--job", 77]):
            before = Metrics(http_get(url + "/metrics"))
            answer = json.loads(rocesniff("explain", "--json", "--prometheus", url, *question).stdout)
            after = Metrics(http_get(url + "/metrics"))
            assert (answer["culprit"]["host"], answer["culprit"]["cause"]) == ("gpu07.example.com:9791", "dead_host")
            names = ("prometheus_http_requests_total", "process_cpu_seconds_total", "prometheus_http_response_size_bytes_sum")
            requests, cpu, size = (after.sum(name) - before.sum(name) for name in names)
            print(f"{question[0]}: {requests - 1:.0f} queries, {cpu:.2f} s of Prometheus's CPU, {size / 1e6:.2f} MB sent")
