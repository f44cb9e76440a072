"""Faults of the card, injected into a running daemon."""

import json
import os
import re
import socket
import time
from pathlib import Path

import pytest
from harness import PATIENCE, run, wait_for
from made_captures import SECOND, read_pcap

STEADY = ["--load", "--rate", "2k"]


@pytest.fixture
def start(daemon):
    def started(*flags, sim=()):
        return daemon("--reopen-delay", "10ms", *flags, sim=[*STEADY, "--dir", "card", "--stats", "stats.json", *sim])

    return started


def inject(running, *faults):
    """Returns the card's statistics once the faults are in force."""
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(os.path.realpath(running.folder / "card/ctl"))
        control.sendall(" ".join(faults).encode() + b"\n")
        return json.loads(control.makefile().read())


def wait_until_up(running, up, **labels):
    return running.scrape_until(lambda m: [v for _, v in m.series("rocesniff_capture_up", **labels)] == [up], f"up={up}")


def more_packets(running, count=300, **labels):
    """Waits until that many more have been captured."""
    so_far = running.scrape().sum("rocesniff_packets_total", **labels)
    return running.scrape_when("rocesniff_packets_total", so_far + count, **labels)


def stop_and_balance(running):
    """Every frame that the card delivered was counted, and everything was given back to it."""
    totals = running.stop()
    card = json.loads((running.folder / "stats.json").read_text())
    assert not any(card["live"].values()) and card["warnings"] == 0
    assert totals["frames"] <= card["delivered"]
    return totals, card


def source_drops(metrics):
    return metrics.sum("rocesniff_dropped_frames_total", stage="source")


def test_a_device_absent_at_boot_is_waited_for_while_the_other_goes_on(start):
    running = start("--dev", "mlx5_0", "--dev", "mlx5_1", "--no-files", sim=["--devices", "2", "--fault", "mlx5_1/unplug"])
    wait_until_up(running, 0, device="mlx5_1")
    more_packets(running, device="mlx5_0")
    inject(running, "mlx5_1/plug")
    wait_until_up(running, 1, device="mlx5_1")
    more_packets(running, device="mlx5_1")
    stop_and_balance(running)


def test_a_flapping_port_keeps_its_queue(start):
    running = start("--no-files", sim=["--fault", "port-down"])
    for _ in range(3):
        wait_until_up(running, 0)
        inject(running, "port-up")
        wait_until_up(running, 1)
        more_packets(running, 50)
        inject(running, "port-down")
    totals, card = stop_and_balance(running)
    assert card["attaches"] == 1 and totals["frames"] == card["delivered"]


@pytest.mark.sanitize
@pytest.mark.parametrize("rings, fault", [
    *(("direct", fault) for fault in ("qp-fatal", "cq-overrun", "device-fatal", "unplug", "long-frame-fatal=30000")),
    *(("verbs", fault) for fault in ("unplug", "long-frame-fatal=30000", "fail=post_recv:ENOMEM:1", "fail=req_notify_cq:EIO:1")),
])  # fmt: skip
def test_a_broken_queue_is_reopened_and_the_counters_carry_on(start, rings, fault):
    running = start("--rings", rings)
    more_packets(running)
    inject(running, fault)
    if fault == "unplug":
        wait_until_up(running, 0)
        inject(running, "plug")
    elif "req_notify_cq" in fault:  # It is called only before a sleep, which steady traffic may never allow.
        inject(running, "port-down")
        wait_for(lambda: inject(running)["attaches"] == 2, "the reopen")
        inject(running, "port-up")
    wait_for(lambda: inject(running)["attaches"] == 2, "the reopen")
    metrics = more_packets(running)
    assert metrics.sum("rocesniff_packets_total") >= 600 and metrics.sum("rocesniff_findings_total", kind="packet_loss") == 0
    totals, card = stop_and_balance(running)
    assert card["attaches"] == 2 and "slicing is not available" not in running.log
    times = [stamp for path in running.files() for stamp, _ in read_pcap(path.read_bytes())]
    assert len(times) == totals["packets"] and times == sorted(times)


