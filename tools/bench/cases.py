"""What is compared with what, and the ratio that each should reach."""

import functools
import json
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
from storage_load import write_reads

MILLION = 1_000_000
PACKETS = 48 * MILLION
LINE_RATE = 24 * MILLION
SERVICE = ("--write-budget", "1M")  # What systemd/rocesniffd.conf sets of the things that cost CPU.
EVERY_PACKET = ("--write-budget", "none")
FAULTS = ("peer_silent", "never_answered", "mtu_blackhole", "remote_error", "packet_loss", "receiver_not_ready")
HARMLESS = ("healthy", "cancelled_job", "reordering")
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
        return bool(bench.on_card(traffic, command)["delivered"] == frames)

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


def history_packets(bench: Bench, programs: Path) -> float:
    """How many packets a snapshot holds, once a journal of 16 MiB has been filled many times."""
    count = 4 * MILLION

    def ask(*command: object) -> str:
        return subprocess.run(text(command), cwd=bench.scratch, check=True, stdout=subprocess.PIPE, text=True).stdout

    def snapshot(daemon: "subprocess.Popen[bytes]") -> None:
        bench.daemon_url()
        while json.loads(ask(BIN / "simnic", "ctl", daemon.pid))["polled"] < count:
            time.sleep(0.1)
        ask(programs / "rocesniff", "snapshot", "--control", "control.sock")
        os.kill(daemon.pid, signal.SIGINT)

    bench.prepare(1)
    bench.on_card(["--load", "--count", count], bench.daemon_command([*SERVICE, "--journal-size", "16M"], programs), snapshot)
    saved = bench.out.glob("incidents/*.pcap")
    packets = float(json.loads(ask(BIN / "rocesniff", "report", "--json", *saved))["totals"]["packets"])
    require(packets < count, "the journal was never full")
    return packets


def storage_case(bench: Bench) -> Case:
    @functools.cache
    def reads_file(storage: bool) -> tuple[Path, int]:
        path = bench.scratch / f"reads-{storage}.pcap"
        return path, write_reads(path, max(1, round(1000 * bench.scale)), storage)

    def reads_a_second(storage: bool) -> float:
        path, reads = reads_file(storage)
        seconds = bench.run([BIN / "rocesniff", "report", "--json", path], keep_output=True).seconds
        timed = sum(each["storage"]["latency"]["samples"] for each in bench.read_json("stdout")["connections"] if each["storage"])
        require(timed == reads * storage, f"report timed {timed} of {reads} commands")
        return reads / seconds

    return Case("storage", "`report`, an NVMe-oF read of five packets", "the same packets, not storage",
                lambda: reads_a_second(True), lambda: reads_a_second(False), 0.33, "ns")  # fmt: skip


