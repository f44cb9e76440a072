"""`explain --prometheus`, against a real Prometheus that is loaded with made-up histories of 16 hosts.

Each story has an hour of its own, all of them over. tests/fleet has the same faults with running daemons.
"""

import http.server
import itertools
import json
import re
import threading
import time

import pytest
from harness import http_get, needs, rocesniff
from stored_metrics import History

pytestmark = needs("prometheus")
HOSTS = range(1, 17)
STORIES = "well dead_host dead_link pausing_host bad_path slow_peer crashed cancelled overloaded".split()
FAULT = {story: (int(time.time()) // 60 - 60 * (i + 1)) * 60 for i, story in enumerate(STORIES)}
ODD_JOB = 'a"} or {b\\.*'


def address(host):
    return f"10.0.{host}.1"


def findings_of(story):
    """(host, seconds after the fault, kind, severity, the accused host)."""
    others = [host for host in HOSTS if host != 7]
    accusing_7 = [(host, 1 + host / 100, "peer_silent", "error", 7) for host in others[3:9]]
    teardown = [(2, 40, "peer_silent", "error", 4), (3, 40.1, "peer_silent", "error", 5)]
    return {
        "dead_host": accusing_7 + teardown,
        "dead_link": [(7, 1.2, "link_flap", "error", None), *((7, 0.5, "peer_silent", "error", h) for h in others), *accusing_7],
        "pausing_host": [(7, 2, "host_backpressure", "warning", None), (3, 1, "peer_silent", "error", 4),
                         *((host, 1, "pfc_stall", "error", None) for host in others)],
        "bad_path": [(3, 1, "bad_path", "warning", 7), (4, 2, "bad_path", "warning", 7), (7, 0.5, "bad_path", "warning", 3), *teardown],
        "slow_peer": [(9, 0, "congestion", "warning", 2), *((host, 10, "slow_peer", "warning", 7) for host in others)],
        "crashed": accusing_7 + teardown,
        "cancelled": teardown,
        "overloaded": [(host, 3, "transport_errors", "error", None) for host in others],
    }.get(story, [])  # fmt: skip


def add_story(history, story, host):
    def add(name, value, offsets, **labels):
        history.add(name, host, [(FAULT[story] + offset, value(offset)) for offset in offsets], **labels)

    job = ODD_JOB if story == "well" else str(100 + STORIES.index(story))
    nic = {"device": "mlx5_3", "port": "1"}
    scrapes = range(-720, 300, 15)
    alive = [at for at in scrapes if at <= 0 or host != 7 or story not in ("dead_host", "overloaded")]
    add("up", lambda at: int(at in alive), scrapes)
    add("rocesniff_build_info", lambda _: 1, alive)
    add("rocesniff_address_info", lambda _: 1, alive, **nic, address=address(host))
    add("rocesniff_link_up", lambda at: int(at <= 0 or (story, host) != ("dead_link", 7)), alive, **nic)
    add("rocesniff_inconclusive", lambda _: int(story == "overloaded" or (story, host) == ("well", 16)), alive, **nic)
    add("rocesniff_port_packets_total", lambda at: 1000 + min(at, -60 if host == 5 else 30), alive, **nic, direction="tx")
    add("rocesniff_qp_owner_info", lambda _: 1, [at for at in alive if host <= 12 and at <= 60], **nic, slurm_job=job)
    for finder, delay, kind, severity, peer in findings_of(story):
        active = [at for at in alive if finder == host and delay < at <= delay + 75]
        add("rocesniff_finding_start_time_seconds", lambda _, start=FAULT[story] + delay: start, active, **nic, kind=kind,
            severity=severity, peer=address(peer) if peer else "", workload=f"job {job}" if peer else "",
            incident=f"/var/lib/rocesniffd/incidents/{story}.pcap")  # fmt: skip


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    history = History()
    for story, host in itertools.product(STORIES, HOSTS):
        add_story(history, story, host)
    with history.served(tmp_path_factory.mktemp("prometheus")) as served:
        yield served


def utc(story, delay=0, layout="%Y-%m-%dT%H:%M:%SZ"):
    return time.strftime(layout, time.gmtime(FAULT[story] + delay))


def ask(url, *words, **options):
    return json.loads(rocesniff("explain", "--json", "--prometheus", url, *words, **options).stdout)


def culprit(answer):
    return answer["culprit"] and (answer["culprit"]["host"][:5], answer["culprit"]["cause"])


@pytest.mark.parametrize("story", ["dead_host", "dead_link", "pausing_host", "bad_path", "slow_peer", "crashed"])
def test_a_time_a_job_or_a_log_names_the_culprit(url, story):
    log = f"{utc(story, 35)} gpu04:77:78 [0] NCCL WARN NET/IB: Got completion from peer 203.0.113.9<1> with status=12\n"
    for answer in (ask(url, "--at", utc(story, 0, "%H:%M")), ask(url, 100 + STORIES.index(story)), ask(url, input=log)):
        assert culprit(answer) == ("gpu07", "silent_process" if story == "crashed" else story)
        assert answer["culprit"]["device"] == "mlx5_3" and answer["culprit"]["accusers"]


def test_the_text_says_who_accuses_what_came_first_and_where_the_packets_are(url):
    text = rocesniff("explain", "--prometheus", url + "/graph?g0.expr=up", "--at", utc("dead_host")).stdout
    assert text.startswith("Culprit: gpu07.example.com:9791 mlx5_3:1 (10.0.7.1): the host is down")
    assert "6 hosts: gpu04" in text and "gpu04.example.com:9791:/var/lib/rocesniffd/incidents/dead_host.pcap" in text
    assert re.search(r"In order +\S+:01.040Z gpu04\S+ mlx5_3:1 peer_silent 10.0.7.1", text)


def test_a_host_that_vanishes_is_found_from_the_cards_counters_alone(url):
    assert culprit(ask(url, "--at", utc("overloaded"))) == ("gpu07", "dead_host")


def test_an_error_with_no_time_is_found_long_after_the_logs_last_timestamp(url):
    log = f"{utc('overloaded', -7200)} job starts\nstatus=12 localGid {address(4)} remoteGids {address(7)}\n"
    assert culprit(ask(url, input=log)) == ("gpu07", "dead_host")


def test_a_cancelled_job_names_nobody(url):
    assert culprit(ask(url, "--at", utc("cancelled"))) is None
    log = f"slurmstepd: error: *** JOB 107 ON gpu01 CANCELLED AT {utc('cancelled', 39)} ***\n"
    answer = ask(url, input=log)
    assert (answer["culprit"], answer["suspects"]) == (None, []) and "cancelled" in answer["summary"]


def test_with_no_fault_it_says_who_was_covered_and_who_stopped_first(url):
    everyone = ask(url, "--at", utc("well"))
    assert (everyone["verdict"], everyone["culprit"]) == ("inconclusive", None)
    assert [host["host"][:5] for host in everyone["hosts"] if not host["covered"]] == ["gpu16"]

    job = ask(url, "--job", ODD_JOB)
    assert (job["verdict"], len(job["hosts"])) == ("healthy", 12)
    assert job["hosts"][0]["host"].startswith("gpu05")
    assert utc("well", -60) <= job["hosts"][0]["last_sent"][:19] + "Z" <= utc("well", -45)

    log = "".join(f"{utc('well')} {host}:1:2 [0] NCCL INFO Init COMPLETE\n" for host in ["gpu01", "gpu99"] * 5)
    assert {host["host"][:5]: host["covered"] for host in ask(url, input=log)["hosts"]} == {"gpu01": True, "gpu99": False}


def test_what_is_not_known_is_an_error_and_never_an_all_clear(url):
    def error(server, *words):
        return rocesniff("explain", "--prometheus", server, *words, status=1).stderr

    assert "no series of rocesniffd" in error(url, "--at", "2020-01-01")
    assert "no host held QPs" in error(url, "--job", ".*", "--at", utc("well"))
    message = error(url.replace("//", "//me:secret@") + "/wrong", "--at", "03:10")
    assert "HTTP 404" in message and "secret" not in message


def test_credentials_are_sent_and_the_servers_errors_and_warnings_are_shown(url, tmp_path):
    class Gateway(http.server.BaseHTTPRequestHandler):
        """Stands before Prometheus, as an authenticating proxy or a Thanos querier does."""

        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Authorization"] not in ("Bearer t0ken", "Basic bWU6cHc="):
                status, body = 401, "no"
            elif self.headers["X-Scope-OrgID"] == "small":
                status, body = 422, {"status": "error", "errorType": "execution", "error": "too many samples"}
            else:
                status, body = 200, json.loads(http_get(f"{url}{self.path}?{form.decode()}")) | {"warnings": ["a store is down"]}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    (tmp_path / "token").write_bytes(b"t0ken\r\n")
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password pw\n")
    with http.server.HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        gateway, job, token = f"http://127.0.0.1:{server.server_port}", ["--job", ODD_JOB], ["--prometheus-token-file", tmp_path / "token"]
        assert "access was refused" in rocesniff("explain", "--prometheus", gateway, *job, status=1).stderr
        for answer in (ask(gateway, *job, *token), ask(gateway, *job, env={"HOME": str(tmp_path)})):
            assert (answer["verdict"], answer["warnings"]) == ("inconclusive", ["a store is down"])
        limited = rocesniff("explain", "--prometheus", gateway, *job, *token, "--prometheus-header", "X-Scope-OrgID: small", status=1)
        assert "execution: too many samples" in limited.stderr
        server.shutdown()
