"""The alert rules, under promtool. A sample is a minute."""

import json
import re

import pytest
import yaml
from fleet_faults import BRIEF, CULPRIT, FAULTS, OTHERS, SILENT, addresses, alert, finding, findings, series
from harness import ROOT, run

MONITORING = ROOT / "tools" / "monitoring"
RULE_FILES = [MONITORING / "prometheus" / name for name in ("recording.yml", "alerts.yml")]
GROUPS = [group for file in RULE_FILES for group in yaml.safe_load(file.read_text())["groups"]]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"] if "alert" in rule}
NEVER_WARNINGS = {"capture_gap", "headers_rewritten", "reordering", "single_path"}
EVER_FIRED = 'max_over_time(ALERTS{alertstate="firing"}[1h])'
A, B = OTHERS[:2]


def expect(expr, minute, label_sets):
    labels = ["{" + ", ".join(f'{key}="{value}"' for key, value in each.items()) + "}" for each in label_sets]
    return {"expr": expr, "eval_time": f"{minute}m", "exp_samples": [{"labels": each, "value": 1} for each in labels]}


def fired(alerts, by_minute=14):
    """These and no others have fired by then."""
    return expect(f"count by (alertname, instance, device, peer, workload) ({EVER_FIRED})", by_minute, alerts)


def firing(alerts, minute):
    return expect('count by (alertname, instance, device, peer, workload) (ALERTS{alertstate="firing"})', minute, alerts)


def case(inputs, *checks, **more):
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": checks} | more


@pytest.fixture
def check(tmp_path):
    def run_cases(*cases):
        tests = {"rule_files": [str(file) for file in RULE_FILES], "group_eval_order": [group["name"] for group in GROUPS], "tests": cases}
        (tmp_path / "rules_test.yml").write_text(json.dumps(tests))
        result = run("promtool", "test", "rules", tmp_path / "rules_test.yml", status=None)
        assert result.returncode == 0, result.stdout + result.stderr

    return run_cases


def test_the_examples_are_valid_and_each_alert_links_to_its_entry_in_the_runbook():
    run("promtool", "check", "config", MONITORING / "prometheus" / "prometheus.yml")
    run("amtool", "check-config", MONITORING / "prometheus" / "alertmanager.yml")
    page = (MONITORING / "consoles" / "rocesniff.html").read_text()
    assert run(MONITORING / "make_runbook").stdout == page
    anchors = {name: anchor for anchor, name in re.findall(r'<h2 id="(\w+)">(\w+)</h2>', page)}
    assert anchors == {name: rule["annotations"]["runbook_url"].partition("#")[2] for name, rule in ALERTS.items()}
    assert set(re.findall(r"`(R[a-z]+[A-Z]\w+)`", (ROOT / "docs" / "monitoring.md").read_text())) == set(ALERTS)


def test_every_kind_that_can_be_a_warning_reaches_one_alert(daemon, check):
    kinds = {labels["kind"] for labels, _ in daemon("--no-files", sim=["--idle"]).scrape().series("rocesniff_findings_total")}

    def on_a_host_each(some):
        inputs = [series("active_warnings", "1x9", kind, kind=kind, peer=kind) for kind in some]
        return case(inputs, expect(f"count by (instance) ({EVER_FIRED})", 6, [{"instance": kind} for kind in some]))

    # Any host's backpressure explains a pfc_stall.
    check(on_a_host_each(kinds - NEVER_WARNINGS - {"pfc_stall"}), on_a_host_each({"pfc_stall"}))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_that_many_hosts_feel_raises_alerts_of_one_name(check, name):
    fault = FAULTS[name]
    check(case(fault.series, fired([], 4), firing(fault.alerts, 8), firing(fault.alerts, 25), fired(fault.alerts, 25)))


def test_a_silent_hosts_alert_names_its_device_and_the_job_and_ends_when_it_is_back(check):
    inputs = [
        *findings([A, B], "peer_silent", CULPRIT, BRIEF),
        series("address_info", "1x4 stale", CULPRIT, address="10.0.0.16", device="mlx5_3"),
        series("up", "1x4 0x29 1x10", CULPRIT, job="rocesniff"),
    ]
    annotations = {
        "summary": "gpu16 does not answer RDMA requests from 2 host(s)",
        "description": "10.0.0.16 on its mlx5_3 does not answer job 77 on the others' mlx5_0. ",
        "runbook_url": "https://wiki.example.com/rdma#rdmapeersilent",
    }
    expected = [{"exp_labels": {"severity": "critical", "instance": CULPRIT}, "exp_annotations": annotations}]
    in_full = [{"eval_time": time, "alertname": "RdmaPeerSilent", "exp_alerts": expected} for time in ("5m", "30m")]
    check(case(inputs, firing([], 37), alert_rule_test=in_full, external_labels={"runbook": "https://wiki.example.com/rdma"}))


def test_who_is_believed_about_silence(check):
    cut_off = [*addresses(), *findings([A, B], "peer_silent", CULPRIT), *finding(CULPRIT, "peer_silent", A), *finding(CULPRIT, "peer_silent", B)]
    two_addresses = [
        *addresses(),
        series("address_info", "1x45", CULPRIT, address="10.0.0.99", device="mlx5_1"),
        *finding(A, "peer_silent", CULPRIT),
        *finding(B, "never_answered", "gpu99"),
    ]
    stalled_witness = [*finding(A, "peer_silent", "gpu07"), *finding(B, "peer_silent", "gpu08"), *finding(B, "pfc_stall")]
    check(
        case(cut_off, fired(SILENT)),
        case(two_addresses, fired(SILENT)),
        case(stalled_witness, fired([{"alertname": "RdmaPeerSilent", "instance": "10.0.0.7"}, alert("RdmaPortStalled", B)])),
    )