def all_cases(bench: Bench, released: Path | None) -> list[Case]:
    def daemon(load: Words, *flags: object, count: int = PACKETS) -> Measure:
        return lambda: bench.daemon(load, count, flags)

    def tcpdump(load: Words, snaplen: int = 70, count: int = 5 * MILLION, to_file: bool = True) -> Measure:
        return lambda: bench.tcpdump(load, count, snaplen, to_file)

    def on_cpu(name: str, work: str, beside: str, ours: Measure, theirs: Measure, target: float | None) -> Case:
        return Case(name, work, beside, ours, theirs, target, "ns")

    def overloaded() -> float:
        return bench.overloaded_daemon(["--rate", LINE_RATE], 4 * LINE_RATE, [*SERVICE, "--cpu-budget", 0.25])

    def watched() -> float:
        return bench.daemon([], 2 * PACKETS, SERVICE, during=lambda process: watch_closely(bench, process))

    small, large = ["--payload", 1024], ["--payload", 4096]
    plain, to_nowhere = daemon(small, *SERVICE), "`tcpdump -s 70 -w /dev/null`"
    history = [] if released is None else [
        Case("history", "history in the same journal", "the released daemon's", lambda: history_packets(bench, BIN),
             functools.partial(history_packets, bench, released), 4, "packets", 1, once=True)
    ]  # fmt: skip
    return [
        on_cpu("service-1024", "the service's settings, payload 1024", to_nowhere, plain, tcpdump(small, to_file=False), 5),
        on_cpu("service-4096", "the service's settings, payload 4096", to_nowhere, daemon(large, *SERVICE),
               tcpdump(large, to_file=False), 5),
        on_cpu("overloaded", "the same, overloaded", to_nowhere, overloaded, tcpdump(small, to_file=False), 8),
        on_cpu("headers", "every header written", "`tcpdump -s 70 -w FILE`", daemon(small, *EVERY_PACKET, count=16 * MILLION), tcpdump(small), 2),
        on_cpu("whole", "`-s 0`, every ICRC checked, payload 4096", "`tcpdump -s 0 -w FILE`",
               daemon(large, "-s", 0, *EVERY_PACKET, count=400_000), tcpdump(large, 0, 400_000), 1.5),
        on_cpu("full", "`--mode full --no-files`, payload 4096", "a loop that polls, runs the CRC and reposts",
               daemon(large, "--mode", "full", "--no-files", count=2 * MILLION),
               lambda: bench.loop(large, 2 * MILLION, ["--crc"]), 0.8),
        on_cpu("rings", "rings read directly", "`--rings verbs`", plain, daemon(small, *SERVICE, "--rings", "verbs"), 1),
        on_cpu("many-qps", "100,000 QPs, 64 sending at a time", "64 QPs", daemon(["--qps", "100k"], *SERVICE), plain, 0.5),
        on_cpu("interleaved-qps", "100,000 QPs, each packet on another", "64 QPs",
               daemon(["--qps", "100k", "--interleave", "100k"], *SERVICE), plain, 0.5),
        on_cpu("congested", "5% marked, with CNPs", "the plain load", daemon(["--ce", 0.05, "--cnp", 0.025], *SERVICE), plain, 0.7),
        on_cpu("reads", "READs", "the plain load", daemon(["--reads"], *SERVICE), plain, 0.7),
        on_cpu("ipv6-vlan", "IPv6 with a VLAN", "the plain load", daemon(["--ipv6", "--vlan", 100], *SERVICE), plain, 0.7),
        on_cpu("recorder", "the flight recorder on", "`--incidents off`", plain, daemon(small, *SERVICE, "--incidents", "off"), 0.9),
        on_cpu("watched", "scraped ten times a second, `top` open", "left alone", watched,
               daemon([], *SERVICE, count=2 * PACKETS), 0.95),
        *history,
        Case("burst", "longest burst at 45 million a second with no drop", "tcpdump's",
             lambda: longest_burst(bench, bench.daemon_command([])),
             lambda: longest_burst(bench, bench.tcpdump_command(["-s", 70])), 100, "frames", 1, once=True),
        *file_cases(bench),
        storage_case(bench),
    ]  # fmt: skip


def steady_cost(bench: Bench, traffic: Words, flags: Words = ()) -> dict[str, float]:
    """The share of a core and the memory that the daemon takes."""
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
    card = bench.on_card(traffic, bench.daemon_command(flags), measure)
    require(bench.read_json("summary.json")["totals"]["packets"] + card["dropped"] == card["offered"], "frames are unaccounted for")
    return cost | {"dropped": card["dropped"]}


def stage_costs(bench: Bench, payload: int, flags: Words, count: int) -> dict[str, float]:
    """Nanoseconds a packet."""
    bench.prepare(3)
    bench.on_card(["--load", "--payload", payload], [BIN / "bench-stages", "--count", bench.scaled(count), "--dir", bench.out, *flags])
    stages: dict[str, float] = bench.read_json("stdout")
    return stages


def faults_under_load(bench: Bench, scenario: str, runs: int) -> tuple[int, list[float], list[float]]:
    """In how many runs the scenario is told rightly on a port at line rate; each run's share seen, and true rate."""
    right, seen, rates = 0, [], []
    harmless = scenario in HARMLESS
    for seed in range(1, runs + 1):
        bench.prepare(0)
        traffic = ["--load", "--rate", LINE_RATE, "--scenario", scenario, "--seed", seed, "--after", f"{600 + 37 * seed}ms"]
        flags = ["--cpu-budget", 0.5, "--duration", f"{1400 + 37 * seed}ms", "--log-format", "json"]
        card = bench.on_card(traffic, bench.daemon_command(flags))
        logged = map(json.loads, bench.log.read_text().splitlines())
        alarms = {line["kind"] for line in logged if "kind" in line and line["severity"] != "info"}
        saved = any(bench.out.glob(f"incidents/*{scenario}*.pcap"))
        right += not alarms if harmless else alarms == {scenario} and saved
        seen.append(card["delivered"] / card["offered"])
        rates.append(1e9 * card["offered"] / (card["last_frame_ns"] - card["first_frame_ns"]))
    return right, seen, rates
