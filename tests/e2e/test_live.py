"""top, flows, events and status against a running daemon."""

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile

import pytest
from harness import PATIENCE, ROCESNIFF, SIMNIC, json_lines, run, wait_for
from live import ESCAPE_NAME, process_named, three_connections

OVERLOAD = ["--load", "--payload", "4096", "--rate", "10M", "--ce", "0.02", "--cnp", "0.005"]


def as_injected(rates):
    # An ACK follows every eighth data packet, and half of the data is received. The headers take 58 bytes.
    data = 10e6 / (1 + 1 / 8 + 0.005)
    injected = {"packets": 10e6, "bytes": data * (4154 + 62 / 8), "ce": data / 2 * 0.02, "cnp": data * 0.005}
    return {key: rates[key] for key in injected} == pytest.approx(injected, rel=0.02)


@pytest.fixture
def lossy(daemon, tmp_path):
    with process_named(tmp_path, ESCAPE_NAME) as odd, process_named(tmp_path, "trainer") as trainer:
        running = daemon(sim=three_connections(tmp_path, odd, trainer))
        running.scrape_when("rocesniff_packets_total", 1206)
        running.scrape_when("rocesniff_qp_owner_info", 4)
        wait_for(lambda: running.api("findings?filter=packet_loss&severity=warning")["findings"], "the finding")
        running.trainer = trainer
        yield running


class Terminal:
    """A command in a tmux server of its own."""

    def __init__(self, server, *command):
        self.tmux = ["tmux", "-f", os.devnull, "-S", server]
        line = shlex.join(str(word) for word in command) + "; echo exit $?; exec cat"
        self.do("new-session", "-d", "-x", "80", "-y", "24", line)

    def do(self, *arguments, status=0):
        return run(*self.tmux, *arguments, status=status, env=os.environ | {"SHELL": "/bin/sh"}).stdout

    def wait_until(self, condition):
        """The screen's lines, once they meet the condition."""
        try:
            return wait_for(lambda: condition(lines := self.do("capture-pane", "-p").splitlines()) and lines, "the screen")
        except AssertionError as error:
            raise AssertionError(self.do("capture-pane", "-p")) from error

    def shows(self, *texts, without="\0"):
        return self.wait_until(lambda lines: without not in (screen := "\n".join(lines)) and all(t in screen for t in texts))


@pytest.fixture
def top():
    with tempfile.TemporaryDirectory() as folder:
        opened = []

        def start(running, interval="200ms"):
            opened.append(Terminal(f"{folder}/tmux", ROCESNIFF, "top", "--control", running.control, "--interval", interval))
            return opened[0]

        yield start
        for each in opened:
            each.do("kill-server", status=None)


def test_flows_events_and_the_api_name_the_same_connection_and_process(lossy):
    flows = json_lines(lossy.command("flows", "--json"))
    worst = flows[0]
    assert len(flows) == 3 and (worst["a"]["qp"], worst["b"]["qp"], worst["local"]) == (0x102, 0x202, "a")
    assert (worst["resent"], worst["naks"], worst["process"]["command"], worst["process"]["pid"]) == (4, 2, "trainer", lossy.trainer)
    assert lossy.api("connections")["connections"][0]["key"] == worst["key"]
    for word in ("0x102", "514", "trainer", lossy.trainer, "192.0.2.12"):
        assert [each["key"] for each in json_lines(lossy.command("flows", "--json", "--filter", word))] == [worst["key"]]
    assert [each["a"]["qp"] for each in json_lines(lossy.command("flows", "--json", "--sort", "bytes"))] == [0x101, 0x103, 0x102]
    assert [(each["name"], each["connections"]) for each in json_lines(lossy.command("flows", "--json", "--group", "port"))] == [("mlx5_0:1", 3)]
    assert "cannot sort by 'speed'" in lossy.command("flows", "--sort", "speed", status=2).stderr

    def finding_in_both_forms():
        (event,) = json_lines(lossy.command("events", "--json", "--severity", "warning"))
        text = lossy.command("events").stdout
        return event["incident"] and event["incident"] in text and event["summary"] in text and event

    event = wait_for(finding_in_both_forms, "the finding with its incident")
    assert (event["kind"], event["affected"][0]["key"]) == ("packet_loss", worst["key"])

    table = lossy.command("flows").stdout
    assert "trainer" in table.splitlines()[1] and "evil" in table and "\x1b" not in table
    status = lossy.command("status").stdout
    assert f"PID {lossy.process.pid}" in status and "mlx5_0:1 capturing" in status and "1,206 packets" in status


def test_flows_says_what_it_leaves_out_and_can_list_all(daemon):
    running = daemon("--no-files", sim=["--load", "--qps", "1280", "--count", "23040"])
    running.scrape_when("rocesniff_packets_total", 23040)
    assert "first 5 of 1,280" in running.command("flows", "-n", "5").stderr
    assert "--limit" in running.command("flows", "--all", "-n", "5", status=2).stderr
    every = json_lines(running.command("flows", "--all", "--json"))
    assert len({each["key"] for each in every}) == len(every) == 1280
    assert sum(each["packets"] for each in every) == 23040


