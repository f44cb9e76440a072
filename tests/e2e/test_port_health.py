"""What the host and the card know, beside the packets: counters, their findings, the guard, and the owners of QPs."""

import os
import time

import pytest
from harness import ROCESNIFFD, SIMNIC, json_lines, run, wait_for


def start(daemon, *flags, sim=()):
    """Returns once the counters have their baseline."""
    sniffer = daemon("--no-files", "--journal-size", "8M", *flags, sim=["--mtu", "1500", *sim])
    sniffer.scrape_when("rocesniff_capture_up", 1)
    wait_for(lambda: sniffer.scrape().series("rocesniff_card_rx_discards_phy_total"), "the card's counters")
    return sniffer


def finding(sniffer, kind):
    events = lambda: json_lines(sniffer.command("events", "--json"))
    sniffer.scrape_when("rocesniff_findings_total", 1, kind=kind)
    (found,) = wait_for(lambda: [event for event in events() if event["kind"] == kind], kind)
    return found


def kinds(sniffer):
    return {labels["kind"] for labels, count in sniffer.scrape().series("rocesniff_findings_total") if count}


@pytest.mark.parametrize("kind, faults, says", [
    ("pfc_stall", ["ramp=rx_prio3_pause:2000", "ramp=rx_prio3_pause_duration:300000"], "priority 3"),
    ("host_backpressure", ["ramp=tx_prio3_pause:2000", "ramp=tx_prio3_pause_duration:300000"], "pausing the network"),
    ("link_flap", ["port-down", "port-up"], "down 1 time"),
    ("physical_errors", ["add=rx_crc_errors_phy:1234"], "1,234"),
    ("transport_errors", ["ramp=local_ack_timeout_err:50"], "ACK timeouts"),
])
@pytest.mark.parametrize("paused", [False, True], ids=["attached", "detached"])
def test_the_ports_counters_give_findings(daemon, kind, faults, says, paused):
    sniffer = start(daemon, sim=["--idle"])
    if paused:
        sniffer.command("pause")
        sniffer.scrape_when("rocesniff_capture_paused", 1)
    sniffer.card(*faults)
    found = finding(sniffer, kind)
    assert found["severity"] in ("warning", "error")
    assert says in found["summary"]
    assert kinds(sniffer) == {kind}


def test_a_failed_request_is_an_error_that_names_its_qp_and_an_ending_job_is_none(daemon):
    sniffer = start(daemon, sim=["--idle", "--owner", "0x100:0x1100:nvme_rdma", "--owner", "0x101:0x1101:rpcrdma"])
    sniffer.card("add=roce_adp_retrans:6", "add=roce_adp_retrans_to:2", "add=resp_cqe_flush_error:4096", "add=resp_cqe_error:4096")
    sniffer.scrape_when("rocesniff_card_resp_cqe_error_total", 4096)
    sniffer.card("fail-owner=0x100", "add=local_ack_timeout_err:7", "add=req_transport_retries_exceeded:1",
                 "add=req_cqe_flush_error:63", "add=req_cqe_error:64")
    says = "7 ACK timeouts, 1 request out of retries, 1 failed completion. In the error state: QP 0x000100 of [nvme_rdma]."
    wait_for(lambda: says in finding(sniffer, "transport_errors")["summary"], says)
    found = finding(sniffer, "transport_errors")
    assert (found["severity"], found["process"]["module"]) == ("error", "nvme_rdma")
    (period,) = sniffer.api("status")["ports"][0]["card_errors"]["periods"]
    assert (period["timeouts"], period["retries_exceeded"], period["failed_completions"]) == (7, 1, 1)


def test_the_cards_errors_join_the_packets_finding(daemon):
    sniffer = start(daemon, sim=["--scenario", "peer_silent", "--realtime"])
    finding(sniffer, "peer_silent")
    sniffer.card("add=local_ack_timeout_err:7", "add=req_transport_retries_exceeded:1")
    wait_for(lambda: "1 request out of retries" in finding(sniffer, "peer_silent")["summary"], "the card's counts")
    assert kinds(sniffer) == {"peer_silent"}


def test_eight_ports_share_one_pace_for_the_costly_counters(daemon):
    sniffer = start(daemon, "--dev", "all", sim=["--devices", "8", "--idle"])

    def after_readings(count):
        for _ in range(count):
            total = sniffer.scrape().sum("rocesniff_card_np_cnp_sent_total", device="mlx5_7")
            sniffer.card("mlx5_7/add=np_cnp_sent:1")
            sniffer.scrape_when("rocesniff_card_np_cnp_sent_total", total + 1, device="mlx5_7")
        return sniffer.card()["ports"]["mlx5_7:1"]["ethtool_reads"]

    cost_is_measured = after_readings(3)
    started = time.monotonic()
    assert after_readings(4) - cost_is_measured <= 1 + (time.monotonic() - started) // 4.5


def test_an_unreadable_counter_gets_one_warning(daemon):
    sniffer = start(daemon, sim=["--idle", "--fault", "unreadable=link_downed"])
    sniffer.wait_for_log("cannot read the card's link_downed")
    sniffer.card("set=np_cnp_sent:5")
    sniffer.scrape_when("rocesniff_card_np_cnp_sent_total", 5)
    sniffer.stop()
    assert sniffer.log.count("link_downed") == 1


def test_a_short_run_that_saw_nothing_says_so():
    command = [ROCESNIFFD, "--no-files", "--listen", "off", "--control", "off", "--duration", "1500ms"]
    assert "the sniffer sees none" in run(SIMNIC, "--fault", "blind", "--", *command).stderr


