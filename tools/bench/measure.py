"""Runs one program once, on the simulated card or on files, and checks its counts."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ROCESNIFF_BUILD", ROOT / "build")).resolve() / "bin"
Words = Sequence[object]
During = Callable[["subprocess.Popen[bytes]"], None]


@dataclass
class Outcome:
    seconds: float
    peak_mib: float


def text(words: Words) -> list[str]:
    return [str(word) for word in words]


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise SystemExit(f"bench: {complaint}")


def cpu_seconds(pid: int) -> float:
    """Of all its threads but the simulated card's, to the nanosecond."""
    own = (task for task in Path(f"/proc/{pid}/task").iterdir() if not (task / "comm").read_text().startswith("simnic"))
    return sum(int((task / "schedstat").read_text().split()[0]) for task in own) / 1e9


def frames_a_cpu_second(card: dict[str, Any]) -> float:
    """From the first frame to the program's exit, which is after its last write. The card's time is not in it."""
    return float(1e9 * card["polled"] / (card["program_cpu_ns"] - card["setup_cpu_ns"]))


def status_mib(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


class Bench:
    """A scratch folder on tmpfs. `out` is emptied for each run. `scale` shortens the runs on the card."""

    def __init__(self, scratch: Path, scale: float = 1) -> None:
        self.scale = scale
        self.scratch = scratch
        self.out = scratch / "out"
        self.log = scratch / "log"
        self.stdout = scratch / "stdout"

    def prepare(self, gibibytes: float) -> None:
        """A virtual machine's first touch of a page is slow enough to swamp the result, so touch them beforehand."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        block = bytes(16 << 20)
        with open(self.out / "warm", "wb") as file:
            for _ in range(self.scaled(int(gibibytes * 64))):
                file.write(block)
        (self.out / "warm").unlink()

    def run(self, command: Words, during: During | None = None, keep_output: bool = False) -> Outcome:
        began = time.monotonic()
        with open(self.log, "wb") as log, open(self.stdout if keep_output else os.devnull, "wb") as output:
            process = subprocess.Popen(text(command), stdout=output, stderr=log, cwd=self.scratch)
        try:
            if during:
                during(process)
            _, status, usage = os.wait4(process.pid, 0)
        except BaseException:
            process.kill()
            raise
        seconds = time.monotonic() - began
        process.returncode = status
        require(status == 0, f"{' '.join(text(command))} failed:\n{self.log.read_text()}")
        return Outcome(seconds, usage.ru_maxrss / 1024)

    def read_json(self, name: str) -> Any:
        return json.loads((self.scratch / name).read_text())

    def on_card(self, traffic: Words, command: Words, during: During | None = None) -> dict[str, Any]:
        """Returns the card's statistics."""
        self.run([BIN / "simnic", *traffic, "--stats", "card.json", "--", *command], during, True)
        card: dict[str, Any] = self.read_json("card.json")
        return card

    def daemon_command(self, flags: Words, programs: Path = BIN) -> list[object]:
        own = ["--dir", self.out, "--listen", "127.0.0.1:0", "--control", "control.sock", "--summary", "summary.json"]
        return [programs / "rocesniffd", "--dev", "mlx5_0", *own, *flags]

    def tcpdump_command(self, flags: Words, to_file: bool = True) -> list[object]:
        user = ["-Z", "root"] if os.geteuid() == 0 else []
        output = self.out / "tcpdump.pcap" if to_file else os.devnull
        return [ROOT / "tools" / "rdma-tcpdump", "-i", "mlx5_0", *user, "-w", output, *flags]

    def daemon_url(self) -> str:
        while "/metrics" not in (log := self.log.read_text()):
            require("error" not in log, log)
            time.sleep(0.01)
        return next(word for word in log.split() if word.endswith("/metrics"))

    def scaled(self, count: int) -> int:
        return int(count * self.scale)

    def daemon(self, load: Words, count: int, flags: Words = (), during: During | None = None) -> float:
        """Packets for each second of CPU. With no write budget, only those that reach the file count."""
        count, writes_all = self.scaled(count), "none" in flags
        self.prepare(3 if writes_all else 1)
        card = self.on_card(["--load", *load, "--count", count, "--then", "INT"], self.daemon_command(flags), during)
        totals = self.read_json("summary.json")["totals"]
        require(totals["packets"] == card["offered"] == count, f"packets were lost: {totals}")
        require(totals["icrc_bad"] + totals["resent"] + totals["malformed"] == 0, f"faults in clean traffic: {totals}")
        require("--ce" in load or not list(self.out.glob("incidents/*")), "an incident in clean traffic")
        if "full" in flags or "-s" in flags:
            require(totals["icrc_good"] == count, f"not every ICRC was checked: {totals}")
        if not writes_all:
            return frames_a_cpu_second(card)
        require(totals["written"] + totals["dropped"] == count, f"packets are unaccounted for: {totals}")
        least_record = 16 + 54
        require(self.bytes_out() >= totals["written"] * least_record, "the files are too small for what was written")
        return frames_a_cpu_second(card) * float(totals["written"] / count)

    def overloaded_daemon(self, load: Words, count: int, flags: Words) -> float:
        """The same on a port that does not wait for it. Only the frames that it took count."""
        self.prepare(1)
        card = self.on_card(["--load", *load, "--count", self.scaled(count), "--then", "INT"], self.daemon_command(flags))
        require(self.read_json("summary.json")["totals"]["frames"] == card["delivered"], f"frames were lost: {card}")
        return frames_a_cpu_second(card)

    def tcpdump(self, load: Words, count: int, snaplen: int, to_file: bool = True) -> float:
        count = self.scaled(count)
        self.prepare(3 if to_file else 0)
        card = self.on_card(["--load", *load], self.tcpdump_command(["-s", snaplen, "-c", count], to_file))
        require(f"{count} packets captured" in self.log.read_text(), self.log.read_text())
        return frames_a_cpu_second(card)

    def loop(self, load: Words, count: int, flags: Words) -> float:
        count = self.scaled(count)
        self.prepare(1)
        card = self.on_card(["--load", *load, "--count", count], [BIN / "bench-loop", "--count", count, *flags])
        require(card["polled"] == count, f"the loop missed frames: {card}")
        return frames_a_cpu_second(card)

    def bytes_out(self) -> int:
        return sum(path.stat().st_size for path in self.out.rglob("*") if path.is_file())