def test_a_thousand_reopens_leak_nothing(daemon):
    sim = ["--load", "--rate", "200", "--dir", "card", "--stats", "stats.json", "--memlock", "1M"]
    # A slow read of a counter gets a thread for a moment, whose stack is kept. Small stacks do not look like a leak.
    running = daemon("--dev", "mlx5_0", "--reopen-delay", "1us", "--no-files", sim=sim, wrapper=["prlimit", "--stack=524288"])
    process = Path(f"/proc/{running.process.pid}")

    def break_it(rounds):
        for round_ in range(rounds):
            attaches = wait_for(lambda: (card := inject(running))["attached"] and card, "the sniffer")["attaches"]
            for faults in [["qp-fatal"], ["cq-overrun"], ["device-fatal"], ["unplug", "plug"]][round_ % 4]:
                inject(running, faults)
            deadline = time.monotonic() + 60
            while inject(running)["attaches"] == attaches:
                assert time.monotonic() < deadline, running.log
                time.sleep(0.002)

    def held():
        more_packets(running, 20)
        heap = int(re.search(r"VmData:\s+(\d+)", (process / "status").read_text())[1])
        return {"descriptors": len(os.listdir(process / "fd")), "threads": len(os.listdir(process / "task")), "KiB": heap}

    break_it(40)
    before = held()
    break_it(1000)
    slack = {"descriptors": 3, "threads": 0, "KiB": 4095}
    # A scrape or a counter may have a descriptor or a thread just then; a leak would stay.
    wait_for(lambda: all(count <= before[what] + slack[what] for what, count in held().items()), f"no more than {before}")
    assert stop_and_balance(running)[1]["attaches"] > 1040


@pytest.mark.parametrize("fault", ["fail=alloc_null_mr:EOPNOTSUPP", "slicing-fails", "slicing-fails@100f"])
def test_slicing_falls_back_within_the_budget_and_says_so_once(start, fault):
    running = start("--copy-budget", "500K", "--no-files", sim=["--memlock", "2M", "--fault", fault])
    running.wait_for_log("slicing is not available")
    more_packets(running, 100)
    attaches = inject(running)["attaches"]
    inject(running, "qp-fatal")
    wait_for(lambda: inject(running)["attaches"] > attaches, "the reopen")
    began = time.monotonic()
    first = inject(running)
    metrics = more_packets(running, 600)
    assert metrics.series("rocesniff_capture_info", mode="auto", slicing="off")
    copied = inject(running)["copied_bytes"] - first["copied_bytes"]
    assert copied < 500 * 1024 * (time.monotonic() - began + 0.1) + 2 * 128 * 1100
    assert stop_and_balance(running)[1]["attaches"] == attaches + 1
    assert running.log.count("slicing is not available") == 1


@pytest.mark.parametrize("sim", [["--profile", "cx7-realtime"], ["--fault", "fail=create_cq_ex:EOPNOTSUPP:1"],
                                 ["--fault", "zero-stamps"], ["--fault", "zero-stamps@100f"]])
def test_timestamps_fall_back_to_software_and_say_so_once(start, sim):
    before = time.time_ns()
    running = start(sim=sim)
    running.wait_for_log("hardware timestamps are not available")
    assert more_packets(running).series("rocesniff_capture_info", clock="software")
    inject(running, "qp-fatal")
    wait_for(lambda: inject(running)["attaches"] == 2, "the reopen")
    more_packets(running, 1000)
    stop_and_balance(running)
    times = [stamp for path in running.files() for stamp, _ in read_pcap(path.read_bytes())]
    assert before <= times[0] and times[0] + SECOND // 5 < times[-1] <= time.time_ns() and times == sorted(times)
    assert running.log.count("hardware timestamps are not available") == 1


def test_transmitted_copies_with_bad_icrcs_count_as_unchecked(start):
    running = start("--no-files", sim=["--fault", "bad-tx-icrc"])
    running.wait_for_log("cannot be checked")
    metrics = more_packets(running, 1000)
    assert metrics.sum("rocesniff_icrc_checks_total", result="bad") == metrics.sum("rocesniff_findings_total") == 0
    for direction, result in (("tx", "unchecked"), ("rx", "good")):
        packets = metrics.sum("rocesniff_packets_total", direction=direction)
        assert metrics.sum("rocesniff_icrc_checks_total", direction=direction, result=result) == packets > 0
    assert running.log.count("cannot be checked") == 1


