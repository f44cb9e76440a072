"""The packaged service watches a real RDMA stack. The kernel and the switch say what the counts must be."""

import json

import pytest
from service import WORKLOADS, kernel_counters, run_workload, start_server


def watch(lab, service, workload, **drops):
    """What the switch saw, how guest b's counters rose, and a scrape that has caught up with both."""
    before = kernel_counters(lab.b)
    traffic = lab.switch.begin(**drops)
    run_workload(lab, workload)
    arrived = lambda: traffic.sent.total() - sum(packet.sender == "a" for packet in traffic.dropped)
    metrics = service.scrape_when(lambda m: m.sum("rocesniff_packets_total") >= arrived(), "every packet")
    after = kernel_counters(lab.b)
    assert metrics.sum("rocesniff_packets_total") == arrived()
    return traffic, {name: after[name] - before[name] for name in after}, metrics


def assert_counts_agree(metrics, kernel):
    assert kernel["rcvd_pkts"] > 0
    assert metrics.sum("rocesniff_packets_total", direction="rx") == kernel["rcvd_pkts"]
    assert metrics.sum("rocesniff_packets_total", direction="tx") == kernel["sent_pkts"]
    assert metrics.sum("rocesniff_naks_total", type="sequence") == kernel["out_of_seq_request"]
    assert metrics.sum("rocesniff_icrc_checks_total", result="good") == kernel["rcvd_pkts"] + kernel["sent_pkts"]
    assert metrics.sum("rocesniff_dropped_frames_total") == 0


@pytest.mark.parametrize("workload", WORKLOADS)
def test_healthy_counts_agree_with_the_kernel(lab, service, workload):
    _, kernel, metrics = watch(lab, service, workload)
    assert_counts_agree(metrics, kernel)
    assert [event for event in service.objects("events") if event["severity"] != "info"] == []


@pytest.mark.parametrize("workload, lost", [("ib_write_bw", {10, 90, 170}), ("rping", {20})], ids=["ib_write_bw", "rping"])
def test_loss_is_counted_as_the_kernel_counts_it_and_saved(lab, service, workload, lost):
    traffic, kernel, metrics = watch(lab, service, workload, a=lost)
    assert len(traffic.dropped) == len(lost)
    assert_counts_agree(metrics, kernel)

    saved = lambda: [event for event in service.objects("events") if event["incident"]]
    (finding,) = lab.b.wait_for(saved, "an incident")
    assert finding["kind"] == "packet_loss"
    lab.b.until(f"test -e {finding['incident']}")
    report = json.loads(lab.b.run(f"rocesniff report --json {finding['incident']}"))
    assert report["findings"][0]["kind"] == "packet_loss"


def test_the_cards_own_counters_are_exported(lab, service):
    run_workload(lab, "rping")
    received = kernel_counters(lab.b)["rcvd_pkts"]
    service.scrape_when(lambda m: m.sum("rocesniff_card_rcvd_pkts_total") == received, f"rcvd_pkts to be {received}")


def rping_owners(metrics):
    return {(int(labels["pid"]), int(labels["qp"], 16)) for labels, _ in metrics.series("rocesniff_qp_owner_info", command="rping")}


def rping_until_named(lab, service):
    """The process and both QP numbers as the kernel gives them, and the scrape that first agrees."""
    server = start_server(lab, "rping -s")
    client = lab.a.start(f"exec rping -c -a {lab.b.address}")
    lab.b.until("rdma resource show qp | grep -q 'RTS.*rping'")
    (qp,) = [qp for qp in json.loads(lab.b.run("rdma --json resource show qp")) if qp["comm"] == "rping"]
    owners = {(qp["pid"], qp["lqpn"]), (qp["pid"], qp["rqpn"])}
    metrics = service.scrape_when(lambda m: owners <= rping_owners(m), "rping's name")
    client.stop("KILL", status=None)
    server.wait(status=None)
    return owners, metrics


def test_rpings_qp_carries_its_process_even_after_it_has_gone(lab, service):
    first, _ = rping_until_named(lab, service)
    second, metrics = rping_until_named(lab, service)
    assert rping_owners(metrics) == first | second
    assert "rping" in lab.b.run("rocesniff flows")
