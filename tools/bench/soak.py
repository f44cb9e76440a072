"""A long run with QP churn, rotation, scrapes and random faults, which must end flat and with every frame counted."""

import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cases import LOOPBACK
from measure import BIN, Bench, require, status_mib, text

DISK_BUDGET_MIB = 48
QUEUE_DEPTH = 32768  # A fault that kills the CQ takes what is in it.
# Each fault, and what ends it a second later.
FAULTS = [
    ("port-down", "port-up"),
    ("unplug", "plug"),
    ("fail=create_qp:ENOMEM qp-fatal", "heal"),
    ("clock-busy", "heal"),
    *((fault, "") for fault in ("device-fatal", "qp-fatal", "cq-overrun", "long-frame", "empty-wakeup", "clock-step=-3s", "clock-wrap", "burst=50000")),
]


@dataclass
class Sample:
    mib: float
    descriptors: int
    disk_bytes: int
    capturing: bool


def disk_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        try:
            total += path.stat().st_size if path.is_file() else 0
        except FileNotFoundError:
            pass  # Rotated away.
    return total


def scrape(url: str, before: dict[str, float]) -> dict[str, float]:
    """Checks the sums that every scrape must obey, and that no counter has fallen."""
    page = LOOPBACK.open(url, timeout=30).read().decode()
    series = {name: float(value) for name, value in re.findall(r"^(rocesniff_\S+) (\S+)$", page, re.MULTILINE)}
    fallen = [name for name, value in series.items() if "_total" in name and "_qp_" not in name and value < before.get(name, 0)]
    require(not fallen, f"counters fell: {fallen}")
    sums: Counter[str] = Counter()
    for name, value in series.items():
        sums[name.partition("{")[0].removeprefix("rocesniff_").removesuffix("_total")] += int(value)
    require(sums["frames"] == sums["packets"] + sums["non_rdma_frames"] + sums["malformed_frames"], f"frames: {sums}")
    require(sums["packets"] == sums["icrc_checks"], f"ICRC results: {sums}")
    return series


def soak(bench: Bench, seconds: float) -> None:
    samples: list[Sample] = []
    injected: Counter[str] = Counter()
    chance = random.Random(1)

    def disturb(pid: int) -> str:
        """Returns the card's fault that ends the disturbance, if one is needed."""
        kind = chance.choice(["card"] * 6 + ["hangup", "pause", "snapshot", "flows"])
        injected[kind] += 1
        if kind == "card":
            fault, cure = chance.choice(FAULTS)
            subprocess.run(text([BIN / "simnic", "ctl", pid, *fault.split()]), check=True, stdout=subprocess.DEVNULL)
            return cure
        if kind == "hangup":
            os.kill(pid, signal.SIGHUP)
        else:
            words = ["pause", "--for", "1s"] if kind == "pause" else [kind]
            command = [BIN / "rocesniff", *words, "--control", bench.scratch / "control.sock"]
            subprocess.run(text(command), check=True, stdout=subprocess.DEVNULL)
        return ""

    def drive(process: "subprocess.Popen[bytes]") -> None:
        url, pid, series, cure = bench.daemon_url(), process.pid, dict[str, float](), ""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or cure:
            series = scrape(url, series)
            capturing = any(value for name, value in series.items() if name.startswith("rocesniff_capture_up"))
            samples.append(Sample(status_mib(pid, "VmRSS"), len(os.listdir(f"/proc/{pid}/fd")), disk_bytes(bench.out), capturing))
            if cure:
                subprocess.run(text([BIN / "simnic", "ctl", pid, cure]), check=True, stdout=subprocess.DEVNULL)
            cure = disturb(pid) if len(samples) % 5 == 0 and not cure else ""
            time.sleep(1)
        os.kill(pid, signal.SIGINT)

    bench.prepare(0)
    flags = ["--rotate-size", "4M", "--rotate-time", "2s", "--disk-budget", f"{DISK_BUDGET_MIB}M", "--journal-size", "8M", "--reopen-delay", "50ms"]
    traffic = ["--load", "--rate", "50k", "--payload", "256", "--churn", "20", "--ce", "0.002", "--cnp", "0.002"]
    card = bench.on_card(traffic, bench.daemon_command(flags), drive)

    totals = bench.read_json("summary.json")["totals"]
    most_disk = max(sample.disk_bytes for sample in samples) / 2**20

    # The first quarter fills the flow table and the journal.
    attached = [sample for sample in samples if sample.capturing]
    early, late = attached[len(attached) // 4 : len(attached) // 2], attached[-len(attached) // 4 :]
    mib = [statistics.median(sample.mib for sample in part) for part in (early, late)]
    # The open file has one descriptor or two, by its size. A leak raises the least.
    descriptors = [min(sample.descriptors for sample in part) for part in (early, late)]
    files = sorted(bench.out.rglob("*.pcap"))
    require(shutil.which("tshark") is not None and bool(files), "there is no file, or no tshark")
    for path in files:
        bench.run(["tshark", "-n", "-q", "-r", path])

    print(f"{seconds / 60:g} minutes, {len(samples)} scrapes, disturbances {dict(injected)}, {card['opens']} opens")
    print(f"offered {card['offered']:,}: {totals['frames']:,} seen, {card['dropped']:,} dropped and {card['oversized']:,} too long at the card,")
    print(f"  {card['delivered'] - totals['frames']:,} in queues that a fault killed; {totals['evictions']:,} flows evicted")
    print(f"second and last quarter: {mib[0]:.1f} and {mib[1]:.1f} MiB, {descriptors[0]:g} and {descriptors[1]:g} descriptors")
    print("MiB over the run:", *(f"{sample.mib:.0f}" for sample in attached[:: max(1, len(attached) // 20)]))
    print(f"disk at most {most_disk:.1f} of {DISK_BUDGET_MIB} MiB; tshark read all {len(files)} files")
    require(mib[1] <= mib[0] * 1.01 and descriptors[1] <= descriptors[0], "memory or descriptors grew")
    require(most_disk <= DISK_BUDGET_MIB, f"the disk held {most_disk:.1f} MiB")
    require(card["offered"] == card["delivered"] + card["dropped"] + card["oversized"], f"the card's sums: {card}")
    require(0 <= card["delivered"] - totals["frames"] <= QUEUE_DEPTH * injected["card"], f"frames were lost: {totals} {card}")
    require(totals["packets"] == totals["written"] + totals["skipped"] + totals["dropped_by_writer"], f"writes: {totals}")
    require(not any(card["live"].values()), f"verbs objects were left: {card['live']}")
