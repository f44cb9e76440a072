"""What is compared with what, and the ratio that each should reach."""

import functools
import os
import pty
import signal
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import BIN, Bench, Words, cpu_seconds, require, status_mib, text

MILLION = 1_000_000
PACKETS = 16 * MILLION
Measure = Callable[[], float]
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Case:
    name: str
    work: str
    beside: str
    ours: Measure
    theirs: Measure
    target: float | None
    unit: str = "Mpps"
    scale: float = MILLION
    once: bool = False


def watch_closely(bench: Bench, daemon: "subprocess.Popen[bytes]") -> None:
    """Scrapes ten times a second, with `top` open on a terminal, until the daemon ends."""
    url = bench.daemon_url()
    screen, terminal = pty.openpty()
    command = text([BIN / "rocesniff", "top", "--control", bench.scratch / "control.sock"])
    top = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    drawn = bytearray()

    def read_screen() -> None:
        try:
            while chunk := os.read(screen, 65536):
                drawn.extend(chunk)
        except OSError:
            pass

    reader = threading.Thread(target=read_screen)
    reader.start()
    os.close(terminal)
    scrapes = 0
    try:
        while os.waitid(os.P_PID, daemon.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            LOOPBACK.open(url, timeout=10).read()
            scrapes += 1
            time.sleep(0.1 - time.monotonic() % 0.1)
    except OSError:
        pass  # It has closed its port.
    top.terminate()
    top.wait()
    reader.join()
    os.close(screen)
    require(scrapes > 3 and b"10.0." in drawn, "the daemon was not really watched")


def longest_burst(bench: Bench, command: Words) -> float:
    """The most frames at 45 million a second that are all delivered, to within 3%."""

    def survives(frames: int) -> bool:
        bench.prepare(0)
        traffic = ["--load", "--rate", "45M", "--start", "300ms", "--count", frames, "--then", "INT"]
        return bool(bench.on_card(traffic, command)[1]["delivered"] == frames)

    low, high = 16, 1 << 20
    require(survives(low), "even the shortest burst was dropped")
    while high > low * 1.03 + 1:
        middle = int((low * high) ** 0.5)
        low, high = (middle, high) if survives(middle) else (low, middle)
    return low


def file_cases(bench: Bench) -> list[Case]:
    @functools.cache
    def load_file(packets: int, snaplen: int, payload: int) -> Path:
        path = bench.scratch / f"load-{packets}-{snaplen}-{payload}.pcap"
        bench.run([BIN / "rocesniff", "gen", "load", "--count", packets, "--payload", payload, "-s", snaplen, "-w", path])
        return path

    def rate(packets: int, command: Words, snaplen: int = 0, payload: int = 1024) -> Measure:
        return lambda: packets / bench.run([*command, load_file(packets, snaplen, payload)]).seconds

    def report(packets: int, snaplen: int = 0, payload: int = 1024) -> float:
        path = load_file(packets, snaplen, payload)
        seconds = bench.run([BIN / "rocesniff", "report", "--json", path], keep_output=True).seconds
        totals = bench.read_json("stdout")["totals"]
        require(totals["packets" if snaplen else "icrc_good"] == packets, f"report miscounted: {totals}")
        return packets / seconds

    many, host = 23 * MILLION, "10.0.0.1"  # 2 GB of headers.
    selected = bench.scratch / "selected.pcap"
    sizes: set[int] = set()

    def select(command: Words) -> float:
        path = load_file(many, 70, 1024)
        bench.prepare(1)
        seconds = bench.run([word if word != "FILE" else path for word in command]).seconds
        sizes.add(selected.stat().st_size)
        selected.unlink()
        require(len(sizes) == 1 and min(sizes) > MILLION, f"extract and tcpdump chose different packets: {sizes}")
        return many / seconds

    fields = [f"-e{name}" for name in ("ip.src", "ip.dst", "infiniband.bth.opcode", "infiniband.bth.destqp", "infiniband.bth.psn")]
    hierarchy = ["tshark", "-n", "-q", "-z", "io,phs", "-r"]
    user = ["-Z", "root"] if os.geteuid() == 0 else []
    expression = f"host {host} and udp[8] == 0x11"
    return [
        Case("read", "`read`, a million packets", "`tshark -T fields`", rate(MILLION, [BIN / "rocesniff", "read"]),
             rate(MILLION, ["tshark", "-n", "-T", "fields", *fields, "-r"]), 50),
        Case("report", "`report`, ICRC included, payload 1024", "`tshark -q -z io,phs`", lambda: report(MILLION),
             rate(MILLION, hierarchy), 100),
        Case("report-small", "`report`, ICRC included, payload 256", "`tshark -q -z io,phs`",
             lambda: report(MILLION, payload=256), rate(MILLION, hierarchy, payload=256), 100),
        Case("report-headers", "`report`, headers only", "`tshark -q -z io,phs`", lambda: report(MILLION, 70),
             rate(MILLION, hierarchy, 70), 100),
        Case("report-scaling", "`report`, 23 million headers", "2.3 million", lambda: report(many, 70),
             lambda: report(many // 10, 70), 0.8),
        Case("extract", "`extract` from 2 GB, one host's ACKs", "`tcpdump -r` with that filter",
             lambda: select([BIN / "rocesniff", "extract", "FILE", "--host", host, "--opcode", "RC_ACKNOWLEDGE", "-w", selected]),
             lambda: select(["tcpdump", *user, "-r", "FILE", "-w", selected, expression]), 1),
    ]  # fmt: skip


def all_cases(bench: Bench) -> list[Case]:
    def daemon(payload: int, *flags: object, count: int = PACKETS, qps: int = 64) -> Measure:
        return lambda: bench.daemon(["--payload", payload, "--qps", qps], count, flags)

    def tcpdump(payload: int, snaplen: int = 70, count: int = 5 * MILLION) -> Measure:
        return lambda: bench.tcpdump(["--payload", payload], count, snaplen)

    def watched() -> float:
        return bench.daemon([], PACKETS, during=lambda process: watch_closely(bench, process))

    headers = "`tcpdump -s 70 -w`"
    return [
        Case("default-64", "default flags, payload 64", headers, daemon(64), tcpdump(64), 1.3),
        Case("default-1024", "default flags, payload 1024", headers, daemon(1024), tcpdump(1024), 2),
        Case("default-4096", "default flags, payload 4096", headers, daemon(4096), tcpdump(4096), 2),
        Case("no-files-1024", "`--no-files`, payload 1024", headers, daemon(1024, "--no-files"), tcpdump(1024), 3),
        Case("no-files-4096", "`--no-files`, payload 4096", headers, daemon(4096, "--no-files"), tcpdump(4096), 3),
        Case("whole", "`-s 0`, every ICRC checked, payload 4096", "`tcpdump -s 0 -w`",
             daemon(4096, "-s", 0, count=400_000), tcpdump(4096, 0, 400_000), 1),
        Case("full", "`--mode full --no-files`, payload 4096", "a loop that polls, runs the CRC and reposts",
             daemon(4096, "--mode", "full", "--no-files", count=2 * MILLION),
             lambda: bench.loop(["--payload", 4096], 2 * MILLION, ["--crc"]), 0.8),
        Case("many-qps", "100,000 active QPs, 64 sending at a time", "64 QPs", daemon(1024, qps=100_000), daemon(1024), 0.5),
        Case("interleaved-qps", "100,000 QPs, each packet on another", "64 QPs",
             lambda: bench.daemon(["--qps", "100k", "--interleave", "100k"], PACKETS), daemon(1024), 0.5),
        Case("recorder", "the flight recorder on", "`--incidents off`", daemon(1024), daemon(1024, "--incidents", "off"), 0.9),
        Case("watched", "scraped ten times a second, `top` open", "left alone", watched, daemon(1024), 0.95),
        Case("burst", "longest burst at 45 million a second with no drop", "tcpdump's",
             lambda: longest_burst(bench, bench.daemon_command([])),
             lambda: longest_burst(bench, bench.tcpdump_command(["-s", 70])), 100, "frames", 1, once=True),
        *file_cases(bench),
    ]  # fmt: skip


def steady_cost(bench: Bench, traffic: Words, flags: Words = ()) -> dict[str, float]:
    """The share of a core and the memory that the daemon takes, simulated card included."""
    cost: dict[str, float] = {}

    def measure(process: "subprocess.Popen[bytes]") -> None:
        bench.daemon_url()
        time.sleep(2)
        before, began = cpu_seconds(process.pid), time.monotonic()
        time.sleep(5)
        cost["cores"] = (cpu_seconds(process.pid) - before) / (time.monotonic() - began)
        cost["peak_mib"] = status_mib(process.pid, "VmHWM")
        os.kill(process.pid, signal.SIGINT)

    bench.prepare(1)
    _, card = bench.on_card(traffic, bench.daemon_command(flags), measure)
    require(bench.read_json("summary.json")["totals"]["packets"] + card["dropped"] == card["offered"], "frames are unaccounted for")
    return cost | {"dropped": card["dropped"]}


def stage_costs(bench: Bench, payload: int, mode: str, count: int) -> dict[str, float]:
    """Nanoseconds a packet. `floor` is the simulated card under a consumer that does nothing."""
    load = ["--payload", payload]
    floor = 1e9 / bench.loop(load, count, [] if mode == "full" else ["--slice"])
    bench.prepare(3)
    bench.on_card(["--load", *load], [BIN / "bench-stages", "--count", count, "--dir", bench.out, "--mode", mode])
    stages: dict[str, float] = bench.read_json("stdout")
    return {"floor": floor} | stages
