"""From a job's error line to the connection, and from there to a ticket."""

import gzip
import json
import os
import shutil
import struct
import tarfile

import pytest
from harness import ROCESNIFF, SIMNIC, captures, read_json, report, rocesniff, run, tshark, wait_for
from made_captures import ACK, SECOND, START, conversation, roce, write_pcap

LOCAL, SILENT, HEALTHY = "192.0.2.1", "192.0.2.11", "192.0.2.12"
NCCL = "gpu7:4242:4300 [3] transport/net_ib.cc:1698 NCCL WARN NET/IB : Got completion from peer {}<55921> with status=12 opcode=1 len=0 vendor err 129 (Send)"


def nccl(peer):
    return NCCL.format("203.0.113.9") + f" localGid ::ffff:{LOCAL} remoteGids::ffff:{peer} hca mlx5_0"


def with_incident(daemon, tmp_path, *sim):
    """One peer falls silent and another is well."""
    frames = [*conversation(1, 20), *conversation(2, 20)]
    records = [(START + i * 10_000, frame) for i, frame in enumerate(frames)]
    retry = roce(LOCAL, SILENT, 0x201, 100_020, source_port=50001)
    records += [(START + SECOND // 100 + i * SECOND, retry) for i in range(8)]
    source = write_pcap(tmp_path / "job.pcap", records)
    sniffer = daemon(sim=["--replay", source, "--local", LOCAL, *sim])
    wait_for(lambda: list(sniffer.dir.glob("incidents/*.json")), "the incident")
    return sniffer


@pytest.fixture
def troubled(daemon, tmp_path):
    return with_incident(daemon, tmp_path, "--owner", f"0x101:0x201:{os.getpid()}")


def explain(sniffer, line, *flags):
    return json.loads(sniffer.command("explain", "--json", *flags, input=line).stdout)


def test_error_lines_lead_to_the_connection_with_and_without_the_daemon(troubled):
    lines = {
        nccl(SILENT): "address",
        nccl(SILENT).replace(f"::ffff:{SILENT}", "0000:0000:0000:0000:0000:ffff:c000:020b"): "address",
        NCCL.format(SILENT): "address",
        NCCL.format("203.0.113.9"): "guess",
        "[gpu7:77:0:77] ib_mlx5_log.c:177  Transport retry count exceeded on mlx5_0:1/RoCE (synd 0x15 vend 0x81)\n"
        "[gpu7:77:0:77] ib_mlx5_log.c:177  RC QP 0x101 wqe[386]: SEND s-e [va 0x14eb len 474 lkey 0x70f41]": "address",
        f"nvme nvme1: Removing ctrl, addr {SILENT}:4420.": "address",
        "nvme nvme1: RECV for CQE 0x00000000f3a1 failed with status transport retry counter exceeded (12)": "guess",
    }
    for running in (True, False):
        for line, match in lines.items():
            answer = explain(troubled, line, *([] if running else ["--dir", troubled.dir]))
            (finding,) = answer["findings"]
            assert (answer["daemon"], finding["kind"], finding["match"]) == (running, "peer_silent", match), line
            assert finding["connection"]["b"] == {"address": SILENT, "qp": 0x201}
        if running:
            text = troubled.command("explain", nccl(SILENT)).stdout
            troubled.stop()
    assert f"{LOCAL} qp 0x000101 <-> {SILENT} qp 0x000201" in text and "did not answer" in text
    assert report(text.split("Packets")[1].strip())["findings"][0]["kind"] == "peer_silent"


def test_a_finding_with_two_incidents_is_given_once(troubled):
    for path in list(troubled.dir.glob("incidents/*")):
        shutil.copy(path, path.with_name("mlx5_0-p1-20000101T000000.000000Z-peer_silent" + path.suffix))
    (live,) = explain(troubled, nccl(SILENT))["findings"]
    troubled.stop()
    (saved,) = explain(troubled, nccl(SILENT), "--dir", troubled.dir)["findings"]
    assert saved["incident"] == live["incident"] and "20000101" not in live["incident"]
    assert "there is no folder" in troubled.command("explain", nccl(SILENT), "--dir", troubled.folder / "typo", status=1).stderr


def test_an_incident_gains_a_process_that_the_kernel_lists_only_later(daemon, tmp_path):
    sniffer = with_incident(daemon, tmp_path)
    (description,) = sniffer.dir.glob("incidents/*.json")
    assert json.loads(description.read_text())["process"] is None
    sniffer.card(f"add-owner=0x101:0x201:{os.getpid()}")
    assert wait_for(lambda: json.loads(description.read_text())["process"], "the process")["pid"] == os.getpid()


def test_with_nothing_to_show_it_says_why_nothing_is_ruled_out(troubled):
    text = troubled.command("explain", nccl(HEALTHY)).stdout
    assert "No finding fits" in text and f"{HEALTHY} qp 0x000202: 40 packets, 0 resent" in text
    assert f"peer_silent with {SILENT}" in text and "rules out" not in text
    assert "knows no such connection" in troubled.command("explain", nccl("192.0.2.99")).stdout
    assert not explain(troubled, "RC QP 0x102 wqe[1]: Transport retry count exceeded")["findings"]

    troubled.command("pause")
    text = troubled.command("explain", nccl(HEALTHY)).stdout
    assert "nothing is ruled out" in text and "rules out lost" not in text
    assert "Paste the whole error line" in troubled.command("explain", "hello", status=2).stderr


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        members = {os.path.basename(member.name): tar.extractfile(member).read() for member in tar}
    (folder / "unpacked.pcap").write_bytes(members["incident.pcap"])
    return members, folder / "unpacked.pcap"


def test_a_bundle_has_the_incident_its_report_versions_and_counters(troubled, tmp_path):
    troubled.stop()
    (incident,) = troubled.dir.glob("incidents/*.pcap")
    made = run(SIMNIC, "--", ROCESNIFF, "bundle", "--dir", troubled.dir, cwd=tmp_path)
    archive = tmp_path / made.stdout.strip()
    members, _ = unpack(archive, tmp_path)
    assert archive.stat().st_mode & 0o777 == 0o600 and run("tar", "tzf", archive).stdout.count("\n") == len(members)
    assert members["incident.pcap"] == incident.read_bytes() and b"peer_silent" in members["report.txt"]
    (port,) = json.loads(members["host.json"])["ports"]
    assert port["firmware"] and port["driver_version"] and "np_cnp_sent" in port["counters"]


@pytest.mark.parametrize("size", [511, 512, 513, 65_536, 200_000])
def test_the_archive_is_plain_ustar_whatever_the_capture_is_called(tmp_path, size):
    frame = roce(LOCAL, SILENT, 7, 1)
    source = write_pcap(tmp_path / ("long-name-" * 24 + ".thinned.pcap"), [(START, frame), (START, bytes(size - 56 - len(frame)))])
    rocesniff("bundle", source, "--payload", "-w", tmp_path / "out.tar.gz")
    with tarfile.open(tmp_path / "out.tar.gz") as tar:
        (capture,) = (member for member in tar if member.name.endswith("/incident.thinned.pcap"))
        assert capture.size == size and tar.extractfile(capture).read() == source.read_bytes()
        assert {(each.type, each.mode, each.uid, each.uname) for each in tar} == {(tarfile.REGTYPE, 0o600, 0, "")}
        assert capture.mtime >= int(source.stat().st_mtime) and len(tar.getmembers()) == 6
    assert run("tar", "tzf", tmp_path / "out.tar.gz").stderr == ""


def test_a_bundle_replaces_no_capture_and_names_what_it_cannot_take(tmp_path):
    source = write_pcap(tmp_path / "in.pcap", [(START, roce(LOCAL, SILENT, 7, 1))])
    packed, notes = tmp_path / "in.pcap.gz", tmp_path / "notes"
    packed.write_bytes(gzip.compress(source.read_bytes()))
    notes.write_text("hello\n")
    assert "name a new file" in rocesniff("bundle", source, "-w", packed, status=2).stderr
    assert "write over" in rocesniff("bundle", "--anonymize", "--key", packed, source, status=2, cwd=tmp_path).stderr
    assert gzip.decompress(packed.read_bytes()) == source.read_bytes()
    assert f"{notes}: it is text" in rocesniff("bundle", notes, status=1, cwd=tmp_path).stderr
    assert set(tmp_path.iterdir()) == {source, packed, notes}


def test_planted_secrets_do_not_survive_anonymizing(tmp_path):
    key, address, word = b"KEY!", b"VIRTADDR", b"IMM!"
    reth = address + key + struct.pack(">I", 8)
    request = bytearray(256)
    request[0:4], request[16:18], request[32:40] = b"\1\7\2\3", b"\0\x10", b"\0\0\0\0\1\6\x11\x44"
    request[40:48], request[80:96], request[164:256] = b"CA-GUID!", b"LOCAL-GID-SECRET", b"PRIVATE" * 13 + b"!"
    bodies = [
        (0x64, 1, struct.pack(">II", 0x80010000, 1) + request),
        (0x64, 1, struct.pack(">II", 0x80010000, 1) + b"\1\3\2\1" + bytes(20) + b"PRIVATE!" * 29),
        (0x64, 9, key + bytes(4) + b"PAYLOAD!"),
        (0x0B, 7, reth + word + b"PAYLOAD!"),
        (0x13, 7, address + key + b"SWAPDATA" + b"COMPARED"),
        (0x17, 7, key + b"PAYLOAD!"),
        (0x1D, 7, reth + b"SWAPDATA"),
        (0x12, 8, bytes(4) + b"ORIGINAL"),
        (0xE1, 7, b"PAYLOAD!"),
        (ACK, 8, b"\x62\0\0\1"),
    ]
    frames = [roce("172.29.88.77", "172.29.88.99", qp, psn, opcode, bytes(body)) for psn, (opcode, qp, body) in enumerate(bodies)]
    frames += [frames[3][:-1] + b"\0", frames[3][:-6], b"\xff" * 12 + b"\x08\x06" + b"PAYLOAD!" * 6]
    source = write_pcap(tmp_path / "tenant-name.pcap", [(START + i, frame) for i, frame in enumerate(frames)])
    description = {"host": "secret-host", "note": "ask tenant-name", "process": {"pid": 31337777, "command": "train-llm"},
                   "finding": {"kind": "remote_error", "peer": "172.29.88.99", "summary": "172.29.88.99 refused train-llm"}}  # fmt: skip
    source.with_suffix(".json").write_text(json.dumps(description))

    rocesniff("bundle", source, "--anonymize", "-w", tmp_path / "out.tar.gz", "--key", tmp_path / "key")
    members, capture = unpack(tmp_path / "out.tar.gz", tmp_path)
    everything = b"".join(members.values()) + " ".join(members).encode()
    secrets = [key, address, word, b"PAYLOAD", b"PRIVATE", b"SWAPDATA", b"COMPARED", b"ORIGINAL", b"CA-GUID", b"LOCAL-GID", b"\xac\x1d\x58"]
    for secret in secrets:
        assert secret in source.read_bytes() and secret not in members["incident.pcap"]
    for secret in (b"172.29.88", b"secret-host", b"tenant-name", b"train-llm", b"31337777", key.hex().encode(), address.hex().encode()):
        assert secret not in everything
    assert set(map(tuple, tshark(capture, "ip.src", "ip.dst"))) == {("198.18.0.1", "198.18.0.2")}
    assert "198.18.0.2 172.29.88.99" in (tmp_path / "key").read_text()
    assert json.loads(members["incident.json"])["finding"] == {"kind": "remote_error", "peer": "198.18.0.2", "summary": None}
    verdicts = [packet["icrc"] for packet in read_json(capture)]
    assert verdicts == ["good"] * len(bodies) + ["bad", "unchecked"]


@pytest.mark.parametrize("capture", captures("*/*.pcap*"))
def test_an_anonymized_capture_gives_the_same_report(capture, tmp_path):
    rocesniff("bundle", capture, "--anonymize", "-w", tmp_path / "out.tar.gz")
    before, after = report(capture), report(unpack(tmp_path / "out.tar.gz", tmp_path)[1])
    assert [(f["kind"], f["severity"]) for f in after["findings"]] == [(f["kind"], f["severity"]) for f in before["findings"]]
    for total in ("packets", "icrc_good", "icrc_bad", "icrc_unchecked", "resent", "seq_naks", "timeouts", "ce", "cnp"):
        assert after["totals"][total] == before["totals"][total], total
