"""The flight recorder, `rocesniff snapshot` and `rocesniff incidents`."""

import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import alarms, captures, json_lines, report, rocesniff, tshark, wait_for
from made_captures import START, conversation, read_pcap, roce, timed, write_pcap

RECORDER = ("--no-files", "--incidents", "on", "--journal-size", "2M")
TEN_TURNOVERS = 10 * (2 << 20) // 70  # No record is shorter than 70 bytes.
FAULTY = re.compile("loss|silent|black-hole|rnr|error|connect-|ecn-ce")


def listed(folder, *flags):
    return json_lines(rocesniff("incidents", "--json", "--dir", folder, *flags))


def alarms_in(path):
    return alarms(report(path)["findings"])


def mixed_into_load(daemon, source, frames, *flags):
    sniffer = daemon(*RECORDER, *flags, sim=[*source, "--mix", TEN_TURNOVERS // (frames - 1) + 1, "--then", "TERM"])
    assert sniffer.wait()["packets"] > TEN_TURNOVERS
    return sniffer


@pytest.mark.parametrize("recording", captures("rxe/*.pcap"))
def test_a_recording_among_other_traffic_leaves_an_incident_with_the_same_finding(daemon, recording):
    alone = report(recording)
    sniffer = mixed_into_load(daemon, ["--replay", recording], alone["totals"]["frames"]) if "sll" not in recording.name else None
    if sniffer is None:  # A card cannot deliver cooked frames.
        sniffer = daemon(*RECORDER, "-r", recording)
        sniffer.wait()
    incidents = listed(sniffer.dir)
    if not FAULTY.search(recording.name):
        assert incidents == []
        return
    kind = alone["findings"][0]["kind"]
    incident = [each for each in incidents if each["kind"] == kind][-1]
    assert alarms_in(incident["path"])[0] == kind
    assert report(incident["path"])["totals"]["packets"] == incident["packets"] <= alone["totals"]["packets"]
    assert Path(incident["path"]).name in sniffer.log


@pytest.mark.parametrize(
    "name, flags",
    [(name, ()) for name in ("peer_silent", "mtu_blackhole", "connect_loop", "incast", "congested_sender")] + [("icrc_errors", ("-s", "0"))],
    ids=str,
)
def test_a_scenario_among_other_traffic_leaves_an_incident_with_the_same_finding(daemon, name, flags):
    alone = daemon("-w", "all.pcap", *flags, sim=["--scenario", name, "--then", "TERM"])
    frames = alone.wait()["frames"]
    kind = alarms_in(alone.folder / "all.pcap")[0]
    sniffer = mixed_into_load(daemon, ["--scenario", name], frames, *flags)
    assert kind in alarms_in(listed(sniffer.dir, "--kind", kind)[-1]["path"])


@pytest.mark.parametrize("recording", captures("rxe/rping-ipv4.pcap"))
def test_an_incident_has_its_handshake_however_old(daemon, tmp_path, recording):
    rocesniff("extract", recording, "-w", tmp_path / "plain.pcap")
    records = read_pcap((tmp_path / "plain.pcap").read_bytes())
    last = max(i for i, (_, frame) in enumerate(records) if frame[42] == 0x04)
    when, request = records[last]
    retries = [(when + 70_000_000 * i, request) for i in range(1, 7)]
    source = write_pcap(tmp_path / "stalled.pcap", records[: last + 1] + retries)
    (incident,) = listed(mixed_into_load(daemon, ["--replay", source], last + 7).dir)
    assert tshark(incident["path"], "infiniband.mad.attributeid")[:3] == [["0x0010"], ["0x0013"], ["0x0014"]]


@pytest.mark.sanitize
def test_a_live_finding_names_its_file_which_has_the_process_and_counters_and_no_payload(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 50, lose=[20]), conversation(1, 50)))
    traffic = ["--replay", source, "--load", "--rate", "100", "--after", "0s", "--local", "192.0.2.1", "--owner", "256:512:self"]
    # Traffic starts once the sniffer attaches, which it may do when the counters have been read.
    sniffer = daemon("--wait", "on", "--reopen-delay", "10ms", sim=[*traffic, "--fault", "fail=create_flow:EBUSY"])
    wait_for(lambda: sniffer.scrape().series("rocesniff_card_packet_seq_err_total"), "the card's counters")
    sniffer.card("heal")
    (incident,) = wait_for(lambda: [each for each in listed(sniffer.dir) if each.get("process")], "an incident")
    path = Path(incident["path"])
    assert incident["version"] == 1 and incident["finding"]["kind"] == "packet_loss"
    assert incident["process"]["pid"] == sniffer.process.pid and "packet_seq_err" in incident["counters"]
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
    frames = [frame for _, frame in read_pcap(path.read_bytes())]
    assert frames == [frame[:54] if frame[42] == 0x04 else frame for frame in conversation(0, 50, lose=[20])]
    assert str(path) in sniffer.get("/api/findings") and str(path) in sniffer.command("events").stdout