def test_events_follows_across_a_restart(daemon, tmp_path):
    first = daemon("--no-files", sim=three_connections(tmp_path))
    output = tmp_path / "events"
    command = [ROCESNIFF, "events", "--follow", "--json", "--filter", "packet_loss", "--control", first.control]
    with output.open("w") as file, subprocess.Popen(command, stdout=file) as follower:
        try:
            def times():
                return {json.loads(line)["first_time"] for line in output.read_text().splitlines()}

            wait_for(times, "the first run's finding")
            first.stop()
            daemon("--no-files", sim=three_connections(tmp_path), folder=first.folder)
            wait_for(lambda: len(times()) == 2, "the second run's finding")
        finally:
            follower.kill()


def test_events_follows_through_refusals_and_tells_of_a_change_of_kind(tmp_path):
    def findings(sequence, kind):
        finding = {"id": 1, "kind": kind, "severity": "warning", "active": True, "incident": None}
        return json.dumps({"result": {"started": "then", "sequence": sequence, "partial": False, "findings": [finding]}}) + "\n"

    busy, cut_off = '{"error": "too many requests", "usage": false}\n', '{"result": {"sta'
    answers = [findings(1, "packet_loss"), busy, cut_off, findings(2, "packet_loss"), findings(3, "mtu_blackhole")]
    command = [ROCESNIFF, "events", "--follow", "--json", "--control", "mock.sock"]
    with socket.socket(socket.AF_UNIX) as mock:
        with contextlib.chdir(tmp_path):
            mock.bind("mock.sock")
        mock.listen()
        mock.settimeout(PATIENCE)
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as follower:
            try:
                for answer in [*answers, busy]:  # By its last request it has printed all that came before.
                    with mock.accept()[0] as client, client.makefile() as request:
                        request.readline()
                        client.sendall(answer.encode())
            finally:
                follower.kill()
            printed, told = follower.communicate()
    assert [json.loads(line)["kind"] for line in printed.splitlines()] == ["packet_loss", "mtu_blackhole"]
    assert "waiting for the daemon: too many requests" in told and told.count("the daemon is back") == 1


def test_every_view_says_when_the_capture_is_partial(daemon):
    running = daemon("--no-files", sim=["--load", "--rate", "2000", "--bond", "rx"])
    running.scrape_when("rocesniff_capture_partial", 1)
    for view in ("top", "flows", "status", "events"):
        result = running.command(view)
        assert "partial" in result.stdout + result.stderr, view
    assert all(running.api(view)["partial"] for view in ("status", "connections", "findings"))
    assert all(" ~" in row and " ok " not in row for row in running.command("flows").stdout.splitlines()[1:])


def test_status_and_top_say_no_problems_only_of_what_was_seen(daemon):
    running = daemon("--no-files", sim=["--load", "--rate", "2000", "--qps", "2"])

    def both_say(text):
        wait_for(lambda: all(text in running.command(view).stdout for view in ("status", "top")), text)

    both_say("No problems")
    running.command("pause")
    both_say("Inconclusive. Not judged: ")
    assert {each["health"] for each in running.api("connections")["connections"]} == {"not seen"}
    running.scrape_when("rocesniff_inconclusive", 1)
    assert running.scrape().sum("rocesniff_link_up") == 1
    running.card("port-down")
    running.scrape_until(lambda metrics: metrics.sum("rocesniff_link_up") == 0, "the link to be down")


def test_names_can_be_left_out_of_the_metrics(daemon, tmp_path):
    config = tmp_path / "rocesniffd.conf"
    config.write_text("metric-names = off\n")
    with process_named(tmp_path, "secret") as secret:
        running = daemon("--config", config, sim=three_connections(tmp_path, secret, secret))
        wait_for(lambda: "secret" in running.command("events").stdout, "the finding with its process")
        scrape = running.scrape_when("rocesniff_finding_start_time_seconds", 1)
        assert "secret" not in scrape.text and not scrape.series("rocesniff_qp_owner_info")
        config.write_text("metric-names = on\n")
        running.process.send_signal(signal.SIGHUP)
        running.scrape_when("rocesniff_finding_start_time_seconds", 1, workload=f"secret[{secret}]")


def test_a_ports_rates_are_right_under_overload_and_while_paused(daemon):
    running = daemon("--no-files", "--cpu-budget", "0.1", sim=OVERLOAD)

    def right_with_coverage_under(most):
        status = running.api("status")
        right = as_injected(status["per_second"])
        return right and (status["ports"][0]["coverage"]["rx"] or 0) <= most and status["estimated"] == ["resent"]

    wait_for(lambda: right_with_coverage_under(0.5), "the rates under overload")
    running.command("pause")
    wait_for(lambda: right_with_coverage_under(0), "the rates while paused")
    for view in ("top", "status"):
        wait_for(lambda v=view: re.search(r"[ ]29\d Gb/s, (9\.9\d|10|10\.1)M packets/s", running.command(v).stdout), view)


