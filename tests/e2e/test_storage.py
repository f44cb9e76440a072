"""NVMe-oF and NFS commands, on recordings of Linux's own drivers and of real cards."""

import json
import struct
import time

import pytest
from harness import ROOT, alarms, captures, json_lines, read_json, report, rocesniff, tshark, wait_for
from made_captures import ACK, SECOND, START, read_pcap, roce, write_pcap

RECORDINGS = ROOT / "tests/storage/recordings"
TRUTH = json.loads((RECORDINGS / "truth.json").read_text())
FINDING = {"healthy": None, "slow": "storage_slow", "failing": "storage_error", "stuck": "storage_stalled", "lossy": "packet_loss"}
SECRET = b"hushhush"  # Part of the NQN, and the name of the file.
WRITE_LAST, SEND_INVALIDATE, UD_SEND = 0x08, 0x17, 0x64


def recording(name, end="client"):
    return RECORDINGS / f"{name}.{end}.pcap.zst"


def records_of(name, end="client"):
    return read_pcap(rocesniff("extract", recording(name, end), "-w", "-", text=False).stdout)


def rewritten(path, records, slice_length=65535):
    header = struct.pack("<IHHIIII", 0xA1B23C4D, 2, 4, 0, 0, slice_length, 1)
    cut = [(at, frame[:slice_length], len(frame)) for at, frame in records]
    path.write_bytes(header + b"".join(struct.pack("<IIII", *divmod(t, SECOND), len(f), length) + f for t, f, length in cut))
    return path


def mid_stream(records):
    """From the middle of a read's data on, so with no handshake and no command for the first completion."""
    return records[[i for i, (_, frame) in enumerate(records) if frame[42] == WRITE_LAST][12] - 1 :]


def storage_of(found):
    return [connection["storage"] for connection in found["connections"] if connection["storage"]]


def commands(found, kind):
    return sum(storage["commands"][kind] for storage in storage_of(found))


@pytest.mark.parametrize("end", ["client", "target"])
@pytest.mark.parametrize("name", TRUTH)
def test_the_finding_is_right_whole_and_sliced_from_the_start_and_in_mid_stream(tmp_path, name, end):
    records = records_of(name, end)
    expected = FINDING[name.split("-")[1]]
    for part in (records, mid_stream(records)):
        for slice_length in (65535, 192):
            found = report(rewritten(tmp_path / "part.pcap", part, slice_length))
            raised = alarms(found["findings"])
            assert raised[:1] == [expected] * bool(expected), (len(part), slice_length, found["findings"])
            assert [kind for kind in raised if kind.startswith("storage_") and kind != expected] == []
            assert {storage["protocol"] for storage in storage_of(found)} == {"nvme-of" if "nvme" in name else "nfs"}
            assert found["not_judged"] == []
            if expected:
                assert found["findings"][0]["peer"] == "10.77.1.2" or expected == "packet_loss"


@pytest.mark.parametrize("end", ["client", "target"])
@pytest.mark.parametrize("name", TRUTH)
def test_the_counts_equal_the_kernels(name, end):
    found, truth = report(recording(name, end)), TRUTH[name]
    if "block" in truth:
        timeouts = sum("timeout" in line for line in truth["log"])
        block, errors = truth["block"], sum("I/O error" in line for line in truth["log"])
        expected = (block["reads"], block["writes"] - block["flushes"], block["flushes"], errors, timeouts)
    else:
        read, write = truth["mountstats"]["READ"], truth["mountstats"]["WRITE"]
        expected = (read["sent"], write["sent"], 0, read["errors"], read["sent"] - read["calls"])
    totals = [sum(storage[key] for storage in storage_of(found)) for key in ("errors", "unanswered")]
    assert (*(commands(found, kind) for kind in ("read", "write", "flush")), *totals) == expected


def decoded(path):
    return {packet["frame"]: packet["storage"] for packet in read_json(path) if "storage" in packet}


