"""rocesniff doctor on each kind of card and host."""

import json
import re

import pytest
from harness import ROCESNIFF, SIMNIC, needs_root, run


def doctor(*arguments, sim=(), status=0, wrapper=()):
    return run(*wrapper, SIMNIC, *sim, "--", ROCESNIFF, "doctor", *arguments, status=status).stdout


def only_port(*arguments, **options):
    (port,) = json.loads(doctor("--json", *arguments, **options))["ports"]
    return port


def results(port):
    return {check["id"]: check["result"] for check in port["checks"]}


@pytest.mark.parametrize(
    "sim, cause, fix",
    [
        (["--profile", "cx3pro-nosteering"], "mlx4_no_steering", "log_num_mgm_entry_size=-1"),
        (["--profile", "cx5-ib"], "infiniband_link", "ibdump -d mlx5_0 -i 1 -w - | rocesniffd -r -"),
        (["--profile", "vf"], "virtual_function", "physical function"),
        (["--profile", "rxe"], "soft_roce", "rocesniffd --iface sim0"),
        (["--memlock", "64K"], "memlock_limit", "ulimit -l unlimited"),
        (["--memlock", "0"], "memlock_limit", "LimitMEMLOCK="),
        (["--fault", "fail=create_qp:EPERM"], "no_cap_net_raw", "setcap cap_net_raw"),
        (["--fault", "fail=open_device:EACCES"], "device_node_denied", "chmod 0666 /dev/infiniband/uverbs0"),
    ],
)
def test_names_the_cause_and_the_fix(sim, cause, fix):
    port = only_port(sim=sim, status=1)
    assert not port["sniffable"] and port["obstacle"]["id"] == cause
    assert fix in port["obstacle"]["fix"]
    text = doctor(sim=sim, status=1)
    assert "cannot be sniffed" in text and fix in text


@needs_root
def test_a_real_lack_of_the_capability():
    without = ["setpriv", "--bounding-set=-net_raw"]
    assert "CAP_NET_RAW, which this process lacks" in doctor(sim=["--real-privileges"], wrapper=without, status=1)


@pytest.mark.parametrize(
    "sim, caveat, status",
    [(["--profile", "cx3"], "roce_v1_only", 0), (["--bond", "rx"], "bond", 0), (["--fault", "port-down"], "port_down", 1)],
)
def test_warns_of_what_limits_a_capture(sim, caveat, status):
    port = only_port("--for", "0", sim=sim, status=status)
    assert port["sniffable"] and [each["id"] for each in port["caveats"]] == [caveat]


def test_a_host_with_no_card_or_no_provider(tmp_path):
    assert json.loads(doctor("--json", sim=["--devices", "0"], status=1))["problems"][0]["id"] == "no_devices"
    (tmp_path / "class/infiniband/bnxt_re0").mkdir(parents=True)
    for cards, status in (("0", 1), ("1", 0)):
        command = (SIMNIC, "--devices", cards, "--", "env", f"SYSFS_PATH={tmp_path}", ROCESNIFF, "doctor", "--for", "0")
        assert re.search(r"bnxt_re0.*no provider.*\n.*ibverbs-providers", run(*command, status=status).stdout)


def test_chooses_ports_by_name():
    two = ["--devices", "2", "--dev", "mlx5_1,profile=cx5-ib"]
    ports = json.loads(doctor("--json", "--for", "0", sim=two))["ports"]
    assert [(port["device"], port["sniffable"]) for port in ports] == [("mlx5_0", True), ("mlx5_1", False)]
    assert only_port("sim1", sim=two, status=1)["device"] == "mlx5_1"
    assert "this host has mlx5_0, mlx5_1" in doctor("mlx5_7", sim=two, status=1)
    assert "no port 2" in doctor("mlx5_0:2", sim=two, status=1)
    doctor("mlx5_0:x", sim=two, status=2)


def test_a_healthy_card_passes_and_the_report_holds_no_address():
    text = doctor("--json", sim=["--load", "--rate", "5k"])
    found = results(json.loads(text)["ports"][0])
    for check in ("received_copies", "transmitted_copies", "received_icrc", "transmitted_icrc", "timestamps", "slicing",
                  "drop_count", "direct_rings", "second_sniffer", "other_functions", "counter_cost"):
        assert found[check] == "ok", text
    assert "problem" not in found.values()
    assert not re.search(r"\b10\.0\.\d+\.\d+", text)


@pytest.mark.parametrize(
    "sim, check, result",
    [
        (["--fault", "bad-tx-icrc"], "transmitted_icrc", "problem"),
        (["--fault", "slicing-fails"], "slicing", "problem"),
        (["--fault", "vf-traffic=50000"], "other_functions", "problem"),
        (["--fault", "unreadable=np_cnp_sent"], "counter_cost", "problem"),
        (["--bond", "rx"], "transmitted_copies", "problem"),
        (["--fault", "long-frame@10f"], "long_frames", "unknown"),
        (["--fault", "long-frame=30000@10f"], "long_frames", "ok"),
        (["--fault", "long-frame-fatal=30000@10f"], "long_frames", "problem"),
        (["--fault", "no-interrupts"], "direct_rings", "problem"),
        (["--fault", "zero-stamps"], "timestamps", "unavailable"),
        (["--profile", "cx3pro"], "drop_count", "unavailable"),
    ],
)
def test_the_short_capture_notices(sim, check, result):
    assert results(only_port("--for", "300ms", sim=["--load", "--rate", "5k", *sim]))[check] == result


def test_a_sniffer_that_sees_nothing_fails_though_another_port_works():
    sim = ["--devices", "2", "--fault", "mlx5_1/blind"]
    ports = json.loads(doctor("--json", "--for", "300ms", sim=sim, status=1))["ports"]
    assert [results(port)["received_copies"] for port in ports] == ["ok", "problem"]


def test_a_wire_that_only_virtual_functions_use_is_not_called_idle():
    text = doctor("--for", "300ms", sim=["--idle", "--fault", "vf-traffic=50000"])
    assert "SR-IOV" in text and "run traffic" not in text


def test_shows_what_the_counters_cost_and_the_pace_that_follows():
    port = only_port("--for", "100ms", sim=["--idle", "--fault", "command-time=2ms"])
    (detail,) = [check["detail"] for check in port["checks"] if check["id"] == "counter_cost"]
    cost, period = map(float, re.search(r"ethtool's take ([\d.]+) ms under the RTNL lock, every ([\d.]+) s", detail).groups())
    assert cost >= 52 and period == pytest.approx(cost / 10, rel=0.02)


@pytest.mark.parametrize("ramp, verdict", [("ramp-attached", "harmful"), ("ramp", "harmless")])
def test_impact_blames_the_sniffer_only_for_what_follows_it(ramp, verdict):
    sim = ["--load", "--rate", "2k", "--fault", f"{ramp}=rx_discards_phy:5000"]
    port = only_port("--impact", "--for", "400ms", sim=sim)
    assert port["verdict"] == verdict and port["frames"] > 0
    assert [row["measure"] for row in port["measures"] if row["worse"]] == (["discards"] if verdict == "harmful" else [])


def test_impact_gives_no_all_clear_beside_a_running_daemon(daemon):
    sim = ["--load", "--rate", "2k", "--owner", f"0x77:0:{daemon('--no-files', sim=['--idle']).process.pid}"]
    port = only_port("--impact", "--for", "100ms", sim=sim)
    assert port["verdict"] == "unknown" and "rocesniff pause" in port["summary"]
