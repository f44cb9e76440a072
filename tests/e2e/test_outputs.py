"""No command destroys what was stored."""

import gzip
import json
import os
import signal
import subprocess
import tarfile

import pytest
from harness import PATIENCE, ROCESNIFF, ROCESNIFFD, SIMNIC, rocesniff, run, tshark, wait_for
from made_captures import conversation, records_in, timed, write_pcap

PROGRAMS = {"rocesniffd": f"{ROCESNIFFD} --listen off --control off", "rocesniff": ROCESNIFF, "simnic": SIMNIC}
SAVED = "mlx5_0-p1-20260102T030405.000000Z"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def stored(tmp_path):
    for name in ("a.pcap", "b.pcap", "no-suffix", f"{SAVED}.pcap"):
        write_pcap(tmp_path / name, timed(conversation(0, 50, lose=[20])))
    (tmp_path / "packed").write_bytes(gzip.compress((tmp_path / "a.pcap").read_bytes()))
    (tmp_path / "link").symlink_to("b.pcap")
    (tmp_path / f"{SAVED}-incast.json").write_text("{}")
    (tmp_path / "key").write_text("198.18.0.1 192.0.2.1\n")
    (tmp_path / "my.conf").write_text("nice = 5\n")
    rocesniff("bundle", "a.pcap", "-w", "old.tgz", cwd=tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "command, status",
    [
        ("rocesniffd -r - -w a.pcap < a.pcap", 2),
        ("rocesniffd -r link -w b.pcap", 2),
        ("rocesniffd -r a.pcap -w - >> a.pcap", 2),
        ("rocesniffd -r a.pcap -w key", 2),
        ("rocesniffd -r a.pcap -w b.pcap dst host 203.0.113.1", 1),
        ("rocesniffd -r a.pcap -w new --summary ./new", 2),
        ("rocesniffd -r a.pcap --no-files --summary b.pcap", 2),
        ("rocesniffd -r a.pcap --no-files --summary packed", 2),
        ("rocesniffd -r a.pcap --no-files --config my.conf --summary my.conf", 2),
        ("rocesniff extract a.pcap --host 203.0.113.1 -w b.pcap", 1),
        ("rocesniff extract a.pcap --host 203.0.113.1 -w link", 1),
        ("rocesniff extract - -w a.pcap < a.pcap", 2),
        (f"rocesniff extract a.pcap -w {SAVED}.pcap", 2),
        ("rocesniff extract a.pcap -w old.tgz", 2),
        ("rocesniff bundle a.pcap --anonymize --key z.tgz -w z.tgz", 2),
        ("rocesniff bundle a.pcap --anonymize --key old.tgz", 2),
        ("rocesniff bundle a.pcap --anonymize --key my.conf", 2),
        ("rocesniff bundle a.pcap -w key", 2),
        ("rocesniff report a.pcap --html no-suffix", 2),
        ("rocesniff report a.pcap --html key", 2),
        (f"rocesniff report a.pcap --html {SAVED}-incast.json", 2),
        ("rocesniff gen scenario incast -w new --truth new", 2),
        ("rocesniff gen scenario incast -w new --truth link", 2),
        ("simnic --replay a.pcap --stats a.pcap --then TERM -- rocesniffd --no-files", None),
    ],
)
def test_a_command_that_would_destroy_a_file_changes_nothing(stored, command, status):
    before = contents(stored)
    line = " ".join(str(PROGRAMS.get(word, word)) for word in command.split())
    assert run("sh", "-c", line, cwd=stored, status=status).stderr
    assert contents(stored) == before


def test_an_output_replaces_an_earlier_one_of_its_kind(stored):
    (stored / "b.pcap.part").write_text("not ours")
    for _ in range(2):
        rocesniff("extract", "a.pcap", "--opcode", "ack", "-w", "link", cwd=stored)
        rocesniff("extract", "a.pcap", "--host", "203.0.113.1", "-w", "empty.pcap", cwd=stored)
        rocesniff("report", "a.pcap", "--html", "report.html", cwd=stored)
        rocesniff("bundle", "a.pcap", "-w", "old.tgz", cwd=stored)
    assert len(records_in(stored / "b.pcap")) == 51 and records_in(stored / "empty.pcap") == []
    assert [path.read_text() for path in stored.glob("*.part")] == ["not ours"]