@pytest.mark.parametrize("path", [recording("nvme-failing"), recording("nvme-slow", "target"), *captures("public/cx_v2_nvmeof_discover.pcap")], ids=str)
def test_nvme_agrees_with_tshark(path):
    ours = decoded(path)
    fields = ["frame.number", "nvme.cmd.cid", "nvme.cqe.cid", "nvme.cqe.status", "nvme.cmd_latency", "_ws.col.Info"]
    rows = tshark(path, *fields, display_filter="nvme.cmd.cid or nvme.cmd_latency")
    assert len(rows) >= 6
    for frame, command_id, completion_id, status, milliseconds, info in rows:
        message = ours[int(frame)]
        assert message["id"] == int(command_id or completion_id, 16)
        assert message["operation"].replace("Asynchronous", "Async") in info
        if completion_id:
            assert message["status"] == int(status, 16) >> 1 & 0x7FF
            assert message["latency_ns"] == pytest.approx(float(milliseconds) * 1e6, abs=1000)


@pytest.mark.parametrize("name", ["nfs3-slow", "nfs4-failing"])
def test_nfs_agrees_with_tshark(name):
    ours = decoded(recording(name))
    rows = tshark(recording(name), "frame.number", "rpc.xid", "rpc.time", "rpc.repframe", "nfs.status", "_ws.col.Info", display_filter="nfs and rpc.msgtyp == 1")
    assert len(rows) > 30
    for frame, xid, seconds, call, status, info in ([field.split(",")[0] for field in row] for row in rows):
        message = ours[int(frame)]
        assert (message["id"], message.get("status", 0)) == (int(xid, 16), int(status or 0))
        if int(call) in ours:
            assert message["latency_ns"] == pytest.approx(float(seconds) * 1e9, abs=1000)
        else:  # tshark times a call with a read chunk from the end of its data.
            assert 0 < message["transfer_ns"] <= message["latency_ns"] - float(seconds) * 1e9
        assert message["operation"] in info or "Malformed" in info


@pytest.mark.parametrize("path", captures("public/*.pcap*") + captures("rxe/*.pcap"))
def test_only_storage_is_taken_for_storage_and_real_cards_raise_no_alarm(path):
    found = report(path)
    assert not [finding for finding in found["findings"] if finding["kind"].startswith("storage_")]
    # Reads, writes, flushes and others, counted in the files' SEND payloads.
    expected = {"cx_v2_nvmeof_discover": [0, 0, 0, 11], "cx_v2_nvmeof_io": [0, 2, 1, 7], "rxe_nvmeof_send_invalidate": [0, 2, 1, 6]}
    counts = [commands(found, kind) for kind in ("read", "write", "flush", "other")]
    assert counts == expected.get(path.stem, [0] * 4)
    assert sum(storage["latency"]["samples"] for storage in storage_of(found)) == sum(counts)


def test_a_completion_that_the_capture_missed_proves_nothing(tmp_path):
    records = records_of("nvme-healthy")
    completions = [i for i, (_, frame) in enumerate(records) if frame[42] == SEND_INVALIDATE]
    for missed in (completions[-1], completions[-8]):
        later = [(at + 20 * SECOND * (frame[42] == UD_SEND), frame) for at, frame in records[missed + 1 :]]
        found = report(write_pcap(tmp_path / "gap.pcap", sorted(records[:missed] + later, key=lambda record: record[0])))
        assert alarms(found["findings"]) == []


def test_a_protocol_that_is_only_named_leaves_the_verdict_alone(tmp_path):
    lustre = struct.pack("<IH", 0x0BE91B91, 0x12).ljust(96, b"\0")
    frames = [roce("192.0.2.1", "192.0.2.2", 5, psn, body=lustre) if step == 0 else roce("192.0.2.2", "192.0.2.1", 6, psn, ACK, b"\x1f\0\0\1")
              for psn in range(20) for step in range(2)]
    found = report(write_pcap(tmp_path / "lustre.pcap", [(START + 1000 * i, frame) for i, frame in enumerate(frames)]))
    assert found["verdict"] == "healthy" and found["not_judged"] == [{"reason": "storage_commands", "packets": 20}]
    assert (found["connections"][0]["service"]["name"], found["connections"][0]["storage"]) == ("lustre", None)


