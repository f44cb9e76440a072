"""What `explain` makes of other programs' error lines, and of whole logs."""

import gzip
import json
import os
import subprocess
import time

import pytest
from harness import ROCESNIFF, ROOT, Daemon, wait_for

ROWS = [row.split("\t")[0] for row in (ROOT / "tests/cases/error-lines.tsv").read_text().splitlines()[1:]]
LINES = dict(zip("pdsh colours named ucx modify mooncake syndrome ksmbd dated torch qp".split(), ROWS, strict=True))
GIDS = "status=12 localGid ::ffff:10.0.0.1 remoteGids::ffff:10.0.0.{}"


@pytest.fixture(scope="module")
def silent(tmp_path_factory):
    """10.0.0.2 has fallen silent, and 10.0.0.9 is well."""
    sniffer = Daemon(tmp_path_factory.mktemp("silent"), sim=["--scenario", "peer_silent"])
    try:
        wait_for(lambda: list(sniffer.dir.glob("incidents/*.json")), "the incident")
        yield sniffer
    finally:
        sniffer.kill()


def explain(sniffer, text, *flags, **options):
    return json.loads(sniffer.command("explain", "--json", *flags, input=text.replace("\\e", "\x1b"), **options).stdout)


def matches(answer):
    return [(finding["kind"], finding["match"]) for finding in answer["findings"]]


def stamp(layout, seconds_ago=0):
    return time.strftime(layout, time.localtime(time.time() + 1 - seconds_ago))


@pytest.mark.parametrize("name, match, clues", [
    ("pdsh", "address", {"peers": [], "tcp_peers": ["10.0.0.2"], "status": 12, "pids": [4242]}),
    ("colours", "address", {"peers": ["10.0.0.2"], "devices": ["mlx5_0"]}),
    ("named", None, {"status": 10, "pids": [4242], "host": "gpu-node-12"}),
    ("ucx", None, {"status": 13, "pids": [383], "devices": ["mlx5_0"]}),
    ("modify", None, {"locals": ["10.0.0.1"], "peers": ["10.0.1.77"], "status": None}),
    ("mooncake", "guess", {"peers": [], "devices": ["mlx5_0"], "status": 12}),
    ("syndrome", None, {"devices": ["rocep33s0f0"], "status": 5, "pids": []}),
    ("ksmbd", "guess", {"status": 5}),
    ("dated", None, {"time": "2027-02-14T03:10:07.000000000Z"}),
    ("qp", "address", {"qps": [0x2000]}),
])  # fmt: skip
def test_each_line_gives_its_clues_and_rules_out_nothing(silent, name, match, clues):
    answer = explain(silent, LINES[name])
    assert clues.items() <= answer["clues"].items()
    assert matches(answer) == ([("peer_silent", match)] if match else [])
    assert answer["ruled_out"] == []


def test_a_failed_setup_and_a_bare_qp_get_their_own_words(silent):
    assert "neighbour entry" in silent.command("explain", LINES["modify"]).stdout
    assert "last ACK at 20" in silent.command("explain", "0x2000").stdout


@pytest.mark.parametrize("prefix", [
    "192.0.2.77: ", "(Worker pid=9, ip=192.0.2.77) ", "[192.0.2.77] ", "192.0.2.77 | ", " 3: ", "[1,3]<stdout>:",
    "\ufeff", pytest.param(f"{stamp('%b %e %H:%M:%S', -300)} 192.0.2.77 kernel: ", id="syslog"),
])  # fmt: skip
def test_a_launchers_prefix_is_not_the_peer(silent, prefix):
    answer = explain(silent, prefix + "Transport retry count exceeded on mlx5_0:1/RoCE\r\n")
    assert answer["clues"]["peers"] == [] and matches(answer) == [("peer_silent", "guess")]


@pytest.mark.parametrize("layout", ["[rank3]:[E%-m%d %H:%M:%S.120000 ", "E%Y%m%d %H:%M:%S ", "%Y-%m-%d %H:%M:%S,120 ",
                                    "%Y-%m-%dT%H:%M:%S%z ", "[%a %b %e %H:%M:%S %Y] ", "[%s.000000] "])  # fmt: skip
def test_only_findings_of_the_minutes_before_a_line_are_its_cause(silent, layout):
    watchdog = LINES["torch"].split(" ", 2)[2]
    assert matches(explain(silent, stamp(layout, -300) + watchdog)) == [("peer_silent", "guess")]
    for seconds_ago in (3600, -7200):
        assert matches(explain(silent, stamp(layout, seconds_ago) + GIDS.format(2))) == []