def test_reading_a_file_deletes_nothing_that_was_in_the_folder(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 2000, lose=[20])))
    first = daemon("-r", source, "--rotate-size", "50K", folder=tmp_path)
    first.wait()
    first.files()[-1].rename(f"{first.files()[-1]}.part")
    before = contents(first.dir)
    daemon("-r", first.files()[0], "--disk-budget", "20K", folder=tmp_path).wait()
    after = contents(first.dir)
    assert len(before) > 6 and before.items() <= after.items()
    assert 0 < sum(len(after[path]) for path in after.keys() - before.keys()) <= 20 << 10


def test_a_daemon_that_cannot_start_deletes_nothing(daemon, tmp_path):
    first = daemon("-r", write_pcap(tmp_path / "in.pcap", timed(conversation(0, 2000, lose=[20]))), folder=tmp_path)
    first.wait()
    before = contents(first.dir)
    daemon("--dev", "mistyped", "--disk-budget", "4K", sim=["--idle"], folder=tmp_path, ready=False).wait(status=1)
    assert contents(first.dir) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_an_interrupted_extract_leaves_nothing(tmp_path, number):
    capture = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 50)))
    # A shell starts its background jobs with SIGINT ignored.
    with subprocess.Popen([ROCESNIFF, "extract", "-", "-w", "out.pcap"], stdin=subprocess.PIPE, cwd=tmp_path,
                          preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:  # fmt: skip
        process.stdin.write(capture.read_bytes())
        process.stdin.flush()
        wait_for((tmp_path / "out.pcap.part").exists, "the unfinished file")
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
    assert os.listdir(tmp_path) == ["in.pcap"]


def test_one_key_serves_both_ends_so_that_they_can_be_compared(tmp_path):
    frames = timed(conversation(0, 200))
    write_pcap(tmp_path / "near.pcap", frames)
    write_pcap(tmp_path / "far.pcap", timed(conversation(1, 1, client="192.0.2.7"), start=frames[0][0] - 10**6) + frames[:100] + frames[101:])
    for end in ("near", "far"):
        rocesniff("bundle", f"{end}.pcap", "--anonymize", "--key", "key", "-w", f"{end}.tgz", cwd=tmp_path)
        with tarfile.open(tmp_path / f"{end}.tgz") as tar:
            (packets,) = (tar.extractfile(each).read() for each in tar if each.name.endswith(".pcap"))
        (tmp_path / f"{end}-anonymous.pcap").write_bytes(packets)
        (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" * (end == "near") + (tmp_path / "key").read_bytes().strip().replace(b"\n", b"\r\n"))
    assert (tmp_path / "key").read_text("utf-8-sig").split() == [
        *("198.18.0.1", "192.0.2.1", "198.18.0.2", "192.0.2.10"),
        *("198.18.0.3", "192.0.2.7", "198.18.0.4", "192.0.2.11"),
    ]
    assert tshark(tmp_path / "far-anonymous.pcap", "ip.src", "ip.dst")[2] == ["198.18.0.1", "198.18.0.2"]
    real, anonymous = (rocesniff("compare", "--json", f"near{name}.pcap", f"far{name}.pcap", cwd=tmp_path).stdout for name in ("", "-anonymous"))
    for line in (tmp_path / "key").read_text("utf-8-sig").strip().splitlines():
        mapped, original = line.split() or ("", "")
        anonymous = anonymous.replace(f'"{mapped}"', f'"{original}"')
    assert json.loads(anonymous)["a_to_b"] == json.loads(real)["a_to_b"] and json.loads(real)["a_to_b"]["arrived"] == 199