def test_a_command_that_the_network_held_up_is_not_the_targets_fault(tmp_path):
    """As when a switch pauses for less than the retry timer: the ACK is as late as the completion."""
    records = records_of("nvme-healthy")
    last_read = max(i for i, (_, frame) in enumerate(records) if frame[42] == 0x04 and frame[54:56] == b"\x02\x40")
    paused = [(at + 3 * SECOND // 2 * (i > last_read), frame) for i, (at, frame) in enumerate(records)]
    found = report(write_pcap(tmp_path / "paused.pcap", paused))
    assert max(storage["latency"]["max_seconds"] for storage in storage_of(found)) > 1.5
    assert "storage_slow" not in alarms(found["findings"])


def test_the_report_and_its_page_show_the_commands(tmp_path):
    text = rocesniff("report", recording("nvme-slow"), "--html", tmp_path / "page.html").stdout
    for shown in (" ".join(text.split()), (tmp_path / "page.html").read_text()):
        assert "Storage commands" in shown and "nvme-of Write of 32 KiB" in shown


@pytest.mark.sanitize
@pytest.mark.parametrize("name, line, operation", [
    ("nvme-stuck", TRUTH["nvme-stuck"]["log"][0], "Read"),
    ("nvme-stuck", "nvme nvme0: I/O tag 14 (500e) opcode 0x2 (Read) QID 1 timeout", "Read"),
    ("nvme-failing", TRUTH["nvme-failing"]["log"][0], "Read"),
    ("nfs3-stuck", TRUTH["nfs3-stuck"]["log"][0], "READ"),
], ids=["timeout", "timeout-6.8", "error", "nfs"])  # fmt: skip
def test_the_daemon_shows_the_command_everywhere_and_keeps_no_secret(daemon, tmp_path, name, line, operation):
    kind = FINDING[name.split("-")[1]]
    records = records_of(name)
    assert any(SECRET in frame for _, frame in records)
    shift = time.time_ns() - records[-1][0]
    sniffer = daemon("-r", write_pcap(tmp_path / "in.pcap", [(at + shift, frame) for at, frame in records]), "--stay", "--dir", "captures", "--incidents", "on")
    scrape = sniffer.scrape_when("rocesniff_capture_info", 1, state="ended")
    summaries = storage_of(report(recording(name)))
    assert scrape.sum("rocesniff_storage_commands_total", target="10.77.1.2", kind="read") == sum(each["commands"]["read"] for each in summaries)
    assert scrape.sum("rocesniff_storage_errors_total") == sum(each["errors"] for each in summaries)
    assert scrape.sum("rocesniff_storage_latency_seconds_count") == sum(each["latency"]["samples"] for each in summaries if each["latency"])

    def saved():
        return [each for each in json_lines(rocesniff("incidents", "--json", "--dir", sniffer.dir)) if each["kind"] == kind]

    command = wait_for(saved, "the incident")[0]["finding"]["command"]
    assert (command["operation"], command["bytes"], command["target"]) == (operation, 4096, "10.77.1.2")
    assert json.loads(sniffer.command("explain", "--json", input=line).stdout)["findings"][0]["kind"] == kind
    worst = sniffer.api("connections")["connections"][0]
    assert worst["storage"]["errors"] + worst["storage"]["unanswered"] > 0

    shown = [scrape.text, sniffer.log, sniffer.get("/api/connections"), sniffer.get("/api/findings"), rocesniff("read", "-v", recording(name)).stdout]
    sniffer.stop()
    kept = [path.read_bytes() for path in sniffer.dir.rglob("*") if path.is_file()]
    assert not [content for content in [*kept, *map(str.encode, shown)] if SECRET in content]