def test_a_process_that_ends_pages_nobody_but_a_port_that_the_retries_do_not_reach_does(check):
    well = [*addresses(), *(series("capture_up", "1x45", host) for host in (A, B, CULPRIT))]
    accused = [*well, *findings([A, B], "peer_silent", CULPRIT, "_x5 1 stale"), *findings([A, B], "transport_errors", values=BRIEF)]

    def retries_arrive(values, kind="peer_silent"):
        return [*accused, *finding(CULPRIT, kind, CULPRIT, values)]

    other_port = [series("address_info", "1x45", CULPRIT, address="10.0.0.99", device="mlx5_1"), *finding(A, "peer_silent", "gpu99", BRIEF)]
    named = expect('group by (peer) (peer_workload:rocesniff_silent:info{workload="job 77"})', 8, [{"peer": "10.0.0.16"}])
    check(
        *(case(retries_arrive(values), fired([])) for values in ("_x4 1 stale", "_x5 1 stale", "_x6 1 stale")),
        case(accused, fired([], 5), fired(SILENT, 6), fired(SILENT), named),
        case([*retries_arrive(BRIEF), *other_port], fired(SILENT)),
        case([*retries_arrive(BRIEF), *finding(CULPRIT, "pfc_stall", values=BRIEF)], fired(SILENT)),
        case(retries_arrive(BRIEF, "never_answered"), fired(SILENT)),
    )


def test_what_is_brief_or_harmless_stays_quiet_unless_it_ends_a_job(check):
    brief_loss = finding(A, "packet_loss", B, BRIEF)
    notes = [series("active_findings", "1x45", A, kind=kind) for kind in ("congestion", "headers_rewritten")]
    check(
        case([*brief_loss, *notes, *finding(B, "link_flap", values=BRIEF), *finding(CULPRIT, "incast", CULPRIT, BRIEF)], fired([])),
        case([*brief_loss, *finding(A, "transport_errors", values=BRIEF)], fired([alert("RdmaTransportErrors", A)])),
        case(finding(A, "mtu_blackhole", B, BRIEF), fired([alert("RdmaPacketLoss", A, B)])),
        case(finding(A, "remote_error", B, "_x5 1 stale"), fired([alert("RdmaRequestRefused", A, B)])),
        case(finding(A, "icrc_errors", B), fired([alert("RdmaCorruption", A, B)], 5)),
    )


def test_a_fault_hides_none_that_is_elsewhere(check):
    elsewhere = OTHERS[-2:]
    inputs = [*FAULTS["bad path"].series, *finding(elsewhere[0], "packet_loss", elsewhere[1])]
    check(case(inputs, fired([*FAULTS["bad path"].alerts, alert("RdmaPacketLoss", *elsewhere)])))


def test_an_idle_link_that_goes_down_raises_one_alert_until_it_is_up(check):
    inputs = [*finding(A, "link_flap", values=BRIEF), *(series(name, "1x4 0x24 1x10", A) for name in ("link_up", "capture_up"))]
    check(case(inputs, firing([alert("RdmaPortStalled", A)], 29), firing([], 31), fired([alert("RdmaPortStalled", A)], 31)))


def test_the_sniffers_own_alerts(check):
    def pausing(host, seconds_a_minute, captured):
        pauses = series("card_tx_prio_pause_duration_seconds_total", f"0+{seconds_a_minute}x45", host, priority="3")
        return [pauses, series("capture_up", f"{captured}x45", host), series("capture_paused", f"{1 - captured}x45", host)]

    def dropping(host, stage, partial=0):
        drops = series("dropped_frames_total", "0+6000x45", host, stage=stage)
        return [drops, series("frames_total", "0+60000x45", host), series("capture_partial", f"{partial}x45", host)]

    def covered(host, share):
        return [series("capture_up", "1x45", host), series("capture_coverage_ratio", f"{share}x45", host, direction="rx")]

    down = [series("up", "0x45", A, job="rocesniff"), series("up", "0x45", B, job="node")]
    dropping_alert = [{"alertname": "RocesniffDropping", "instance": A}]
    check(
        case([*pausing(A, 6, 1), *pausing(B, 6, 0), *pausing(CULPRIT, 0.01, 1)], fired([], 2), fired([alert("RocesniffHostSendsPauses", A)])),
        case(down, fired([], 4), fired([{"alertname": "RocesniffDown", "instance": A}])),
        case([series("capture_up", "0x45", A), *pausing(B, 0, 0)], fired([], 4), fired([alert("RocesniffCaptureDown", A)])),
        case([*covered(A, 0), *covered(B, 0.1)], fired([], 9), fired([alert("RocesniffBlind", A)])),
        case(dropping(A, "writer"), fired([], 9), fired(dropping_alert)),
        case([*dropping(A, "writer", 1), series("disk_failing", "1x45", A)], fired(dropping_alert)),
        case([*dropping(A, "writer", 1), *dropping(B, "source", 1)], fired([]), name="overload"),
    )
