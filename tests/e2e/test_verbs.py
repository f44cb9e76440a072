"""The verbs source on the simulated card: profiles, modes, the copy budget, time and drops."""

import json
import struct
import time

import pytest
from harness import ROCESNIFF, ROCESNIFFD, SIMNIC, run, wait_for
from made_captures import SECOND, START, records_in, roce, write_pcap


def sends(count, size):
    return [roce("192.0.2.1", "192.0.2.2", 0x12, psn, body=bytes([psn % 251]) * size) for psn in range(count)]


def replay_of(tmp_path, frames, times=None):
    times = times or [START + 1000 * i for i in range(len(frames))]
    return ["--replay", write_pcap(tmp_path / "in.pcap", zip(times, frames)), "--then", "INT"]


def statistics(running):
    return json.loads((running.folder / "stats.json").read_text())


def run_to_end(daemon, sim, *flags):
    running = daemon(*flags, sim=[*sim, "--stats", "stats.json"], ready=False)
    return running, running.wait()


@pytest.mark.parametrize("profile", ["cx5", "cx6dx", "cx7", "cx7-realtime", "cx3pro", "cx3"])
def test_each_card_gives_every_frame_as_it_was(daemon, tmp_path, profile):
    frames = sends(300, 4096) + sends(300, 4)
    running, totals = run_to_end(daemon, ["--profile", profile, *replay_of(tmp_path, frames)], "-s", "0")
    assert totals["icrc_good"] == 600
    assert [frame for _, frame in records_in(*running.files())] == frames
    assert statistics(running)["warnings"] == 0 and not any(statistics(running)["live"].values())


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "flags, env, way",
    [
        ([], {}, "direct rings"),
        (["--slice", "4096"], {}, "direct rings"),  # The queue is then shallower than the ring of WQEs.
        ([], {"MLX5_CQE_SIZE": "128"}, "direct rings"),
        ([], {"MLX5_QP_SIGNATURE": "1"}, "plain verbs"),
        (["--rings", "verbs"], {}, "plain verbs"),
    ],
)
def test_both_ways_to_read_the_rings_give_the_cards_headers_lap_after_lap(daemon, tmp_path, flags, env, way):
    # More than the receive doorbell's 16 bits count, with whole frames at first and slices later.
    load = ["--count", "70000", "--payload", "256"]
    run(ROCESNIFF, "gen", "load", *load, "-w", tmp_path / "load.pcap")
    sim = ["--load", *load, "--then", "INT", *([] if "--slice" in flags else ["--memlock", "8M"])]
    running = daemon("--copy-budget", "100Mb/s", *flags, sim=sim, env=env, ready=False)
    assert running.wait()["icrc_bad"] == 0 and way in running.log
    expected = [frame[:54] for _, frame in records_in(tmp_path / "load.pcap")]
    assert [frame[:54] for _, frame in records_in(*running.files())] == expected


@pytest.mark.parametrize("load", [["--reads"], ["--ipv6", "--vlan", "100"], ["--vlan", "7", "--reads"]])
def test_other_kinds_of_load_are_healthy(daemon, load):
    running = daemon("--no-files", sim=["--load", "--count", "5000", *load])
    metrics = running.scrape_when("rocesniff_packets_total", 5000)
    assert metrics.sum("rocesniff_packets_total", direction="unknown") == metrics.sum("rocesniff_findings_total") == 0
    totals = running.stop()
    assert (totals["icrc_good"], totals["resent"]) == (5000, 0)


