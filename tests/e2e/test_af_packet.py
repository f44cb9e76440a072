"""--iface on a veth pair, in a network namespace of the test's own."""

import os
import signal
import struct
import subprocess
import sys

import pytest
from harness import Metrics, needs_root, run, wait_for
from made_captures import read_pcap, roce

pytestmark = needs_root

SEND = """
import socket, sys
out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
out.bind((sys.argv[1], 0))
for frame in [bytes.fromhex(word) for word in sys.stdin.read().split()] * int(sys.argv[2]):
    out.send(frame)
"""
SCRAPE = "import sys, urllib.request as u; print(u.build_opener(u.ProxyHandler({})).open(sys.argv[1]).read().decode())"


class Namespace:
    def __init__(self):
        self.holder = subprocess.Popen(["unshare", "--net", "sleep", "600"])
        path = f"/proc/{self.holder.pid}/ns/net"
        wait_for(lambda: os.readlink(path) != os.readlink("/proc/self/ns/net"), "the namespace")
        self.enter = ["nsenter", f"--net={path}"]
        # IPv6 would add chatter of its own.
        run(*self.enter, "sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6", status=None)
        self.ip("link set lo up")

    def ip(self, *commands):
        return run(*self.enter, "ip", "-d", "-batch", "-", input="\n".join(commands)).stdout

    def add_pair(self):
        self.ip("link add near mtu 9000 type veth peer name far mtu 9000", "addr add 192.0.2.1/24 dev near",
                "link set near up", "link set far up")

    def send(self, interface, frames, times=1):
        # The kernel drops what is sent before it has taken note of the carrier.
        wait_for(lambda: interface == "lo" or "state UP" in self.ip(f"link show {interface}"), "the carrier")
        run(*self.enter, sys.executable, "-c", SEND, interface, times, input=" ".join(frame.hex() for frame in frames))

    def scrape_when(self, running, condition):
        def scrape():
            return Metrics(run(*self.enter, sys.executable, "-c", SCRAPE, running.url + "/metrics").stdout)

        return wait_for(lambda: condition(metrics := scrape()) and metrics, "the metrics")


@pytest.fixture
def net():
    namespace = Namespace()
    try:
        namespace.add_pair()
        yield namespace
    finally:
        namespace.holder.kill()
        namespace.holder.wait()


def is_up(metrics):
    return metrics.sum("rocesniff_capture_up") == 1


def capturing(daemon, net, interface, *flags):
    running = daemon("--iface", interface, *flags, wrapper=net.enter)
    net.scrape_when(running, is_up)
    return running


def tagged(frame, *tags):
    return frame[:12] + b"".join(struct.pack(">HH", *tag) for tag in tags) + frame[12:]


@pytest.mark.sanitize
def test_both_directions_with_their_vlan_tags(daemon, net):
    running = capturing(daemon, net, "near", "-s", "0")
    assert "promiscuity 1" in net.ip("link show near")
    arriving, leaving = roce("192.0.2.2", "192.0.2.1", 5, 1, body=bytes(4096)), roce("192.0.2.1", "192.0.2.2", 6, 1)
    inward = [arriving, tagged(arriving, (0x8100, 0x6005)), tagged(arriving, (0x8100, 0)),
              tagged(arriving, (0x88A8, 7), (0x8100, 9))]
    outward = [leaving, tagged(leaving, (0x8100, 5))]
    net.send("far", inward)
    net.send("near", outward)
    metrics = net.scrape_when(running, lambda m: m.sum("rocesniff_packets_total") == 6)
    assert [metrics.sum("rocesniff_icrc_checks_total", result="good", direction=way) for way in ("rx", "tx")] == [4, 2]
    running.stop()
    (path,) = running.files()
    assert path.name.startswith("near-p1-")
    assert [frame for _, frame in read_pcap(path.read_bytes())] == inward + outward
    assert "promiscuity 0" in net.ip("link show near")


def test_loopback_frames_count_once_and_a_stop_loses_none(daemon, net):
    running = capturing(daemon, net, "lo", "--no-files")
    net.send("lo", [roce("192.0.2.8", "192.0.2.9", 5, psn) for psn in range(100)])
    assert running.stop()["packets"] == 100


def test_the_kernels_drops_are_counted(daemon, net):
    running = capturing(daemon, net, "near", "--no-files")
    running.process.send_signal(signal.SIGSTOP)
    net.send("near", [roce("192.0.2.1", "192.0.2.2", 5, 1, body=bytes(4096))], times=25_000)
    running.process.send_signal(signal.SIGCONT)

    def dropped(metrics):
        return metrics.sum("rocesniff_dropped_frames_total", stage="source")

    assert dropped(net.scrape_when(running, lambda m: m.sum("rocesniff_packets_total") + dropped(m) == 25_000)) > 5000


@pytest.mark.parametrize("fault", ["link set far down", "link set near down", "link del near"])
def test_capture_resumes_when_the_interface_does(daemon, net, fault):
    running = capturing(daemon, net, "near", "--no-files", "--reopen-delay", "20ms")
    net.ip(fault)
    net.scrape_when(running, lambda m: not is_up(m))
    if "del" in fault:
        net.add_pair()
    else:
        net.ip(fault.replace("down", "up"))
    net.scrape_when(running, is_up)
    net.send("far", [roce("192.0.2.2", "192.0.2.1", 5, 1)])
    assert running.stop()["packets"] == 1


def test_an_interface_is_found_by_its_alternative_name(daemon, net):
    net.ip("link property add dev near altname enp1s0f0")
    running = capturing(daemon, net, "enp1s0f0", "--no-files")
    net.send("far", [roce("192.0.2.2", "192.0.2.1", 5, 1)])
    net.scrape_when(running, lambda m: m.sum("rocesniff_packets_total", device="near", direction="rx") == 1)


def test_a_soft_roce_device_lends_its_name(daemon, net, tmp_path):
    (tmp_path / "sys/class/infiniband/rxe7").mkdir(parents=True)
    (tmp_path / "sys/class/infiniband/rxe7/parent").write_text("near\n")
    running = daemon("--iface", "near", "--no-files", wrapper=net.enter, env={"SYSFS_PATH": str(tmp_path / "sys")})
    assert net.scrape_when(running, is_up).sum("rocesniff_capture_up", device="rxe7") == 1


@pytest.mark.parametrize(
    "interface, wrapper, message",
    [("naer", [], "no such interface; this host has .*near"), ("near", ["setpriv", "--bounding-set=-net_raw"], "CAP_NET_RAW")],
)
def test_says_why_it_cannot_capture(daemon, net, interface, wrapper, message):
    daemon("--iface", interface, "--no-files", wrapper=[*net.enter, *wrapper], ready=False).wait_for_log(message)
