"""Both ends record the same transfer while the switch drops packets in each direction."""

import json

from service import run_workload


def record(guest):
    recorder = guest.start("exec rocesniffd --iface eth0 -w /run/end.pcap --listen off --control /run/recorder.sock")
    return recorder.wait_for_message("control:")


def test_compare_names_exactly_the_dropped_packets(lab):
    lab.a.run("dpkg-deb --fsys-tarfile rocesniff.deb | tar -xC / ./usr/bin/rocesniffd")
    lab.a.run("date --set '+1 hour'")
    recorders = {guest: record(guest) for guest in (lab.a, lab.b)}
    traffic = lab.switch.begin(a={12}, b={7, 100, 101})
    run_workload(lab, "ib_read_bw")
    for guest, recorder in recorders.items():
        recorder.stop()
        guest.run(f"mv /run/end.pcap {guest.name}.pcap")

    comparison = json.loads(lab.b.run("rocesniff compare --json a.pcap b.pcap"))
    assert len(traffic.dropped) == 4
    for sender, direction in (("a", comparison["a_to_b"]), ("b", comparison["b_to_a"])):
        dropped = sorted((packet.qp, packet.psn) for packet in traffic.dropped if packet.sender == sender)
        assert sorted((packet["dest_qp"], packet["psn"]) for packet in direction["missing"]) == dropped
        assert {packet["verdict"] for packet in direction["missing"]} == {"lost"}
        assert direction["sent"] == traffic.sent[sender]
