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
    cpu_seconds: float
    peak_mib: float
    ended_ns: int


def text(words: Words) -> list[str]:
    return [str(word) for word in words]


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise SystemExit(f"bench: {complaint}")


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond."""
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def status_mib(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


class Bench:
    """A scratch folder on tmpfs. `out` is emptied for each run."""

    def __init__(self, scratch: Path) -> None:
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
            for _ in range(int(gibibytes * 64)):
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
        ended_ns, seconds = time.time_ns(), time.monotonic() - began
        process.returncode = status
        require(status == 0, f"{' '.join(text(command))} failed:\n{self.log.read_text()}")
        return Outcome(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, ended_ns)

    def read_json(self, name: str) -> Any:
        return json.loads((self.scratch / name).read_text())

    def on_card(self, traffic: Words, command: Words, during: During | None = None) -> tuple[Outcome, dict[str, Any]]:
        """Its time runs from the first frame to the program's exit, which is after its last write."""
        outcome = self.run([BIN / "simnic", *traffic, "--stats", "card.json", "--", *command], during, True)
        card = self.read_json("card.json")
        outcome.seconds = (outcome.ended_ns - card["first_frame_ns"]) / 1e9
        return outcome, card

    def daemon_command(self, flags: Words) -> list[object]:
        own = ["--dir", self.out, "--listen", "127.0.0.1:0", "--control", "control.sock", "--summary", "summary.json"]
        return [BIN / "rocesniffd", "--dev", "mlx5_0", *own, *flags]

    def tcpdump_command(self, flags: Words) -> list[object]:
        user = ["-Z", "root"] if os.geteuid() == 0 else []
        return [ROOT / "tools" / "rdma-tcpdump", "-i", "mlx5_0", *user, "-w", self.out / "tcpdump.pcap", *flags]

    def daemon_url(self) -> str:
        while "/metrics" not in (log := self.log.read_text()):
            require("error" not in log, log)
            time.sleep(0.01)
        return next(word for word in log.split() if word.endswith("/metrics"))

    def daemon(self, load: Words, count: int, flags: Words = (), during: During | None = None) -> float:
        """Packets a second that reach the file; with --no-files, that are analysed."""
        self.prepare(1 if "--no-files" in flags else 3)
        outcome, card = self.on_card(["--load", *load, "--count", count, "--then", "INT"], self.daemon_command(flags), during)
        totals = self.read_json("summary.json")["totals"]
        require(totals["packets"] == card["offered"] == count, f"packets were lost: {totals}")
        require(totals["icrc_bad"] + totals["resent"] + totals["malformed"] == 0, f"faults in clean traffic: {totals}")
        require(not list(self.out.glob("incidents/*")), "an incident in clean traffic")
        if "full" in flags or "-s" in flags:
            require(totals["icrc_good"] == count, f"not every ICRC was checked: {totals}")
        if "--no-files" in flags:
            return count / outcome.seconds
        require(totals["written"] + totals["dropped"] == count, f"packets are unaccounted for: {totals}")
        least_record = 16 + 54
        require(self.bytes_out() >= totals["written"] * least_record, "the files are too small for what was written")
        return float(totals["written"] / outcome.seconds)

    def tcpdump(self, load: Words, count: int, snaplen: int) -> float:
        self.prepare(3)
        outcome, _ = self.on_card(["--load", *load], self.tcpdump_command(["-s", snaplen, "-c", count]))
        require(f"{count} packets captured" in self.log.read_text(), self.log.read_text())
        return count / outcome.seconds

    def loop(self, load: Words, count: int, flags: Words) -> float:
        self.prepare(1)
        outcome, card = self.on_card(["--load", *load, "--count", count], [BIN / "bench-loop", "--count", count, *flags])
        require(card["polled"] == count, f"the loop missed frames: {card}")
        return count / outcome.seconds

    def bytes_out(self) -> int:
        return sum(path.stat().st_size for path in self.out.rglob("*") if path.is_file())
