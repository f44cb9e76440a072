"""The rules and dashboards, on a real Prometheus over the simulated fleet."""

import json
import statistics
import subprocess
import time
import urllib.request
from urllib.parse import urlencode

import pytest
from fleet_faults import FAULTS
from harness import BUILD, PATIENCE, ROOT, http_get, rocesniff, run, wait_for

pytestmark = pytest.mark.xdist_group("monitoring")
MONITORING = ROOT / "tools" / "monitoring"
WINDOW = 10  # Seconds: what the fleet makes of the rules' two minutes.
QUIET, OVERLOADED, TROUBLED = "gpu01", "gpu02", "gpu03"


def panels(name):
    return [each for each in json.loads((MONITORING / "grafana" / f"{name}.json").read_text())["panels"] if each["type"] != "row"]


def query_of(dashboard, title, target=0):
    return next(each for each in panels(dashboard) if each["title"] == title)["targets"][target]["expr"]


class Fleet:
    def __init__(self, folder, prometheus, alertmanager, hosts):
        self.folder, self.url, self.alertmanager, self.hosts = folder, prometheus, alertmanager, hosts

    def notifications(self):
        text = (self.folder / "notifications.jsonl").read_text()
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def api(self, path, **parameters):
        return json.loads(http_get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, expr, **parameters):
        """Fills in the variables as Grafana would."""
        for name, value in {"$instance": TROUBLED, "$device": ".*", "$__rate_interval": f"{WINDOW}s"}.items():
            expr = expr.replace(name, value)
        return self.api("query_range" if parameters else "query", query=expr, **parameters)["result"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with subprocess.Popen([MONITORING / "fleet", "--hosts", "3", "--port", "0", "--dir", folder, "--bin", BUILD / "bin"]) as process:
        try:
            wait_for(lambda: (folder / "fleet.json").exists() or process.poll() is not None, "the fleet", 2 * PATIENCE)
            yield Fleet(folder, **json.loads((folder / "fleet.json").read_text()))
        finally:
            process.terminate()


def test_the_dashboards_are_what_their_script_makes(tmp_path):
    run(MONITORING / "make_dashboards.py", tmp_path)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {each.name: each.read_text() for each in (MONITORING / "grafana").iterdir()}


def test_the_alert_the_dashboards_the_page_and_top_lead_to_the_same_connection(fleet):
    firing = wait_for(lambda: [each["labels"] for each in fleet.api("alerts")["alerts"] if each["state"] == "firing"], "an alert")
    assert [(each["alertname"], each["instance"]) for each in firing] == [("RdmaPacketLoss", TROUBLED)]
    worst_hosts = wait_for(lambda: fleet.query(query_of("fleet", "Worst hosts by resends")), "a host with resends")
    assert [each["metric"]["instance"] for each in worst_hosts] == [TROUBLED]

    host = fleet.hosts[TROUBLED]

    def worst_with_its_process():
        connection = json.loads(http_get(host["url"] + "/api/connections"))["connections"][0]
        flows = fleet.query(query_of("host", "Top QPs by resends"))
        labels = max(flows, key=lambda each: float(each["value"][1]))["metric"] if flows else {}
        return connection["process"] and "process" in labels and (connection, labels)

    worst, flow = wait_for(worst_with_its_process, "the owners of the QPs")
    ends = {(worst[end]["address"], f"{worst[end]['qp']:#08x}") for end in "ab"}
    assert (flow["dst"], flow["qp"]) in ends and flow["process"] == worst["process"]["name"]
    screen = rocesniff("top", "--control", host["control"]).stdout.splitlines()
    row = next(after for line, after in zip(screen, screen[1:]) if line.startswith("PROCESS")).split()
    assert row[0] == flow["process"] and row[1] in {qp for _, qp in ends}


def test_every_query_of_every_panel_has_data(fleet):
    for name in ("fleet", "host"):
        for panel in panels(name):
            for expr in (target["expr"] for target in panel["targets"]):
                wait_for(lambda e=expr: any(each["value"][1] != "NaN" for each in fleet.query(e)), f"{panel['title']}: {expr}")
    assert {rule["health"] for group in fleet.api("rules")["groups"] for rule in group["rules"]} == {"ok"}


@pytest.mark.parametrize("host", [QUIET, OVERLOADED])
def test_each_rate_is_within_2_percent_of_what_was_injected(fleet, host):
    first_scrape = wait_for(lambda: fleet.query(f'min_over_time(timestamp(up{{instance="{host}"}})[10m:1s])'))[0]["value"][1]
    start = float(first_scrape) + WINDOW + 4
    wait_for(lambda: time.time() > start + 7)
    load = fleet.hosts[host]["load"]
    # An ACK follows every eighth data packet, and half of the data is received.
    data = load["rate"] / (1 + 1 / 8 + load["cnp"])
    cnps, marks = data * load["cnp"], data / 2 * load["ce"]
    # Ethernet, IPv4, UDP, BTH and ICRC take 58 bytes; an AETH 4 more, and a CNP 16.
    bits = 8 * (data * (58 + load["payload"]) + data / 8 * 62 + cnps * 74)

    def median_so_far(expr):
        series = fleet.query(expr.replace("$instance", host), start=start, end=time.time() - 1, step=1)
        values = [float(value) for each in series if each["metric"].get("instance", host) == host for _, value in each["values"]]
        return statistics.median(values) if len(values) >= 6 else None

    for expr, injected in [
        ("8 * instance:rocesniff_bytes:rate2m", bits),
        ("instance:rocesniff_packets:rate2m", load["rate"]),
        (query_of("fleet", "CNPs by host"), cnps),
        (query_of("fleet", "CE marks by host"), marks),
        (query_of("fleet", "Share of packets marked"), marks / load["rate"]),
        (query_of("host", "Throughput"), bits),
        (f'{query_of("host", "CNPs", 0)} + {query_of("host", "CNPs", 1)}', cnps),
        (query_of("host", "CE marks"), marks),
        (f'sum({query_of("host", "Opcodes")})', load["rate"]),
        (f'sum({query_of("host", "Top QPs by throughput")})', bits),
        (f'sum({query_of("host", "Top QPs by CNPs")})', cnps),
    ]:
        # A late scrape skews the windows around it. More samples wear that down, but not a wrong rate.
        wait_for(lambda e=expr, rate=injected: median_so_far(e) == pytest.approx(rate, rel=0.02), f"{expr} to be {injected}")


def test_the_overloaded_host_ranks_first_and_raises_no_alert(fleet):
    def ranking(title):
        return [each["metric"]["instance"] for each in sorted(fleet.query(query_of("fleet", title)), key=lambda each: -float(each["value"][1]))]

    for title in ("CNPs by host", "CE marks by host"):
        wait_for(lambda t=title: [host for host in ranking(t) if host != TROUBLED] == [OVERLOADED, QUIET], title)
    (coverage,) = fleet.query(f'instance:rocesniff_capture_coverage_ratio:min{{instance="{OVERLOADED}"}}')
    assert float(coverage["value"][1]) < 0.5
    assert not [each for each in fleet.api("alerts")["alerts"] if each["labels"]["instance"] != TROUBLED]


def test_the_notification_names_the_device_the_peer_and_the_job_and_its_runbook_opens(fleet):
    (notification,) = wait_for(lambda: [each for each in fleet.notifications() if each["groupLabels"]["alertname"] == "RdmaPacketLoss"])
    (alert,) = notification["alerts"]
    assert (alert["labels"]["instance"], alert["labels"]["device"], alert["labels"]["peer"]) == (TROUBLED, "mlx5_0", "10.0.0.11")
    assert "on mlx5_0 of gpu03, about 10.0.0.11, in backup[" in alert["annotations"]["description"]
    address, _, anchor = alert["annotations"]["runbook_url"].partition("#")
    assert f'<h2 id="{anchor}">RdmaPacketLoss</h2>' in http_get(address)


def test_alertmanager_makes_one_notification_of_each_faults_alerts(fleet):
    """test_alerts.py shows that these are the alerts which the rules raise."""
    faults = [fault for name, fault in FAULTS.items() if name != "dead link"]  # Its alert is that of the dead host.
    alerts = [{"labels": labels} for fault in faults for labels in fault.alerts]
    request = urllib.request.Request(f"{fleet.alertmanager}/api/v2/alerts", json.dumps(alerts).encode(), {"Content-Type": "application/json"})
    http_get(request)

    def sizes():
        sent = [(each["groupLabels"]["alertname"], len(each["alerts"])) for each in fleet.notifications()]
        return sorted(each for each in sent if each[0] != "RdmaPacketLoss")

    wait_for(lambda: len(sizes()) >= len(faults), "the notifications")
    assert sizes() == sorted((fault.alerts[0]["alertname"], len(fault.alerts)) for fault in faults)
