"""HTTP and the control socket, with clients that behave and clients that do not."""

import contextlib
import http.client
import json
import os
import signal
import socket
import stat
import subprocess
import time
from urllib.parse import urlsplit

import pytest
from harness import PATIENCE, ROCESNIFFD, SIMNIC, rocesniff, run, wait_for

IDLE = ["--idle"]


def fetch(running, path, method="GET", **options):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(running.url).netloc, timeout=PATIENCE)) as connection:
        connection.request(method, path, **options)
        response = connection.getresponse()
        return response, response.read().decode()


def http_socket(running):
    address = urlsplit(running.url)
    return socket.create_connection((address.hostname, address.port), PATIENCE)


def control_socket(running):
    made = socket.socket(socket.AF_UNIX)
    made.settimeout(PATIENCE)
    with contextlib.chdir(running.folder):  # The whole path may be too long for an address.
        made.connect(running.control.name)
    return made


def first_line(connection, request):
    with connection, connection.makefile("rb") as answer:
        connection.sendall(request)
        return answer.readline().decode()


def is_closed(connection):
    connection.setblocking(False)
    try:
        while connection.recv(1 << 20):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def test_http_is_read_only_and_says_what_is_wrong(daemon):
    running = daemon("--no-files", sim=IDLE)
    assert fetch(running, "/healthz")[1] == "ok\n"
    head, body = fetch(running, "/metrics?x=1", "HEAD")
    assert (head.status, body) == (200, "") and head.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert "script-src 'self';" in fetch(running, "/")[0].headers["Content-Security-Policy"]
    for method, path, status in [
        ("POST", "/api/pause", 405), ("DELETE", "/metrics", 405), ("GET", "/api/pause", 404), ("GET", "/api/snapshot", 404),
        ("GET", "/../captures", 404), ("GET", "/api/connections?sort=%ff", 400), ("GET", "/api/findings?limit=-1", 400),
    ]:
        assert fetch(running, path, method)[0].status == status, path
    assert running.scrape().sum("rocesniff_capture_paused") == 0
    assert " 400 " in first_line(http_socket(running), b"\x16\x03\x01\x02\x00 hello\r\n\r\n")
    assert " 431 " in first_line(http_socket(running), b"GET / HTTP/1.1\r\nX: " + b"x" * 100_000 + b"\r\n\r\n")
    assert " 413 " in first_line(http_socket(running), b"GET / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n")


def test_on_loopback_the_page_refuses_a_foreign_host_name(daemon):
    running = daemon("--no-files", sim=IDLE)
    for path, host, status in [
        ("/api/status", "rebound.example", 403), ("/", "rebound.example:9791", 403),
        ("/api/status", "localhost:8000", 200), ("/metrics", "gpu01.example:9791", 200),
    ]:
        assert fetch(running, path, headers={"Host": host})[0].status == status, (path, host)


@pytest.mark.parametrize("flags, status", [
    (["--page", "off"], 404), (["--listen", "0.0.0.0:0"], 404), (["--listen", "0.0.0.0:0", "--page", "on"], 200),
])
def test_the_page_is_off_beyond_loopback_unless_asked_for(daemon, flags, status):
    running = daemon("--no-files", *flags, sim=IDLE)
    running.url = running.url.replace("0.0.0.0", "127.0.0.1")
    assert [fetch(running, path)[0].status for path in ("/", "/api/status", "/metrics")] == [status, status, 200]
    running.command("flows")


def test_ipv6(daemon):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 loopback")
    running = daemon("--no-files", "--listen", "[::1]:0", sim=IDLE)
    assert running.url.startswith("http://[::1]:") and running.api("status")["pid"] == running.process.pid


@pytest.mark.sanitize
def test_a_crowd_of_idle_slow_and_stuck_clients_locks_nobody_out_and_is_dropped(daemon):
    running = daemon("--no-files", sim=["--load", "--rate", "2000"])
    seen = running.scrape_when("rocesniff_packets_total", 1000).sum("rocesniff_packets_total")

    def descriptors():
        return len(os.listdir(f"/proc/{running.process.pid}/fd"))

    usual = descriptors()
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(http_socket(running)) for _ in range(400)]
        crowd += [stack.enter_context(control_socket(running)) for _ in range(150)]
        deaf = [stack.enter_context(http_socket(running)) for _ in range(3)]
        for each in deaf:
            each.sendall(b"GET /chart.min.js HTTP/1.1\r\n\r\n" * 200)
        began = time.monotonic()
        slow = stack.enter_context(http_socket(running))
        slow.sendall(b"GET /metrics HTTP/1.1\r\nX: ")

        running.scrape_when("rocesniff_packets_total", seen + 1000)
        running.command("status")
        assert descriptors() <= usual + 128 + 64 + 8

        def trickle_is_cut_off():
            with contextlib.suppress(ConnectionError):
                slow.send(b"x")
            return is_closed(slow)

        wait_for(trickle_is_cut_off, "the slow client to be dropped")
        assert time.monotonic() - began > 5, "a slow client has some time"
        wait_for(lambda: all(is_closed(each) for each in crowd), "idle clients to be dropped")
        wait_for(lambda: descriptors() <= usual, "clients that do not read to be dropped")
    running.stop()