def test_check_gives_the_cards_rates_under_overload():
    def port():
        return json.loads(run(SIMNIC, *OVERLOAD, "--", ROCESNIFF, "check", "--for", "3s", "--cpu-budget", "0.1", "--json").stdout)["ports"][0]

    # A stall of the machine at either end of so short a trial skews it.
    wait_for(lambda: (found := port())["coverage"]["rx"] < 0.5 and as_injected(found["per_second"]), "the card's rates")


def test_groups_add_up_to_the_throughput(daemon):
    running = daemon("--no-files", sim=["--load", "--qps", "100000", "--rate", "20000"])

    def adds_up():
        total = running.api("status")["per_second"]["bytes"]
        groups = running.api("connections?group=peer&limit=1000")["groups"]
        return total > 0 and sum(each["bytes_per_second"] for each in groups) == pytest.approx(total, rel=0.02)

    wait_for(adds_up, "the groups to add up")


def test_top_fits_80_columns_follows_a_resize_and_leads_to_the_lossy_connection(lossy, top):
    terminal = top(lossy)
    lines = terminal.shows("trainer", "packet_loss", "\\x1b[2J", "q quit")
    heading = next(n for n, line in enumerate(lines) if line.startswith("PROCESS"))
    assert lines[heading].split()[-5:] in (["RATE", "CE", "CNP", "RESENT", "LATENCY"], ["CE", "CNP", "RESENT", "NAKS", "LATENCY"])
    assert lines[heading + 1].split()[:3] == [f"trainer[{lossy.trainer}]", "0x000102", "192.0.2.12"]
    assert "LOCAL" not in lines[heading]

    terminal.do("resize-window", "-x", "150", "-y", "40")
    terminal.shows("LOCAL", "PORT")
    terminal.wait_until(lambda lines: "q quit" in lines[39])
    terminal.do("resize-window", "-x", "10", "-y", "2")
    terminal.shows("Enter", without="LOCAL")
    terminal.do("resize-window", "-x", "80", "-y", "40")
    terminal.shows("LATENCY", without="LOCAL")

    terminal.do("send-keys", "Enter")
    terminal.shows("192.0.2.12 qp 0x000202", "Sequence NAKs", "warning packet_loss")
    terminal.do("send-keys", "Enter", "/", "515", "Enter")
    terminal.shows("1 connection matching '515'", "0x000103", without="trainer[")
    terminal.do("send-keys", "BSpace", "g", "g")
    terminal.shows("3 peers", "CONNS")
    terminal.do("send-keys", "Enter", "s")
    terminal.shows("1 connection of 192.0.2.12, by rate")

    lossy.command("pause", "--for", "1h")
    terminal.shows("mlx5_0:1 paused until")
    lossy.stop()
    terminal.shows("Not updating")
    terminal.do("send-keys", "q")
    terminal.shows("exit 0")


def test_top_scrolls_past_its_first_rows_without_waiting_for_an_update(daemon, top):
    running = daemon("--no-files", sim=["--load", "--qps", "128", "--count", "2304"])
    running.scrape_when("rocesniff_packets_total", 2304)
    terminal = top(running, interval="1h")
    terminal.shows("128 connections")
    terminal.do("send-keys", *["s"] * 7)
    terminal.shows("by peer")
    last = json_lines(running.command("flows", "--json", "--sort", "peer"))[-1]
    terminal.do("send-keys", *["NPage"] * 12)
    terminal.shows(f"{last[last['local']]['qp']:#08x}")


def test_a_detail_in_top_stays_with_its_connection_when_the_daemon_restarts(daemon, top, tmp_path):
    first = daemon("--no-files", sim=three_connections(tmp_path))
    first.scrape_when("rocesniff_packets_total", 1206)
    terminal = top(first)
    terminal.shows("3 connections")
    terminal.do("send-keys", "Enter")
    terminal.shows("Up/Down scroll", "192.0.2.12 qp 0x000202")
    first.stop()
    daemon("--no-files", sim=["--load", "--qps", "5", "--rate", "2k"], folder=first.folder)
    terminal.shows("not tracked now", "192.0.2.12 qp 0x000202")


def test_top_shows_the_commands_of_a_storage_connection(daemon, top):
    terminal = top(daemon("--no-files", sim=["--scenario", "storage_error"]))
    terminal.shows("storage_error", "nvme-of")
    terminal.do("send-keys", "Enter")
    terminal.shows("10 read, 10 write, 0 flush, 0 other; 3 failed, 0 unanswered", "on average network")
