#!/usr/bin/env python3
"""Writes the Grafana dashboards, fleet.json and host.json, into grafana/ or the folder given."""

import json
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_COLUMNS = 24
PORT = 'instance="$instance", device=~"$device"'
FLOW = "instance, device, port, src, dst, qp"
PARTIAL = "The share of packets that the sniffer sees. Totals come from the card, and are right at any coverage."
ESTIMATE = "Scaled up from the packets that were seen, so that it adds up to the port's total. Exact at full coverage."
# For each of a port's totals, the counter of the packets that were seen.
SEEN = {
    "bytes": "bytes_total",
    "packets": "ecn_packets_total",
    "cnp_packets": "cnp_packets_total",
    "resent_packets": "resent_packets_total",
}


def panel(kind: str, title: str, unit: str, size: tuple[int, int], queries: dict[str, str], about: str) -> Json:
    """`queries` maps each legend to its PromQL."""
    instant = kind != "timeseries"
    targets = [
        {"datasource": SOURCE, "refId": chr(ord("A") + n), "expr": expr, "legendFormat": legend}
        | {"instant": instant, "range": not instant, "format": "table" if kind == "table" else "time_series"}
        for n, (legend, expr) in enumerate(queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "gridPos": {"w": size[0], "h": size[1]},
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
        "targets": targets,
    }


def host_link(instance: str) -> list[Json]:
    url = f"/d/rocesniff-host?var-instance={instance}&${{datasource:queryparam}}&${{__url_time_range}}"
    return [{"title": "Open this host", "url": url}]


def stat(title: str, unit: str, expr: str, about: str = "", colours: tuple[str, float, str] | None = None) -> Json:
    """`colours` is the colour below a threshold, the threshold, and the colour from there on."""
    made = panel("stat", title, unit, (4, 4), {title: expr}, about)
    steps: list[Json] = [{"color": colours[0] if colours else "text", "value": None}]
    steps += [{"color": colours[2], "value": colours[1]}] if colours else []
    made["fieldConfig"]["defaults"]["thresholds"] = {"mode": "absolute", "steps": steps}
    made["options"] = {"reduceOptions": {"calcs": ["lastNotNull"]}, "colorMode": "value", "graphMode": "none"}
    return made


def chart(title: str, unit: str, queries: dict[str, str], about: str = "", width: int = 8) -> Json:
    made = panel("timeseries", title, unit, (width, 8), queries, about)
    made["fieldConfig"]["defaults"]["custom"] = {"fillOpacity": 10, "showPoints": "never"}
    if any("{{instance}}" in legend for legend in queries):
        made["fieldConfig"]["defaults"]["links"] = host_link("${__field.labels.instance}")
    made["options"] = {"legend": {"displayMode": "list", "placement": "bottom"}, "tooltip": {"mode": "multi", "sort": "desc"}}
    return made


def table(title: str, unit: str, column: str, expr: str, about: str = "", width: int = 8) -> Json:
    made = panel("table", title, unit, (width, 8), {column: expr}, about)
    made["fieldConfig"]["defaults"] = {"noValue": "none"}
    made["fieldConfig"]["overrides"] = [
        {"matcher": {"id": "byName", "options": name}, "properties": [{"id": setting, "value": value}]}
        for name, setting, value in [(column, "unit", unit), ("instance", "links", host_link("${__value.raw}"))]
    ]
    hidden = {"Time": True, "__name__": True, "job": True}
    made["transformations"] = [{"id": "organize", "options": {"excludeByName": hidden, "renameByName": {"Value": column}}}]
    made["options"] = {"sortBy": [{"displayName": column, "desc": True}]}
    return made


def dashboard(name: str, sections: dict[str, list[Json]], variables: list[Json]) -> Json:
    """Lays the panels out from left to right, under a heading for each section."""
    panels: list[Json] = []
    x = y = height = 0
    for heading, members in sections.items():
        row = {"type": "row", "title": heading, "collapsed": False, "panels": [], "gridPos": {"w": GRID_COLUMNS, "h": 1}}
        for member in [row, *members]:
            size: Any = member["gridPos"]
            if x + size["w"] > GRID_COLUMNS:
                x, y = 0, y + height
            panels.append(member | {"id": len(panels) + 1, "gridPos": size | {"x": x, "y": y}})
            x, height = x + size["w"], size["h"]
    source = {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"}
    return {
        "uid": f"rocesniff-{name}",
        "title": f"RDMA {name}",
        "tags": ["rocesniff"],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "links": [{"type": "dashboards", "title": "RDMA", "tags": ["rocesniff"], "keepTime": True, "includeVars": True}],
        "templating": {"list": [source, *variables]},
        "panels": panels,
    }


def fleet() -> Json:
    cnps = "instance_direction:rocesniff_cnp_packets:rate2m"
    marks = "instance:rocesniff_ce_packets:rate2m"
    warnings = "instance_kind:rocesniff_active_warnings:sum"
    coverage = "instance:rocesniff_capture_coverage_ratio:min"
    overview = [
        stat("Throughput", "bps", "8 * sum(instance:rocesniff_bytes:rate2m)", "Traffic between two sniffed hosts counts twice."),
        stat("Packets marked", "percentunit", f"sum({marks}) / sum(instance:rocesniff_packets:rate2m)"),
        stat("CNPs", "pps", f"sum({cnps})"),
        stat("Hosts in trouble", "none", f"count(group by (instance) ({warnings})) or vector(0)", colours=("green", 1, "red")),
        stat("Ports not captured", "none", "sum(1 - rocesniff_capture_up)", colours=("green", 1, "orange")),
        stat("Lowest coverage", "percentunit", f"min({coverage})", PARTIAL, ("orange", 0.95, "green")),
    ]
    congestion = [
        chart("CNPs by host", "pps", {"{{instance}}": f"topk(10, sum by (instance) ({cnps}))"}, "The ten highest."),
        chart("CE marks by host", "pps", {"{{instance}}": f"topk(10, {marks})"}, "The ten highest."),
        chart("Share of packets marked", "percentunit", {"{{instance}}": "topk(10, instance:rocesniff_ce_packets:ratio_rate2m)"}),
    ]
    worst = [
        table("Worst hosts by resends", "pps", "Resent (estimate)", "topk(10, instance:rocesniff_resent_packets:rate2m > 0)", ESTIMATE),
        table("Worst pairs by resends", "pps", "Resent (estimate)", "topk(10, instance_pair:rocesniff_qp_resent_packets:top5_rate2m)", ESTIMATE),
        table("Worst pairs by CNPs", "pps", "CNPs (estimate)", "topk(10, instance_pair:rocesniff_qp_cnp_packets:top5_rate2m)", ESTIMATE),
        table("Findings now", "none", "Findings", f"topk(100, {warnings})", "Of severity warning or worse.", 12),
        chart("Hosts with findings", "none", {"{{kind}}": f"count by (kind) ({warnings})"}, width=12),
    ]
    health = [
        chart("Coverage", "percentunit", {"{{instance}}": f"bottomk(10, {coverage})"}, PARTIAL, 6),
        chart("Dropped frames", "pps", {"{{instance}} {{stage}}": "topk(10, instance_stage:rocesniff_dropped_frames:rate2m)"}, width=6),
        chart("CPU cores", "none", {"{{instance}}": "topk(10, instance:rocesniff_cpu_seconds:rate2m)"}, width=6),
        table("Daemons that answer", "bool_yes_no", "Up", 'bottomk(20, up{job=~".*rocesniff.*"})', "Those that are down come first.", 6),
    ]
    health[-1]["options"]["sortBy"][0]["desc"] = False
    return dashboard("fleet", {"Fleet": overview, "Congestion": congestion, "Who suffers": worst, "The sniffers": health}, [])


def rate(metric: str, by: str = "", match: str = "") -> str:
    selector = f"{PORT}, {match}" if match else PORT
    return f"sum by ({by}) (rate(rocesniff_{metric}{{{selector}}}[$__rate_interval]))"


def estimate(metric: str, by: str, total: str = "packets", match: str = "") -> str:
    """A rate of the packets that were seen, scaled up by what each port's `total` shows to have been missed."""
    port = "instance, device, port"
    scale = f"{rate(f'port_{total}_total', port)} / ({rate(SEEN[total], port)} > 0)"
    labels = ", ".join(dict.fromkeys(f"{port}, {by}".rstrip(", ").split(", ")))
    return f"sum by ({by}) ({rate(metric, labels, match)} * on ({port}) group_left () ({scale}))"


def top_flows(title: str, unit: str, column: str, total: str, factor: int = 1) -> Json:
    flows = f"topk(10, {factor} * {estimate(f'qp_{total}_total', FLOW, total)} > 0)"
    named = f"{flows} * on ({FLOW}) group_left (process) rocesniff_qp_owner_info{{{PORT}}} or on ({FLOW}) {flows}"
    about = f"{ESTIMATE} `qp` is the destination's. `rocesniff top --filter QP` on the host shows that connection."
    return table(title, unit, f"{column} (estimate)", f"sum without (instance) ({named})", about, 12)


def quantiles(metric: str) -> dict[str, str]:
    return {f"p{q}": f"histogram_quantile({q / 100}, {rate(metric + '_bucket', 'le')})" for q in (50, 99)}


def peak(what: str) -> str:
    return f"max(rocesniff_peak_millisecond_{what}{{{PORT}}})"


def host() -> Json:
    marks = rate("port_ce_packets_total")
    overview = [
        stat("Throughput", "bps", f"8 * {rate('port_bytes_total')}"),
        stat("Packets marked", "percentunit", f"{marks} / {rate('port_packets_total')}"),
        stat("Resent", "pps", rate("port_resent_packets_total"), ESTIMATE, colours=("green", 0.001, "orange")),
        stat("Findings", "none", f"sum(rocesniff_active_warnings{{{PORT}}}) or vector(0)", colours=("green", 1, "red")),
        stat("Ports not captured", "none", f"sum(1 - rocesniff_capture_up{{{PORT}}})", colours=("green", 1, "orange")),
        stat("Coverage", "percentunit", f"min(rocesniff_capture_coverage_ratio{{{PORT}}})", PARTIAL, ("orange", 0.95, "green")),
    ]
    connections = [
        table("Findings now", "none", "Findings", f"sum by (device, kind, peer) (rocesniff_active_findings{{{PORT}}})", width=12),
        top_flows("Top QPs by resends", "pps", "Resent", "resent_packets"),
        top_flows("Top QPs by throughput", "bps", "Throughput", "bytes", 8),
        top_flows("Top QPs by CNPs", "pps", "CNPs", "cnp_packets"),
    ]
    traffic = [
        chart("Throughput", "bps", {"{{device}} {{direction}}": f"8 * {rate('port_bytes_total', 'device, direction')} > 0"}),
        chart("Opcodes", "pps", {"≈ {{opcode}}": estimate("packets_total", "opcode")}, ESTIMATE),
        chart("Busiest millisecond", "bps", {"peak": f"8000 * {peak('bytes')}"}, "Of any one port, in the last minute, among the packets that were seen."),
    ]
    congestion = [
        chart("CNPs", "pps", {
            "sent": rate("port_cnp_packets_total", match='direction="tx"'),
            "received": rate("port_cnp_packets_total", match='direction="rx"'),
            "direction unknown": rate("port_cnp_packets_total", match='direction="unknown"'),
        }),
        chart("CE marks", "pps", {"marked": marks}),
        chart("Most in one millisecond", "none", {"CE marks": peak("ce_packets"), "CNPs": peak("cnp_packets")}),
        chart("PFC: time paused", "percentunit", {
            f"{{{{device}}}} priority {{{{priority}}}}, {who}": rate(f"card_{way}_prio_pause_duration_seconds_total", "device, priority")
            for way, who in [("rx", "by the network"), ("tx", "by this host")]
        }, "From the card's counters: the sniffer cannot see pauses.", 12),
        chart("PFC: pause frames", "pps", {
            f"{{{{device}}}} priority {{{{priority}}}}, {who}": rate(f"card_{way}_prio_pause_total", "device, priority")
            for way, who in [("rx", "received"), ("tx", "sent")]
        }, width=12),
    ]
    transport = [
        chart("Resends and timeouts", "pps", {"≈ resent": rate("port_resent_packets_total"), "≈ timeouts": estimate("timeouts_total", "")}, ESTIMATE, 6),
        chart("NAKs", "pps", {"≈ {{type}}": estimate("naks_total", "type")}, ESTIMATE, 6),
        chart("Request to ACK", "s", quantiles("ack_latency_seconds"), width=6),
        chart("ICRC errors", "pps", {"{{direction}}": rate("icrc_checks_total", "direction", 'result="bad"')}, "Among the packets that were checked.", 6),
    ]
    by_target = rate("storage_latency_seconds_bucket", "le, target")
    storage = [
        chart("Storage commands", "ops", {"≈ {{target}} {{kind}}": f"{estimate('storage_commands_total', 'target, kind')} > 0"}, ESTIMATE),
        chart("Command to completion", "s", {f"{{{{target}}}} p{q}": f"histogram_quantile({q / 100}, {by_target})" for q in (50, 99)}),
        chart("Failed and stalled commands", "ops", {
            "{{target}} failed": rate("storage_errors_total", "target"), "{{target}} stalled": rate("storage_stalled_total", "target"),
        }, "Among the commands that were seen."),
    ]
    sniffer = [
        chart("Coverage", "percentunit", {"{{device}} {{direction}}": f"rocesniff_capture_coverage_ratio{{{PORT}}}"}, PARTIAL),
        chart("Dropped frames", "pps", {"{{stage}}": rate("dropped_frames_total", "stage")}),
        chart("CPU cores", "none", {"used": 'rate(rocesniff_cpu_seconds_total{instance="$instance"}[$__rate_interval])'}),
    ]
    common = {"type": "query", "datasource": SOURCE, "refresh": 2, "sort": 1}
    variables = [
        common | {"name": "instance", "label": "Host", "query": "label_values(rocesniff_build_info, instance)"},
        common
        | {"name": "device", "label": "Device", "query": 'label_values(rocesniff_capture_up{instance="$instance"}, device)'}
        | {"multi": True, "includeAll": True, "allValue": ".*", "current": {"text": "All", "value": "$__all"}},
    ]
    sections = {"Host": overview, "Connections": connections, "Traffic": traffic, "Congestion": congestion}
    return dashboard("host", sections | {"Transport": transport, "Storage": storage, "The sniffer": sniffer}, variables)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "grafana"
    for build in (fleet, host):
        (folder / f"{build.__name__}.json").write_text(json.dumps(build(), indent=1) + "\n")
