"""The notes beside the daemon's files: what they lack, and which addresses were local."""

import json

import pytest
from harness import alarms, report, rocesniff
from made_captures import START, conversation, records_in, timed, write_pcap

PACKETS = "rocesniff_packets_total"


def notes_in(folder):
    return [json.loads(file.read_text()) for file in sorted(folder.glob(".*.json"))]


def missing(folder, cause):
    return sum(gap["packets"] for notes in notes_in(folder) for gap in notes["gaps"] if gap["cause"] == cause)


def not_judged(result):
    return {each["reason"]: each["packets"] for each in result["not_judged"]}


def test_files_of_an_overloaded_port_say_how_much_they_lack(daemon, tmp_path):
    load = ["--profile", "cx7", "--load", "--rate", "5M", "--count", "4M"]
    sniffer = daemon("--cpu-budget", "0.05", "--rotate-size", "1M", sim=load)
    dropped = "rocesniff_dropped_frames_total"
    sniffer.scrape_until(lambda m: m.sum(PACKETS) + m.sum(dropped) >= 4_000_000, "the end of the load")
    snapshot = sniffer.command("snapshot").stdout.split()[0]
    sniffer.stop()
    written = len(records_in(*sniffer.files()))
    assert missing(sniffer.dir, "capture") + missing(sniffer.dir, "evidence_only") == 4_000_000 - written > written
    result = report(sniffer.dir)
    assert result["verdict"] == "inconclusive" and not_judged(result)["missed"] >= 4_000_000 - written
    assert report(snapshot)["verdict"] == "inconclusive"
    rocesniff("extract", *sniffer.files(), "-w", tmp_path / "all.pcap")
    assert not_judged(report(tmp_path / "all.pcap"))["missed"] == pytest.approx(4_000_000 - written, rel=0.05)


def test_a_pause_is_noted_and_the_network_is_not_blamed_for_it(daemon):
    sniffer = daemon(sim=["--load", "--rate", "5k", "--start", "now"])
    sniffer.scrape_when(PACKETS, 10_000)
    sniffer.command("pause")
    counted = "rocesniff_card_port_xmit_packets_total"
    sniffer.scrape_when(counted, sniffer.scrape().sum(counted) + 3000)
    sniffer.command("resume")
    sniffer.scrape_when(PACKETS, sniffer.scrape().sum(PACKETS) + 1000)
    sniffer.stop()
    assert missing(sniffer.dir, "detached") > 0
    result = report(sniffer.dir)
    assert not alarms(result["findings"]) and not_judged(result)["missed"] > 0


def test_a_whole_file_has_no_gaps_and_its_packets_get_their_direction(daemon, tmp_path):
    source = write_pcap(tmp_path / "in.pcap", timed(conversation(0, 50, lose=[20])))
    sniffer = daemon(sim=["--replay", source, "--local", "192.0.2.1", "--then", "TERM"])
    sniffer.wait()
    (notes,) = notes_in(sniffer.dir)
    assert notes["gaps"] == [] and "192.0.2.1" in notes["local"]["addresses"]
    (incident,) = sniffer.dir.glob("incidents/*.pcap")
    for path in (sniffer.dir, incident):
        result = report(path)
        assert result["not_judged"] == [] and result["connections"][0]["a_to_b"]["direction"] == "tx"
    assert [(each["kind"], each["path"]) for each in report(sniffer.dir)["incidents"]] == [("packet_loss", str(incident))]
    assert str(incident) in rocesniff("report", sniffer.dir).stdout


def test_corruption_that_headers_cannot_show_is_not_called_healthy(daemon):
    sniffer = daemon(sim=["--scenario", "icrc_errors", "--then", "TERM"])
    sniffer.wait()
    for path in (sniffer.dir, *sniffer.dir.glob("incidents/*-icrc_errors.pcap")):
        result = report(path)
        assert result["totals"]["icrc_bad"] == 0 and "icrc_errors" in alarms(result["findings"])
    assert "icrc_errors" not in alarms(report(sniffer.dir, "--mute", "icrc_errors")["findings"])


def test_thinned_packets_are_counted_and_an_extract_of_them_is_not_called_healthy(daemon, tmp_path):
    sniffer = daemon("-r", write_pcap(tmp_path / "in.pcap", timed(conversation(0, 3000))), "--write-budget", "10K")
    assert sniffer.wait()["skipped"] == missing(sniffer.dir, "write_budget") > 5000
    rocesniff("extract", sniffer.dir, "-w", tmp_path / "out.pcap")
    assert report(tmp_path / "out.pcap")["verdict"] == "inconclusive"
    write_pcap(tmp_path / "out.pcap", timed(conversation(0, 30)))
    assert report(tmp_path / "out.pcap")["verdict"] == "healthy"


def test_notes_are_believed_and_damaged_ones_are_passed_over(tmp_path):
    frames = list(conversation(0, 50))
    request, ack = frames[40], frames[41]
    records = timed(frames[:41]) + timed([request, ack, *frames[42:]], start=START + 70_000_000)
    path = write_pcap(tmp_path / "mlx5_0-p1-20260102T030405.000000Z.pcap", records)
    assert report(path)["verdict"] != "inconclusive"
    gap = {"cause": "capture", "first_time": "2026-01-02T03:04:05.0004Z", "last_time": "2026-01-02T03:04:05.07Z", "packets": 9000}
    notes = tmp_path / f".{path.stem}.json"
    notes.write_text(json.dumps({"version": 1, "device": "mlx5_0", "port": 1, "gaps": [gap]}))
    assert not_judged(report(path)) == {"missed": 9000}
    for damaged in ("", "[1]", '{"device": "a", "port": 1, "gaps": [3, {"first_time": 5}], "local": 7, "coverage": "x"}'):
        notes.write_text(damaged)
        assert report(path)["not_judged"] == []