def test_a_low_locked_memory_limit_gives_a_shallower_queue_or_the_figure(start, daemon):
    running = start("--no-files", sim=["--memlock", "8M"])
    running.wait_for_log(r"1,024 frames instead of 32,768.*limit is 8 MiB.*needs 145 MiB.*ulimit -l")
    more_packets(running)

    refused = daemon("--no-files", sim=["--memlock", "64K"], ready=False)
    refused.wait(status=1)
    figure = re.search(r"limit is 64 KiB. It needs 145 MiB \(ulimit -l (\d+)\)", refused.log)[1]
    enough = start("--no-files", sim=["--memlock", figure + "K"])
    enough.wait_for_log("queue depth 32768")


def test_buffers_grow_with_the_mtu(start):
    running = start("--mode", "full", "--no-files", sim=["--mtu", "1500"])
    more_packets(running, 10)
    inject(running, "mtu=9000")
    wait_for(lambda: inject(running)["attaches"] == 2, "the rebuild")
    inject(running, "long-frame=9014")
    running.scrape_when("rocesniff_non_rdma_frames_total", 1)


@pytest.mark.parametrize("trouble", [[], ["fail=query_port:EBUSY:5"]], ids=["at-once", "after-failed-queries"])
def test_a_new_gid_gives_packets_their_direction(start, trouble):
    running = start("--no-files", sim=["--local", "192.0.2.99", "--mac", "02:00:00:00:99:99"])
    assert more_packets(running).sum("rocesniff_packets_total", direction="tx") == 0
    inject(running, *trouble, "add-gid=10.0.0.1")
    running.scrape_when("rocesniff_packets_total", 1, direction="tx")


def test_the_shared_drop_counter_neither_falls_nor_leaps(start):
    running = start("--no-files", sim=["--fault", "fail=bind_counter:EPERM", "--fault", "set=out_of_buffer:4294967290"])
    assert source_drops(more_packets(running)) == 0
    steps = [("add=out_of_buffer:10", 10), ("add=out_of_buffer:990", 1000), ("set=out_of_buffer:3", 1003)]
    for fault, total in steps:
        so_far = source_drops(running.scrape())
        inject(running, fault)
        assert source_drops(running.scrape_until(lambda m: source_drops(m) != so_far, fault)) == total


def test_empty_wakeups_and_missing_counters_harm_nothing(start):
    running = start("--no-files", sim=["--fault", "remove=all", "--fault", "fail=modify_cq:EOPNOTSUPP"])
    for _ in range(20):
        inject(running, "empty-wakeup")
    more_packets(running)
    totals, card = stop_and_balance(running)
    assert totals["frames"] == card["delivered"] and card["attaches"] == 1


STEPPED_CLOCK = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec* time) {
  int result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME && access("stepped", F_OK) == 0) time->tv_sec += STEP;
  return result;
}
"""


@pytest.mark.parametrize("step", [3600, -3600])
def test_written_times_follow_a_step_of_the_system_clock(daemon, tmp_path, step):
    shim = tmp_path / "stepped.so"
    run("cc", "-shared", "-fPIC", f"-DSTEP={step}", "-o", shim, "-x", "c", "-", input=STEPPED_CLOCK)
    running = daemon(sim=STEADY, env={"LD_PRELOAD": str(shim)})
    more_packets(running)
    (running.folder / "stepped").touch()
    metrics = more_packets(running, 1000)
    totals = running.stop()
    times = sorted(stamp for path in running.files() for stamp, _ in read_pcap(path.read_bytes()))
    leaps = [later - earlier for earlier, later in zip(times, times[1:]) if later - earlier > SECOND]
    assert len(times) == totals["packets"] and metrics.sum("rocesniff_findings_total") == 0
    assert leaps == [pytest.approx(3600 * SECOND, abs=PATIENCE * SECOND)]
    assert (times[-1] if step > 0 else times[0]) == pytest.approx(time.time_ns() + step * SECOND, abs=PATIENCE * SECOND)
