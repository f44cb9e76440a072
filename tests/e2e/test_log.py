"""The log as text, as JSON and in the journal."""

import json
import os
import socket
import subprocess
from datetime import datetime

import pytest
from harness import ROCESNIFFD, report, rocesniff, run

QUIET = ["--listen", "off", "--control", "off", "--no-files"]


def json_log(*flags, **options):
    lines = [json.loads(line) for line in run(ROCESNIFFD, *QUIET, *flags, **options).stderr.splitlines()]
    for line in lines:
        assert line["host"] == socket.gethostname() and line["message"] and datetime.fromisoformat(line["time"])
    return lines


def test_a_mistake_is_one_json_line_whatever_its_text(tmp_path):
    name = os.fsdecode(b'no\n"such\x1b\xff')
    [line] = json_log("--log-format", "json", "--config", name, status=2)
    assert line["severity"] == "error" and 'no\n"such\x1b\ufffd' in line["message"]
    (tmp_path / "bad.conf").write_text("nice = 99\nlog-format = json\n")
    [line] = json_log("--config", tmp_path / "bad.conf", status=2)
    assert "bad.conf:1: nice" in line["message"]
    assert "Write text or json" in run(ROCESNIFFD, "--log-format", "xml", status=2).stderr


def test_every_line_of_an_error_has_its_priority_in_the_journal(tmp_path):
    with open(tmp_path / "journal", "w") as journal:
        stream = "{0.st_dev}:{0.st_ino}".format(os.fstat(journal.fileno()))
        subprocess.run([ROCESNIFFD, "--config", "two\nlines"], stderr=journal, env=os.environ | {"JOURNAL_STREAM": stream})
    assert [line[:3] for line in (tmp_path / "journal").read_text().splitlines()] == ["<3>", "<3>"]


@pytest.mark.parametrize("kind, severity", [("peer_silent", "error"), ("packet_loss", "warning"), ("reordering", "info")])
def test_a_finding_is_logged_with_its_own_severity_and_fields(tmp_path, kind, severity):
    capture = tmp_path / "in.pcap"
    rocesniff("gen", "scenario", kind, "-w", capture)
    line = [line for line in json_log("-r", capture, "--log-format", "json") if line.get("kind") == kind][-1]
    assert (line["severity"], line["peer"], line["port"]) == (severity, report(capture)["findings"][0]["peer"], 1)
    assert line["summary"] in line["message"] and line["affected"][0]["a"]["address"] in ("10.0.0.1", "10.0.0.2")
    label = "" if severity == "info" else f"{severity}: "
    assert f"rocesniffd: {label}{line['device']}:1: {kind}: " in run(ROCESNIFFD, *QUIET, "-r", capture).stderr