def test_traffic_of_virtual_functions_is_not_covered_and_the_hosts_own_tcp_is_no_such_thing(daemon):
    own_tcp = ["--fault", "mlx5_1/ramp=rx_packets_phy:30000", "--fault", "mlx5_1/ramp=rx_vport_unicast_packets:30000"]
    sniffer = start(daemon, "--dev", "all", sim=["--devices", "2", "--load", "--rate", "2k", "--fault", "mlx5_0/vf-traffic=9000", *own_tcp])
    share = sniffer.wait_for_log(r"mlx5_0:1: about .* (\d+)% of those on the wire, belong to other functions")[1]
    assert int(share) == pytest.approx(90, abs=3)
    coverage = lambda metrics, device: metrics.sum("rocesniff_capture_coverage_ratio", device=device, direction="rx")
    sniffer.scrape_until(lambda m: 0 < coverage(m, "mlx5_0") < 0.3 and coverage(m, "mlx5_1") > 0.9, "the coverage")
    assert "mlx5_1:1: about" not in sniffer.log


def test_the_workloads_drops_are_exported_without_the_sniffers(daemon):
    sniffer = start(daemon, "--mode", "headers", sim=["--load", "--rate", "1k"])
    dropped = sniffer.card("add=out_of_buffer:9", "burst=50000")["dropped"]
    assert dropped > 10_000
    sniffer.scrape_when("rocesniff_card_out_of_buffer_total", dropped + 9)
    assert sniffer.scrape_when("rocesniff_workload_out_of_buffer_total", 9).sum("rocesniff_workload_out_of_buffer_total") == 9


def test_counters_are_exported_in_base_units_and_never_fall(daemon):
    sniffer = start(daemon, sim=["--idle", "--fault", f"set=packet_seq_err:{2**32 - 5}", "--fault", "remove=np_cnp_sent"])
    sniffer.card("add=packet_seq_err:10", "set=rp_cnp_handled:700", "set=rx_prio3_pause_duration:2500")
    sniffer.scrape_when("rocesniff_card_rp_cnp_handled_total", 700)
    sniffer.card("set=rp_cnp_handled:3")
    metrics = sniffer.scrape_when("rocesniff_card_rp_cnp_handled_total", 701)
    assert metrics.sum("rocesniff_card_rp_cnp_handled_total") == 703
    assert metrics.sum("rocesniff_card_packet_seq_err_total") == 2**32 + 5
    assert metrics.sum("rocesniff_card_rx_prio_pause_duration_seconds_total", priority="3") == pytest.approx(0.0025)
    assert metrics.series("rocesniff_card_np_cnp_sent_total") == []


@pytest.mark.sanitize
def test_a_counter_that_hangs_holds_up_nothing(daemon):
    sniffer = start(daemon, "--dev", "all", sim=["--devices", "2", "--idle", "--fault", "mlx5_0/hang=np_cnp_sent"])
    sniffer.card("set=resp_cqe_error:9")
    for device in ("mlx5_0", "mlx5_1"):
        sniffer.scrape_when("rocesniff_card_resp_cqe_error_total", 9, device=device)
    sniffer.stop()


def test_the_guard_leaves_only_the_port_that_it_harms(daemon):
    sniffer = start(daemon, "--dev", "all", sim=["--devices", "2"])
    sniffer.card("mlx5_0/ramp-attached=rx_discards_phy:5000", "mlx5_1/ramp=rx_discards_phy:5000")
    sniffer.wait_for_log(r"mlx5_0.*sniffing harms this port \(discards .* detached for 30 s")
    sniffer.wait_for_log(r"mlx5_1.*no better without the sniffer")
    sniffer.scrape_when("rocesniff_guard_trips_total", 1, device="mlx5_0")
    metrics = sniffer.scrape_when("rocesniff_capture_up", 1, device="mlx5_1")
    assert metrics.sum("rocesniff_guard_trips_total") == 1
    assert sniffer.card()["ports"]["mlx5_0:1"]["attached"] == 0
    wait_for(lambda: "sniffing harms" in sniffer.command("status").stdout, "the reason in the status")

    sniffer.card("mlx5_0/ramp-attached=rx_discards_phy:0")
    sniffer.scrape_when("rocesniff_capture_up", 1, device="mlx5_0")


@pytest.mark.parametrize("faults, upper_bound, dropped", [([], 0, 0), (["--fault", "fail=bind_counter:EPERM"], 1, 9)])
def test_other_qps_drops_count_only_without_a_counter_of_its_own(daemon, faults, upper_bound, dropped):
    sniffer = start(daemon, sim=["--idle", *faults])
    sniffer.card("add=out_of_buffer:9")
    assert sniffer.scrape_when("rocesniff_card_out_of_buffer_total", 9).sum("rocesniff_source_drops_upper_bound") == upper_bound
    sniffer.scrape_when("rocesniff_dropped_frames_total", dropped, stage="source")
    assert sniffer.stop()["dropped"] == dropped


def test_flows_are_named_after_their_process_or_module(daemon):
    sniffer = start(daemon, sim=["--owner", f"0x100:0x1100:{os.getpid()}", "--owner", "0x101:0x1101:nvme_rdma"])
    sniffer.scrape_when("rocesniff_qp_owner_info", 1, module="nvme_rdma")
    with open("/proc/self/comm") as comm:
        sniffer.scrape_when("rocesniff_qp_owner_info", 1, pid=str(os.getpid()), command=comm.read().strip(), qp="0x000100")
