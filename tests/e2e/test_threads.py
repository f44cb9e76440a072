"""How the daemon's threads start and share the ports."""

import re
from pathlib import Path

import pytest
from harness import BUILD, ROCESNIFFD, SIMNIC, run


@pytest.mark.skipif(BUILD.name.endswith("san"), reason="a sanitizer's runtime must be the first to see pthread_create")
def test_a_thread_that_cannot_start_ends_the_daemon_cleanly_or_is_done_without(tmp_path):
    library = tmp_path / "fail_thread.so"
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("fail_thread.c"), "-ldl")
    command = [ROCESNIFFD, "--dev", "all", "--no-files", "--listen", "off", "--control", "off", "--duration", "100ms"]
    statuses = []
    for thread in range(1, 15):
        # Freed memory is overwritten, so that a thread that still uses it crashes.
        environment = ["env", f"LD_PRELOAD={library}", f"FAIL_THREAD={thread}", "MALLOC_PERTURB_=165"]
        result = run(*environment, SIMNIC, "--devices", "2", "--", *command, status=None, cwd=tmp_path)
        assert result.returncode in (0, 1), f"thread {thread}: {result.returncode}\n{result.stderr}"
        statuses.append(result.returncode)
    assert statuses.count(1) >= 6


@pytest.mark.parametrize("faults", [["mlx5_1/port-down", "mlx5_3/port-down"], ["unplug", "plug@300ms"]], ids=["half cabled", "late"])
def test_busy_ports_spread_over_the_budgets_cores(daemon, faults):
    sim = ["--devices", "4", "--load", "--rate", "20k", *(word for fault in faults for word in ("--fault", fault))]
    sniffer = daemon("--dev", "all", "--wait", "on", "--no-files", "--mode", "headers", "--cpu-budget", "2", sim=sim)
    sniffer.scrape_when("rocesniff_frames_total", 40_000, device="mlx5_2")
    run_times = [
        int((task / "schedstat").read_text().split()[0])
        for task in Path(f"/proc/{sniffer.process.pid}/task").iterdir()
        if re.fullmatch(r"capture-\d+\n", (task / "comm").read_text())
    ]
    assert len(run_times) == 2 and min(run_times) > max(run_times) / 3
