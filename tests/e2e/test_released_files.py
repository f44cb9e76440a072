"""What the first release stored still opens whole."""

import json
import tarfile

import pytest
from harness import ROCESNIFFD, ROOT, alarms, json_lines, read_json, report, rocesniff, run, tshark


@pytest.fixture
def stored(tmp_path):
    run("tar", "-xf", ROOT / "tests/released/version-1.tar.xz", "-C", tmp_path)
    return tmp_path


def test_captures_and_incidents_are_read_whole(stored):
    files = [*stored.glob("captures/*.pcap*"), *stored.glob("captures/incidents/*.pcap")]
    assert len(files) == 5
    for file in files:
        assert len(read_json(file)) == len(tshark(file, "frame.len")) > 0
    stall, snapshot = json_lines(rocesniff("incidents", "--json", cwd=stored))
    assert (stall["kind"], snapshot["note"], snapshot["process"]["job"]) == ("peer_silent", "exit code 1", "4711")
    assert alarms(report(stored / stall["path"])["findings"]) == ["peer_silent"]
    rocesniff("extract", "--finding", "peer_silent", "-w", "out.pcap", cwd=stored)
    assert len(tshark(stored / "out.pcap", "frame.len")) >= stall["packets"]


def test_the_daemon_takes_over_the_folder_its_pause_and_its_configuration(daemon, stored):
    before = {file.name.removesuffix(".part"): file.read_bytes() for file in (stored / "captures").rglob("*.*")}
    run(ROCESNIFFD, "--check-config", "--config", stored / "rocesniffd.conf")
    sniffer = daemon(sim=["--load"], folder=stored)
    assert sniffer.api("status")["ports"][0]["state"] == "paused"
    sniffer.stop()
    assert {file.name: file.read_bytes() for file in sniffer.dir.rglob("*.*")} == before


def test_a_key_gives_the_same_addresses(stored):
    (incident,) = stored.glob("captures/incidents/*-peer_silent.pcap")
    key = (stored / "ticket.key").read_text()
    rocesniff("bundle", incident, "--anonymize", "--key", "ticket.key", "-w", "out.tgz", cwd=stored)
    with tarfile.open(stored / "out.tgz") as tar:
        (description,) = (json.load(tar.extractfile(each)) for each in tar if each.name.endswith("/incident.json"))
    assert description["finding"]["peer"] == "198.18.0.2" and (stored / "ticket.key").read_text() == key
