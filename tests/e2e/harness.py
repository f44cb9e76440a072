"""Runs the built programs as a user would."""

import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ROCESNIFF_BUILD", ROOT / "build")).resolve()
ROCESNIFFD, ROCESNIFF, SIMNIC = (BUILD / "bin" / name for name in ("rocesniffd", "rocesniff", "simnic"))
PATIENCE = 60

# `rxe` and `mads` are the project's own recordings. `public` holds other people's captures of real cards, if there are any.
_unpacked = tempfile.TemporaryDirectory(prefix="rocesniff-captures-")
CAPTURES = Path(_unpacked.name)
with tarfile.open(ROOT / "tests" / "recordings" / "recordings.tar.xz") as _recordings:
    _recordings.extractall(CAPTURES)
_public = Path(os.environ.get("ROCESNIFF_CAPTURES", ROOT.parent / "shared" / "captures"), "public").resolve()
if _public.is_dir():
    (CAPTURES / "public").symlink_to(_public)

needs_captures = pytest.mark.skipif(not _public.is_dir(), reason="no captures of real cards; set ROCESNIFF_CAPTURES")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", *(["--no-sandbox"] if os.geteuid() == 0 else []),
]  # fmt: skip
_loopback = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def captures(pattern):
    """Reference captures for parametrize; one skipped case if they are absent."""
    found = [pytest.param(path, id=path.name) for path in sorted(CAPTURES.glob(pattern))]
    return found or [pytest.param(None, marks=needs_captures)]


def run(*command, status=0, **options):
    options = {"text": True, "timeout": 2 * PATIENCE} | options
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert status is None or result.returncode == status, f"{command} gave {result.returncode}:\n{result.stderr}"
    return result


def rocesniff(*arguments, **options):
    return run(ROCESNIFF, *arguments, **options)


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def read_json(*arguments, **options):
    return json_lines(rocesniff("read", "--json", *arguments, **options))


def report(*arguments):
    return json.loads(rocesniff("report", "--json", *arguments).stdout)


def alarms(findings):
    return [finding["kind"] for finding in findings if finding["severity"] != "info"]


def card_of(process, *faults):
    """Injects faults into a process's simulated card, and returns its statistics."""
    return json.loads(run(SIMNIC, "ctl", process.pid, *faults).stdout)


def tshark(path, *fields, display_filter=""):
    """A row of the named fields for each frame."""
    columns = [word for field in fields for word in ("-e", field)]
    output = run("tshark", "-n", "--disable-protocol", "tftp", "-r", path, "-Y", display_filter, "-T", "fields", *columns)
    return [line.split("\t") for line in output.stdout.splitlines()]


def wait_for(condition, what="the condition", timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def http_get(url):
    with _loopback.open(url, timeout=PATIENCE) as response:
        return response.read().decode()


class Metrics:
    """One scrape."""

    def __init__(self, text):
        self.text = text
        self.samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)
        ]

    def series(self, name, **labels):
        return [(have, value) for found, have, value in self.samples if found == name and labels.items() <= have.items()]

    def sum(self, name, **labels):
        return sum(value for _, value in self.series(name, **labels))


class Daemon:
    """rocesniffd in a scratch folder, on a free loopback port. `sim` gives simnic's options; None means no card."""

    def __init__(self, folder, *flags, sim=None, env=None, wrapper=(), ready=True):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.dir = self.folder / "captures"
        self.control = self.folder / "control.sock"
        card = [] if sim is None else [SIMNIC, *sim, "--"]
        own = ["--listen", "127.0.0.1:0", "--control", self.control, "--summary", "summary.json"]
        with open(self.folder / "stderr", "wb") as stderr:
            self.process = subprocess.Popen(
                [str(word) for word in (*wrapper, *card, ROCESNIFFD, *own, *flags)],
                cwd=self.folder, stdin=subprocess.DEVNULL, stderr=stderr, env=os.environ | (env or {}),
            )
        try:
            self.url = self.wait_for_log(r"(http://\S+)/metrics")[1] if ready else None
        except BaseException:
            self.kill()
            raise

    @property
    def log(self):
        return (self.folder / "stderr").read_text(errors="replace")

    def wait_for_log(self, pattern):
        def logged():
            running = self.process.poll() is None
            match = re.search(pattern, self.log)
            assert match or running, f"the daemon ended without logging {pattern}:\n{self.log}"
            return match

        return wait_for(logged, f"{pattern} in the log")

    def get(self, path):
        return http_get(self.url + path)

    def api(self, path):
        return json.loads(self.get("/api/" + path))

    def scrape(self):
        return Metrics(self.get("/metrics"))

    def scrape_until(self, condition, what):
        return wait_for(lambda: condition(metrics := self.scrape()) and metrics, what)

    def scrape_when(self, name, least, **labels):
        """The first scrape in which these series add up to `least` or more."""
        return self.scrape_until(lambda m: m.sum(name, **labels) >= least, f"{name}{labels} >= {least}")

    def command(self, subcommand, *arguments, **options):
        return rocesniff(subcommand, "--control", self.control, *arguments, **options)

    def card(self, *faults):
        return card_of(self.process, *faults)

    def files(self):
        return sorted(self.dir.glob("*.pcap"))

    def wait(self, status=0):
        """Waits for the daemon to end, and returns the totals of its summary."""
        assert self.process.wait(2 * PATIENCE) == status, self.log
        summary = self.folder / "summary.json"
        return json.loads(summary.read_text())["totals"] if summary.exists() else None

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()