def test_a_time_with_no_zone_is_local_and_at_is_utc(silent):
    answer = explain(silent, "2026-01-02 03:04:05 " + GIDS.format(2), env={"TZ": "XXX-2"})
    assert answer["clues"]["time"].startswith("2026-01-02T01:04:05")
    assert matches(explain(silent, "", "--at", time.strftime("%H:%M", time.gmtime()))) == [("peer_silent", "guess")]


def test_the_peers_qp_number_is_not_taken_for_the_writers(silent):
    line = "Transport retry count exceeded on mlx5_{}:1/RoCE\nRC QP {} wqe[1]"
    assert matches(explain(silent, line.format(0, "0x2000"))) == [("peer_silent", "address")]
    assert matches(explain(silent, line.format(0, "0x3000"))) == []
    assert matches(explain(silent, line.format(1, "0x2000"))) == []


def test_nothing_is_ruled_out_for_a_connection_never_seen_or_beside_a_silent_peer(silent):
    for peer, why in ((77, "no such connection"), (9, "peer_silent with 10.0.0.2")):
        text = silent.command("explain", GIDS.format(peer)).stdout
        assert why in text and "nothing is ruled out" in text and "rules out" not in text


def test_causes_are_ruled_out_only_while_the_port_is_covered_and_its_counters_agree(daemon):
    sniffer = daemon("--no-files", sim=["--demo"])
    line = GIDS.format(11)
    assert "rules out lost packets" in wait_for(lambda: explain(sniffer, line)["ruled_out"], "a clean connection")[0]
    assert explain(sniffer, stamp("%Y-%m-%dT%H:%M:%S ", 3600) + line)["ruled_out"] == []
    sniffer.card("add=local_ack_timeout_err:1")
    wait_for(lambda: "own counters" in " ".join(explain(sniffer, line)["notes"]), "the counters to disagree")
    assert explain(sniffer, line)["ruled_out"] == []
    sniffer.command("pause")
    sniffer.command("resume")
    assert "missed part of its traffic" in " ".join(explain(sniffer, line)["notes"])


def test_the_cards_error_count_does_not_displace_the_finding_that_names_a_connection(daemon):
    sniffer = daemon("--no-files", sim=["--scenario", "packet_loss"])
    sniffer.scrape_when("rocesniff_findings_total", 1, kind="packet_loss")
    sniffer.card("ramp=req_transport_retries_exceeded:5")
    sniffer.scrape_when("rocesniff_findings_total", 1, kind="transport_errors")
    assert matches(explain(sniffer, LINES["mooncake"])) == [("packet_loss", "guess"), ("transport_errors", "port")]


def test_a_refused_connection_at_the_start_does_not_hide_the_watchdog(silent):
    log = "gpu7:1:2 [0] NCCL INFO socketPollConnect: Connection refused, retrying\n" * 6 + LINES["torch"]
    assert explain(silent, log)["clues"]["line_number"] == 7


def test_a_whole_log_is_searched_for_its_earliest_error_in_bounded_memory(silent, tmp_path):
    def nccl(seconds, peer, status=12):
        when = stamp("[%Y-%m-%d %H:%M:%S]", -seconds)
        return f"{when} gpu7:4242:4300 [3] NCCL WARN NET/IB: Got completion {GIDS.format(peer).replace('12', str(status), 1)}\n"

    noise = "gpu7:1:2 [0] NCCL INFO Connected all rings via 10.9.9.9\nurllib3: Max retries exceeded, status 12\n" * 1000
    log = tmp_path / "job.log.gz"
    with gzip.open(log, "wt", compresslevel=1) as out:
        out.write(noise + nccl(10, 9, status=5) + nccl(50, 9))
        for _ in range(200):
            out.write("x" * 2**20)
        out.write("\n" + " 10%|###\r" * 20_000 + nccl(30, 2) + noise + nccl(40, 9))

    def answer_and_peak_kib(*words):
        with subprocess.Popen([ROCESNIFF, "explain", "--json", "--control", silent.control, *words], stdout=subprocess.PIPE) as child:
            return json.load(child.stdout), os.wait4(child.pid, 0)[2].ru_maxrss

    answer, peak = answer_and_peak_kib(log)
    assert peak < answer_and_peak_kib("0x2000")[1] + 64 * 1024
    assert (answer["clues"]["line_number"], answer["clues"]["peers"]) == (2004, ["10.0.0.2"])
    assert matches(answer) == [("peer_silent", "address")]
    assert "no RDMA error" in silent.command("explain", input=noise, status=2).stderr
    assert "typo.log" in silent.command("explain", "typo.log", status=1).stderr
