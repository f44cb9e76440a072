"""What the host and the card know, beside the packets: counters, their findings, the guard, and the owners of QPs."""

import os

import pytest
from harness import json_lines, wait_for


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
    sniffer = start(daemon, "--dev", "all", "--guard", "on", sim=["--devices", "2"])
    sniffer.card("mlx5_0/ramp-attached=rx_discards_phy:5000", "mlx5_1/ramp=rx_discards_phy:5000")
    sniffer.wait_for_log(r"mlx5_0.*sniffing harms this port \(discards .* detached for 30 s")
    sniffer.wait_for_log(r"mlx5_1.*no better without the sniffer")
    sniffer.scrape_when("rocesniff_guard_trips_total", 1, device="mlx5_0")
    metrics = sniffer.scrape_when("rocesniff_capture_up", 1, device="mlx5_1")
    assert metrics.sum("rocesniff_guard_trips_total") == 1
    assert sniffer.card()["ports"]["mlx5_0:1"]["attached"] == 0
    assert "sniffing harms" in sniffer.command("status").stdout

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