def test_rotation_never_pushes_an_incident_out(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 50, lose=[20])))
    daemon("-r", source, "--disk-budget", "1M", folder=tmp_path).wait()
    sniffer = daemon("--disk-budget", "1M", sim=["--load", "--count", "100k", "--then", "TERM"], folder=tmp_path)
    sniffer.wait()
    assert alarms_in(listed(sniffer.dir)[0]["path"]) == ["packet_loss"]
    assert sum(file.stat().st_size for file in sniffer.dir.rglob("*.*")) <= 1 << 20


def test_ten_thousand_connections_failing_at_once_stay_within_bounds(daemon, tmp_path):
    requests = [roce("192.0.2.1", f"10.1.{n % 1000 // 250}.{n % 250 + 1}", 0x100 + n, n, source_port=50000 + n) for n in range(10_000)]
    records = [(START + retry * 70_000_000 + n * 1000, frame) for retry in range(7) for n, frame in enumerate(requests)]
    sniffer = daemon("-r", write_pcap(tmp_path / "in.pcap", records), "--stay", "--disk-budget", "64M")
    sniffer.scrape_when("rocesniff_written_packets_total", 70_000)
    sniffer.scrape_when("rocesniff_incidents_total", 1, result="skipped")
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{sniffer.process.pid}/status").read_text())
    sniffer.stop()
    incidents = listed(sniffer.dir)
    assert int(peak[1]) < 256 << 10
    assert 1 <= len(incidents) <= 32 and sum(each["bytes"] for each in incidents) <= 8 << 20
    assert sum(each["skipped_findings"] for each in incidents) > 0
    assert alarms_in(incidents[0]["path"])[0] == incidents[0]["kind"] == "never_answered"