def test_mlx4_sniffs_infiniband(daemon, tmp_path):
    def packet(psn):
        lrh = struct.pack(">BBHHH", 0, 2, 14, (8 + 12 + 64 + 4) // 4, 7)
        return lrh + struct.pack(">BBHII", 4, 0, 0xFFFF, 0x12, psn) + bytes(64 + 4 + 2)

    packets = [packet(psn) for psn in range(50)]
    source = write_pcap(tmp_path / "ib.pcap", [(START + i, each) for i, each in enumerate(packets)], link_type=247)
    running = daemon("-s", "0", sim=["--profile", "cx3pro-ib", "--local", "lid:14", "--replay", source])
    assert running.scrape_when("rocesniff_packets_total", 50).sum("rocesniff_packets_total", direction="rx") == 50
    running.stop()
    assert [frame[16 : 16 + len(packets[0])] for _, frame in records_in(*running.files())] == packets


@pytest.mark.parametrize(
    "profile, advice",
    [
        ("cx5-ib", "ibdump -d mlx5_0 -i 1 -w - | rocesniffd -r -"),
        ("cx3pro-nosteering", "log_num_mgm_entry_size=-1"),
        ("vf", "virtual function"),
        ("rxe", "--iface sim0"),
    ],
)
def test_a_card_that_cannot_be_sniffed_is_refused_with_the_way_out(tmp_path, profile, advice):
    command = (SIMNIC, "--profile", profile, "--", ROCESNIFFD, "--dev", "sim0", "--no-files", "--listen", "off")
    assert advice in run(*command, "--control", tmp_path / "control", status=1).stderr


@pytest.mark.parametrize(
    "call, error, named, advice",
    [
        ("get_device_list", "ENOSYS", "no RDMA support", "modprobe"),
        ("open_device", "EACCES", "ibv_open_device", "chmod"),
        ("open_device", "EMFILE", "ibv_open_device", "ulimit -n"),
        ("query_device", "EINVAL", "ibv_query_device", "dmesg"),
        ("query_port", "EINVAL", "ibv_query_port", "dmesg"),
        ("alloc_pd", "ENOMEM", "ibv_alloc_pd", "rdma resource"),
        ("reg_mr", "ENOMEM", "ibv_reg_mr", "ulimit -l"),
        ("reg_mr", "EPERM", "ibv_reg_mr", "ulimit -l"),
        ("create_comp_channel", "EMFILE", "ibv_create_comp_channel", "ulimit -n"),
        ("create_cq_ex", "EINVAL", "ibv_create_cq_ex", "dmesg"),
        ("create_qp", "EPERM", "ibv_create_qp", "CAP_NET_RAW"),
        ("modify_qp", "EINVAL", "ibv_modify_qp", "dmesg"),
        ("post_recv", "EINVAL", "ibv_post_recv", "dmesg"),
        ("create_flow", "EPERM", "ibv_create_flow", "CAP_NET_RAW"),
        ("create_flow", "EOPNOTSUPP", "ibv_create_flow", "firmware"),
        ("create_flow", "EBUSY", "ibv_create_flow", "another sniffer"),
    ],
)
def test_each_failing_call_is_named_with_a_fix(daemon, call, error, named, advice):
    running = daemon("--dev", "mlx5_0", "--no-files", sim=["--idle", "--fault", f"fail={call}:{error}"], ready=False)
    assert advice in running.wait_for_log(f".*{named}.*\n")[0]


@pytest.mark.parametrize("mode, checked", [("full", 400), ("auto", 400), ("headers", 200)])
def test_modes_decide_which_icrcs_are_checked(daemon, tmp_path, mode, checked):
    running, totals = run_to_end(daemon, replay_of(tmp_path, sends(200, 1024) + sends(200, 16)), "--mode", mode)
    assert (totals["icrc_good"], totals["icrc_unchecked"]) == (checked, 400 - checked)
    assert totals["payload_bytes"] >= 200 * 1024
    assert statistics(running)["copied_bytes"] == 200 * (192 if mode == "headers" else 1082) + 200 * 74


def test_beyond_the_copy_budget_one_frame_in_64_is_whole(daemon):
    # The locked-memory limit makes the queue 1,024 deep.
    sim = ["--load", "--count", "200000", "--then", "INT", "--memlock", "8M"]
    running, totals = run_to_end(daemon, sim, "--copy-budget", "1Mb/s", "--no-files")
    acks = 200_000 // 9
    whole = 1024 + (200_000 - 1024) / 64
    assert totals["packets"] == 200_000 and totals["icrc_bad"] == 0
    assert 0.5 * whole < totals["icrc_good"] - acks < 1.5 * whole
    assert statistics(running)["copied_bytes"] < 200_000 * 192 + whole * 1100


@pytest.mark.parametrize("mode, limited", [("auto", True), ("headers", True), ("full", False)])
def test_a_card_with_no_slicing_keeps_to_the_budget_unless_the_mode_is_full(daemon, mode, limited):
    sim = ["--profile", "cx3pro", "--load", "--rate", "50k", "--memlock", "4M"]
    running, totals = run_to_end(daemon, sim, "--mode", mode, "--copy-budget", "1M", "--duration", "1.5s", "--no-files")
    card = statistics(running)
    allowed = 2**20 * ((card["last_frame_ns"] - card["first_frame_ns"]) / SECOND + 0.1) + 2 * 256 * 1100
    assert (card["copied_bytes"] <= allowed) == limited
    assert totals["packets"] == totals["icrc_good"] > 2 * 256
    assert running.log.count("slicing is not available") == limited


@pytest.mark.parametrize("flags, limited", [([], True), (["--mode", "full"], True), (["--pcie-budget", "none"], False)])
def test_it_keeps_within_what_the_slot_has_to_spare(daemon, flags, limited):
    # PCIe 1 x1 carries 225 MB/s. The port receives more than that, so the sniffer has only its least share.
    spare = 0.02 * 225e6
    running = daemon("--no-files", *flags, sim=["--pcie", "1x1", "--load", "--payload", "4096", "--rate", "200k", "--memlock", "2M"])
    metrics = running.scrape_when("rocesniff_pcie_bytes_total", 6e6)
    card = running.card("port-down")
    crossed = card["copied_bytes"] + 64 * card["delivered"]
    running.scrape_until(lambda m: m.sum("rocesniff_pcie_bytes_total") == crossed, "the card's own count")
    if limited:
        one_queue = 256 * (4200 + 64)
        assert crossed <= spare * ((card["last_frame_ns"] - card["first_frame_ns"]) / SECOND + 0.1) + one_queue
        assert metrics.sum("rocesniff_pcie_budget_bytes_per_second") == pytest.approx(spare)
        assert metrics.sum("rocesniff_findings_total", kind="packet_loss") == 0
    else:
        assert metrics.series("rocesniff_pcie_budget_bytes_per_second") == []
    assert ("(PCIe 2.5 GT/s x1) has to spare" in running.log) == limited


def test_whole_frames_give_way_to_slices_before_any_frame_is_missed(daemon):
    # 2,000 frames a second are 7 MB/s whole, and half of one sliced.
    sim = ["--load", "--payload", "4096", "--rate", "2k", "--count", "3000", "--then", "INT", "--memlock", "2M"]
    _, totals = run_to_end(daemon, sim, "--pcie-budget", "5M", "--no-files")
    assert totals["icrc_unchecked"] > 0 and totals["icrc_good"] > 3000 // 9 + 256


def test_check_reports_the_use_of_pcie():
    command = (SIMNIC, "--pcie", "4x16", "--load", "--count", "576", "--payload", "64", "--", ROCESNIFF, "check", "--for", "1s")
    (port,) = json.loads(run(*command, "--json").stdout)["ports"]
    assert port["pcie"]["bytes"] == 512 * (138 + 64) + 64 * (62 + 64)
    assert port["pcie"]["budget_bytes_per_second"] * 8 == pytest.approx(0.9 * 252e9 - 100e9, rel=0.01)
    assert "127 Gb/s" in run(*command).stdout


@pytest.mark.parametrize("profile, cycle", [("cx5", 7), ("cx7", 1), ("cx3pro", 7)])
def test_gaps_survive_the_cards_clock_and_its_wrap(daemon, tmp_path, profile, cycle):
    gaps = [100, 1_000, 12_345_678, 9 * SECOND, 900 * SECOND + 1, 50] * 5
    times = [START + sum(gaps[:i]) for i in range(len(gaps) + 1)]
    before = time.time_ns()
    running, _ = run_to_end(daemon, ["--profile", profile, *replay_of(tmp_path, sends(len(times), 4), times)])
    stamps = [stamp for stamp, _ in records_in(*running.files())]
    assert before <= stamps[0] <= time.time_ns()
    assert [stamp - stamps[0] for stamp in stamps] == pytest.approx([each - START for each in times], abs=cycle, rel=0)


@pytest.mark.parametrize("fault", ["clock-step=-37s", "clock-step=1h", "clock-wrap", "clock-wrap=1s@0s",
                                   "clock-busy", "clock-drift=500",
                                   "fail=query_rt_values:EOPNOTSUPP", "fail=get_clock_info:EOPNOTSUPP"])
def test_written_times_are_system_time_whatever_the_cards_clock_does(daemon, fault):
    before = time.time_ns()
    sim = ["--profile", "cx7", "--load", "--payload", "64", "--rate", "500", "--fault", fault if "@" in fault else fault + "@200f"]
    running, _ = run_to_end(daemon, sim, "--count", "900")
    stamps = [stamp for stamp, _ in records_in(*running.files())]
    gaps = [later - earlier for earlier, later in zip(stamps, stamps[1:])]
    assert before <= stamps[0] and stamps[-1] <= time.time_ns()
    assert gaps == pytest.approx([2_000_000] * len(gaps), rel=0.25)


@pytest.mark.parametrize("sim, frames, lost", [([], 1, 0), (["--profile", "cx3pro"], 1, 0),
                                               (["--profile", "cx3pro", "--mtu", "1500"], 0, 1)])
def test_a_jumbo_tcp_frame_does_not_break_the_queue(daemon, sim, frames, lost):
    load = ["--load", "--count", "500", "--then", "INT", "--fault", "long-frame=9014@100f"]
    running, totals = run_to_end(daemon, [*sim, *load], "--no-files")
    card = statistics(running)
    assert (totals["non_rdma"], card["oversized"], card["attaches"]) == (frames, lost, 1)
    assert totals["packets"] == 500


@pytest.mark.sanitize
def test_several_ports_each_count_their_own(daemon):
    sim = ["--devices", "4", "--load", "--count", "1000", "--dev", "mlx5_1,count=2000", "--dev", "mlx5_3,profile=vf"]
    running = daemon("--dev", "all", "--exclude", "sim2", "--mode", "headers", sim=sim)
    metrics = running.scrape_when("rocesniff_packets_total", 3000)
    assert {labels["device"]: value for labels, value in metrics.series("rocesniff_frames_total")} == {
        "mlx5_0": 1000, "mlx5_1": 2000}
    assert metrics.sum("rocesniff_packets_total", direction="unknown") == 0
    running.stop()


@pytest.mark.parametrize("flags", [[], ["--dev", "all"], ["--dev", "mlx5_0:*"]])
def test_in_switchdev_mode_each_wire_is_taken_once(daemon, flags):
    running, totals = run_to_end(daemon, ["--representors", "200", "--load", "--count", "500", "--then", "INT"], *flags)
    assert (totals["packets"], statistics(running)["attaches"]) == (500, 1)


def test_a_representor_is_refused_for_the_uplink():
    sim = (SIMNIC, "--representors", "200", "--")
    assert "--dev mlx5_0:1" in run(*sim, ROCESNIFFD, "--dev", "mlx5_0:7", "--no-files", "--listen", "off", status=1).stderr
    assert "--dev mlx5_0:1" in run(*sim, ROCESNIFF, "doctor", "mlx5_0:7", status=1).stdout
    # An uplink may have no GIDs, which would name its netdev.
    script = f'rm -r "$SYSFS_PATH/class/infiniband/mlx5_0/ports/1/gid_attrs"; exec {ROCESNIFF} doctor --json --for 0'
    assert [port["netdev"] for port in json.loads(run(*sim, "sh", "-c", script).stdout)["ports"]] == ["sim0"]


def test_only_a_real_bond_is_called_one_and_its_advice_can_be_followed():
    def advice(*sim, prepare=":"):
        report = run(SIMNIC, *sim, "--", "sh", "-c", f"{prepare}; exec {ROCESNIFF} doctor --json --for 0").stdout
        return [each["fix"] for each in json.loads(report)["ports"][0]["caveats"]]

    assert advice() == []
    (lag,) = advice("--bond", "half")
    assert "--iface" in lag and "--dev" not in lag
    # Members on two cards keep their own RDMA devices.
    join = 'cd "$SYSFS_PATH/class/net"; mkdir -p b/bonding; echo sim0 sim1 >b/bonding/slaves; ln -s "$PWD/b" sim0/master'
    assert advice("--devices", "2", prepare=join) == ["Sniff every member: rocesniffd --dev mlx5_0 --dev mlx5_1"]


def test_with_several_ports_and_no_choice_it_lists_them():
    listing = run(SIMNIC, "--devices", "2", "--", ROCESNIFFD, "--no-files", "--listen", "off", status=2).stderr
    assert "mlx5_0:1" in listing and "mlx5_1:1" in listing and "--dev" in listing


@pytest.mark.sanitize
@pytest.mark.parametrize("counter", [[], ["--fault", "fail=bind_counter:EPERM"]], ids=["own", "shared"])
def test_delivered_and_dropped_add_up_to_what_was_offered(daemon, counter):
    sim = ["--load", "--rate", "200M", "--count", "50M", "--memlock", "8M", "--stats", "stats.json", *counter]
    running = daemon("--no-files", sim=sim)

    def accounted():
        metrics = running.scrape()
        taken, dropped = metrics.sum("rocesniff_frames_total"), metrics.sum("rocesniff_dropped_frames_total", stage="source")
        return taken + dropped == 50_000_000 and (taken, dropped, metrics)

    taken, dropped, metrics = wait_for(accounted, "every frame to be accounted for")
    running.stop()
    assert (taken, dropped) == (statistics(running)["delivered"], statistics(running)["dropped"]) and dropped > 0
    assert ("upper bound" in running.log) == bool(counter)
    assert metrics.sum("rocesniff_findings_total", kind="packet_loss") == 0


def test_a_card_with_no_drop_counter_exports_none(daemon):
    metrics = daemon("--no-files", sim=["--profile", "cx3pro"]).scrape_when("rocesniff_packets_total", 1)
    assert metrics.series("rocesniff_dropped_frames_total", stage="source") == []
