"""The kernel's ib_mad tracepoints."""

import json

from harness import ROOT
from service import run_workload

INSTANCES = "/sys/kernel/tracing/instances"
# As the server sees it. Either end may hang up first, or both at once.
CM_SET_UP = [("rx", "CM.Send.REQ"), ("tx", "CM.Send.REP"), ("rx", "CM.Send.RTU")]
CM_TEARDOWN = {"CM.Send.DREQ", "CM.Send.DREP"}


def trace(guest, flags=""):
    return guest.start(f"exec rocesniff mads {flags}").wait_for_message("tracing")


def test_mads_shows_the_cm_exchange_and_leaves_nothing(lab):
    as_text, as_json = trace(lab.b), trace(lab.b, "--json")
    run_workload(lab, "rping")
    lab.b.wait_for(lambda: "DREP" in as_text.stdout, "the last MAD, live")
    mads = [json.loads(line) for line in as_json.stop("TERM").splitlines()]
    lines = [line.split() for line in as_text.stop().splitlines()]

    assert [(mad["direction"], mad["name"]) for mad in mads][:3] == CM_SET_UP
    assert {mad["name"] for mad in mads[3:]} == CM_TEARDOWN
    assert [tuple(words[2:4]) for words in lines] == [(mad["direction"], mad["name"]) for mad in mads]
    assert {(mad["device"], mad["port"], mad["class"]) for mad in mads} == {("rxe0", 1, 7)}
    assert lab.b.run(f"ls {INSTANCES}; cat /sys/kernel/tracing/set_event") == ""


def test_a_killed_run_stops_tracing_and_the_next_clears_up(lab):
    trace(lab.b).stop("KILL", status=None)
    assert lab.b.run(f"cat {INSTANCES}/*/tracing_on") == "0\n"
    lab.b.run("rocesniff mads --duration 0.1s")
    assert lab.b.run(f"ls {INSTANCES}") == ""


def test_the_service_counts_them_as_the_wire_does(lab, service):
    example = (ROOT / "systemd/examples/count-mads.conf").read_text()
    service.restart_with("count-mads = on", drop_in=example[example.index("[Service]") :].strip())
    run_workload(lab, "rping")
    agree = lambda m: m.sum("rocesniff_host_mads_total") == m.sum("rocesniff_mads_total") >= 5
    service.scrape_when(agree, "the same MADs from both sources")
    assert lab.b.run(f"systemctl stop rocesniffd; ls {INSTANCES}") == ""