@pytest.mark.sanitize
def test_a_snapshot_is_whole_when_the_command_returns(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 5)))
    sniffer = daemon(*RECORDER, sim=["--replay", source, "--mix", TEN_TURNOVERS // 9])
    sniffer.scrape_when("rocesniff_packets_total", TEN_TURNOVERS // 9 * 9)
    path, count = re.match(r"(\S+)  ([\d,]+) packets, 20\S+Z to 20\S+Z", sniffer.command("snapshot", "--job", "42").stdout).groups()
    frames = [frame for _, frame in read_pcap(Path(path).read_bytes())]
    assert len(frames) == int(count.replace(",", "")) > 20_000
    assert next(conversation(0, 5))[:54] in frames  # Long gone from the journal.
    assert [each["path"] for each in listed(sniffer.dir, "--job", "42", "--kind", "snapshot", "--last", "1h")] == [path]


def test_every_snapshot_path_that_was_printed_stays(daemon):
    sniffer = daemon("--no-files", "--incidents", "on", "--journal-size", "8M", "--disk-budget", "16M", sim=["--load", "--count", "100k"])
    sniffer.scrape_when("rocesniff_packets_total", 100_000)

    def hook(job, rank):
        return json.loads(sniffer.command("snapshot", "--json", "--job", job, "--note", f"rank {rank}").stdout)["files"][0]

    with ThreadPoolExecutor(8) as ranks:
        printed = list(ranks.map(hook, ["4711"] * 8, range(8)))
    printed += [hook(job, 0) for job in range(12)]
    for file in printed:
        assert len(read_pcap(Path(file["path"]).read_bytes())) == file["packets"] > 100
    notes = "; ".join(each["note"] for each in listed(sniffer.dir, "--job", "4711"))
    assert sorted(notes.split("; ")) == [f"rank {rank}" for rank in range(8)]
    assert sum(file.stat().st_size for file in sniffer.dir.rglob("*.*")) <= 8 << 20


def test_qps_that_stall_one_after_another_in_real_time_are_in_one_incident(daemon, tmp_path):
    healthy = timed(*(conversation(3 * n, 20) for n in range(16)))
    stuck = [list(conversation(3 * n, 21))[-2] for n in range(16)]
    retries = sorted((START + 10**7 * (n + 1) + 7 * 10**7 * retry, stuck[n]) for n in range(16) for retry in range(8))
    source = write_pcap(tmp_path / "in.pcap", healthy + retries)
    sniffer = daemon(sim=["--local", "192.0.2.1", "--replay", source, "--realtime"])
    incident = wait_for(lambda: [each for each in listed(sniffer.dir) if len(each["connections"]) == 16], "all sixteen")[0]
    assert len({qp for (qp,) in tshark(incident["path"], "infiniband.bth.destqp")}) == 32


def test_an_incident_that_the_log_named_outlasts_kill_9(daemon):
    killed = daemon(sim=["--scenario", "peer_silent"])
    path = killed.wait_for_log(r"Packets: (\S+\.pcap)")[1]
    killed.kill()
    assert alarms_in(path) == ["peer_silent"]
    assert [(each["path"], each["kind"]) for each in listed(killed.dir)] == [(path, "peer_silent")]
    daemon(sim=["--idle"], folder=killed.folder).stop()
    assert sorted(file.suffix for file in Path(path).parent.iterdir()) == [".json", ".pcap"]


def test_a_snapshot_needs_the_recorder(daemon):
    assert "--incidents on" in daemon("--no-files", sim=["--idle"]).command("snapshot", status=1).stderr


def test_incidents_are_listed_with_no_daemon_by_time_and_peer(daemon, tmp_path):
    later = timed(conversation(1, 9, lose=[3]), start=START + 3600 * 10**9)
    sniffer = daemon("-r", write_pcap(tmp_path / "in.pcap", timed(conversation(0, 9, lose=[3])) + later))
    sniffer.wait()
    first, second = listed(sniffer.dir)
    assert listed(sniffer.dir, "--peer", "192.0.2.11") == [second]
    assert listed(sniffer.dir, "--peer", "192.0.2.0/24", "--to", "2026-01-02T03:30:00Z") == [first]
    assert listed(sniffer.dir, "--from", "2026-01-02T04:00:00Z", "--to", "2026-01-02T05:00:00Z") == [second]
    assert listed(sniffer.dir, "--job", "7") == []

    Path(first["path"]).with_suffix(".json").write_text('{"finding": ')
    second["finding"]["summary"] = "\x1b[2Jforged"
    Path(second["path"]).with_suffix(".json").write_text(json.dumps(second))
    text = rocesniff("incidents", cwd=sniffer.folder).stdout
    assert first["path"].removeprefix(f"{sniffer.folder}/") in text and "damaged" in text and "\\x1b[2Jforged" in text
    assert "no folder" in rocesniff("incidents", tmp_path / "absent", status=1).stderr