@pytest.mark.sanitize
def test_a_flood_of_table_requests_is_shed_and_holds_up_neither_scrapes_nor_the_exit(daemon):
    running = daemon("--no-files", sim=["--load", "--qps", "2000", "--count", "20000"])
    running.scrape_when("rocesniff_packets_total", 20000)
    with contextlib.ExitStack() as stack:
        running.process.send_signal(signal.SIGSTOP)  # So that they come at once, however slowly they are sent.
        crowd = [stack.enter_context(http_socket(running)) for _ in range(100)]
        for each in crowd:
            each.sendall(b"GET /api/connections HTTP/1.1\r\n\r\n")
        running.process.send_signal(signal.SIGCONT)
        assert any(b" 503 " in each.recv(100) for each in reversed(crowd))
        assert running.scrape().sum("rocesniff_flows") > 0
        assert running.command("flows", "-n", "1").stdout.count("\n") == 2
        running.stop()


def test_the_control_socket_is_private_and_answers_nonsense_with_an_error(daemon):
    running = daemon("--no-files", sim=IDLE)
    running.scrape_when("rocesniff_capture_up", 1)
    assert stat.S_IMODE(running.control.stat().st_mode) == 0o660
    for line in [b"status", b"[]", b'{"command": 1}', b'{"command": "x"}', b'{"command": "pause", "for": "\xff"}',
                 b'{"command": "pause", "for": "0"}', b'{"command": "pause", "dev": "mlx5_9"}', b"[" * 60_000,
                 b'{"command": "status", "x": ' + b"[" * 30_000 + b"]" * 30_000 + b"}", b"x" * 100_000]:
        assert json.loads(first_line(control_socket(running), line + b"\n"))["error"], line[:50]
    assert json.loads(first_line(control_socket(running), b'{"command": "status"}\n'))["result"]["ports"][0]["state"] != "paused"
    running.stop()
    assert not running.control.exists()
    assert "no rocesniffd is listening" in running.command("status", status=1).stderr


def test_a_second_daemon_is_refused_naming_the_first_until_that_is_killed(daemon, tmp_path):
    first = daemon("--no-files", sim=IDLE, folder=tmp_path / ("long" * 30))
    for listen, control, holder in [(urlsplit(first.url).netloc, "off", "ss -ltnp"), ("off", first.control, f"(PID {first.process.pid})")]:
        refusal = run(SIMNIC, *IDLE, "--", ROCESNIFFD, "--no-files", "--listen", listen, "--control", control, status=1, cwd=tmp_path).stderr
        assert "already in use" in refusal and holder in refusal
    first.command("status")
    first.kill()
    assert first.control.exists()
    daemon("--no-files", "--listen", urlsplit(first.url).netloc, sim=IDLE, folder=first.folder).command("status")


def test_a_file_is_never_replaced_by_the_socket(tmp_path):
    (tmp_path / "notes").write_text("mine")
    run(SIMNIC, *IDLE, "--", ROCESNIFFD, "--no-files", "--listen", "off", "--control", "notes", status=1, cwd=tmp_path)
    assert (tmp_path / "notes").read_text() == "mine"


def test_two_daemons_with_the_default_socket_both_run(tmp_path):
    env = os.environ | {"RUNTIME_DIRECTORY": str(tmp_path)}
    command = [SIMNIC, *IDLE, "--", ROCESNIFFD, "--no-files", "--listen", "off"]
    with contextlib.ExitStack() as stack:
        started = []
        for _ in range(2):
            started.append(stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True)))
            stack.callback(started[-1].kill)
            next(line for line in started[-1].stderr if "control: " in line)
        first, second = (each.pid for each in started)
        assert json.loads(rocesniff("status", "--json", env=env).stdout)["pid"] == first
        assert json.loads(rocesniff("status", "--json", "--control", tmp_path / f"control-{second}.sock").stdout)["pid"] == second
