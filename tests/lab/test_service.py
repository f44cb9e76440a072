"""The unit, under a real systemd."""

from service import CONFIG, PACKAGED_CONFIG, run_workload

CAP_NET_RAW = 1 << 13
# Stops one thread, as a hang in a driver would, and leaves the others running.
HOLD_THREAD = """
import ctypes, os, sys
SEIZE, INTERRUPT, WAIT_ALL = 0x4206, 0x4207, 0x40000000
thread = int(sys.argv[1])
for request in SEIZE, INTERRUPT:
    assert ctypes.CDLL(None).ptrace(request, thread, None, None) == 0
while os.WIFSTOPPED(os.waitpid(thread, WAIT_ALL)[1]):
    pass
"""


def test_as_packaged_it_waits_for_a_card_with_few_privileges(lab, service):
    lab.b.run(f"cp {PACKAGED_CONFIG} {CONFIG}; systemctl is-enabled rocesniffd; systemctl restart rocesniffd")
    assert service.scrape().sum("rocesniff_capture_up") == 0
    assert service.get("/api/status")[0] == 404
    pid = service.property("MainPID")
    assert lab.b.run(f"stat --format %U /proc/{pid}") == "rocesniff\n"
    assert f"CapEff:\t{CAP_NET_RAW:016x}" in lab.b.run(f"cat /proc/{pid}/status")


def test_only_root_and_the_group_can_use_the_control_socket(lab, service):
    nobody = "setpriv --reuid nobody --regid nogroup"
    lab.b.run(f"{nobody} --groups rocesniff rocesniff status")
    assert "rocesniff" in lab.b.run(f"{nobody} --clear-groups rocesniff status 2>&1", status=1)


def test_reload_applies_a_good_file_and_refuses_a_bad_one(lab, service):
    pid = service.property("MainPID")
    lab.b.run(f"sed -i 's/^page = off/page = on/' {CONFIG}; systemctl reload rocesniffd")
    lab.b.wait_for(lambda: service.get("/api/status")[0] == 200, "the page")

    line = lab.b.run(f"echo 'gaurd = off' >>{CONFIG}; wc -l <{CONFIG}").strip()
    lab.b.run("systemctl reload rocesniffd", status=1)
    lab.b.wait_for(lambda: f"{CONFIG}:{line}" in service.log(), "the line of the mistake in the journal")
    assert service.property("MainPID") == pid


def test_a_pause_outlasts_a_restart(lab, service):
    lab.b.run("rocesniff pause; systemctl restart rocesniffd")
    service.scrape_when(lambda m: m.sum("rocesniff_capture_paused") == 1, "the pause")
    run_workload(lab, "rping")
    assert service.scrape().sum("rocesniff_packets_total") == 0
    lab.b.run("rocesniff resume")
    service.scrape_when(lambda m: m.sum("rocesniff_capture_up") == 1, "the capture")
    run_workload(lab, "rping")
    service.scrape_when(lambda m: m.sum("rocesniff_packets_total") > 0, "packets")


def test_a_stuck_capture_thread_trips_the_watchdog(lab, service):
    service.restart_with(drop_in="[Service]\nWatchdogSec=10\nTimeoutAbortSec=5")
    pid = service.property("MainPID")
    lab.b.run("sleep 15")
    assert service.property("MainPID") == pid, "a healthy daemon keeps the watchdog quiet"

    thread = lab.b.run(f"grep -l capture /proc/{pid}/task/*/comm").split("/")[4]
    lab.b.run(f"/usr/bin/python3 -c '{HOLD_THREAD}' {thread}")
    lab.b.until(f"systemctl is-active rocesniffd && ! test -e /proc/{pid}")
    assert "Watchdog timeout" in service.log()
    service.scrape_when(lambda m: m.sum("rocesniff_capture_up") == 1, "the capture")
