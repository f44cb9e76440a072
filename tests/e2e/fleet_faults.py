"""What 16 hosts export during each of a few faults, and the alerts that should come of it. The fault starts at minute 5."""

from dataclasses import dataclass

HOSTS = [f"gpu{number:02}" for number in range(1, 17)]
CULPRIT, OTHERS = HOSTS[-1], HOSTS[:-1]
LASTING, BRIEF = "_x5 1x40", "_x5 1 1 stale"


def address(host):
    return f"10.0.0.{int(host[3:])}"


def series(name, values, instance, **labels):
    labels = {"instance": instance} | ({} if name == "up" else {"device": "mlx5_0", "port": "1"}) | labels
    selector = ", ".join(f'{key}="{value}"' for key, value in labels.items())
    return {"series": f"{name if name == 'up' else 'rocesniff_' + name}{{{selector}}}", "values": values}


def finding(host, kind, peer=None, values=LASTING):
    """Those about a peer are in job 77."""
    about = {"kind": kind, "peer": address(peer) if peer else ""}
    start = series("finding_start_time_seconds", values, host, **about, workload="job 77" if peer else "")
    return [series("active_warnings", values, host, **about), start]


def findings(hosts, kind, peer=None, values=LASTING):
    return [each for host in hosts for each in finding(host, kind, peer, values)]


def addresses(hosts=HOSTS):
    return [series("address_info", "1x45", host, address=address(host)) for host in hosts]


def alert(name, host, peer=None):
    return {"alertname": name, "instance": host, "device": "mlx5_0"} | ({"peer": address(peer), "workload": "job 77"} if peer else {})


@dataclass
class Fault:
    series: list
    alerts: list


SILENT = [{"alertname": "RdmaPeerSilent", "instance": CULPRIT}]
ACCUSED = [
    *findings(OTHERS, "peer_silent", CULPRIT, BRIEF),
    *findings(OTHERS, "transport_errors", values=BRIEF),
    *findings(OTHERS[:2], "storage_stalled", CULPRIT, BRIEF),
    *findings(OTHERS[:4], "connect_unanswered", CULPRIT),
]
FAULTS = {
    "dead host": Fault(
        [
            *ACCUSED,
            *addresses(OTHERS),
            series("address_info", "1x4 stale", CULPRIT, address=address(CULPRIT)),
            series("up", "1x4 0x40", CULPRIT, job="rocesniff"),
        ],
        SILENT,
    ),
    "dead link": Fault(
        [
            *ACCUSED,
            *addresses(),
            *(each for peer in OTHERS for each in finding(CULPRIT, "peer_silent", peer, BRIEF)),
            *finding(CULPRIT, "link_flap", values=BRIEF),
            *finding(CULPRIT, "transport_errors", values=BRIEF),
            *(series(name, "1x4 0x40", CULPRIT) for name in ("link_up", "capture_up")),
        ],
        SILENT,
    ),
    "bad path": Fault(
        [
            *addresses(),
            *findings(OTHERS[:4], "bad_path", CULPRIT),
            *findings([*OTHERS[:4], CULPRIT], "packet_loss", CULPRIT),
            *finding(CULPRIT, "packet_loss", OTHERS[0]),
            *findings([*OTHERS[:4], CULPRIT], "transport_errors"),
        ],
        [alert("RdmaBadPath", host, CULPRIT) for host in OTHERS[:4]],
    ),
    "a host that pauses everyone": Fault(
        [
            *addresses(),
            *finding(CULPRIT, "host_backpressure"),
            series("card_tx_prio_pause_duration_seconds_total", "0x4 0+30x40", CULPRIT, priority="3"),
            series("capture_up", "1x45", CULPRIT),
            *findings(OTHERS, "pfc_stall"),
            *findings(OTHERS, "slow_peer", CULPRIT),
            *findings(OTHERS[1:], "congestion", OTHERS[0]),
            *findings(OTHERS, "transport_errors"),
        ],
        [alert("RdmaHostBackpressure", CULPRIT)],
    ),
    "slow peer": Fault(
        [*addresses(), *findings(OTHERS, "slow_peer", CULPRIT), *findings(OTHERS[:2], "storage_slow", CULPRIT)],
        [alert("RdmaSlowPeer", host, CULPRIT) for host in OTHERS],
    ),
}
