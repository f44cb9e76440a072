"""The packaged service in a guest, and the traffic that it watches."""

import json

from harness import Metrics

CONFIG = "/etc/rocesniffd/rocesniffd.conf"
PACKAGED_CONFIG = "/usr/share/rocesniff/examples/rocesniffd.conf"
DROP_INS = "/etc/systemd/system/rocesniffd.service.d"
# An ACK timeout of 4 s: emulation must not cause resends of its own.
PERFTEST = "--gid-index 1 --qp-timeout 20 --CPU-freq --size 4096 --iters 50 --tx-depth 4"
WORKLOADS = {
    "rping": ("rping -s -C 20", "rping -c -C 20 -a"),
    **{name: (f"{name} {PERFTEST}",) * 2 for name in ("ib_write_bw", "ib_read_bw", "ib_send_bw")},
}


def start_server(lab, command):
    server = lab.b.start(f"exec {command}")
    lab.b.until("rdma resource show cm_id | grep -q LISTEN" if command.startswith("rping") else "ss -Hltn | grep -q :18515")
    return server


def run_workload(lab, name):
    """From guest a to guest b."""
    server_command, client_command = WORKLOADS[name]
    server = start_server(lab, server_command)
    lab.a.run(f"{client_command} {lab.b.address}")
    server.wait()


def kernel_counters(guest):
    lines = guest.run("cd /sys/class/infiniband/rxe0/ports/1/hw_counters; grep . *").split()
    return {name: int(value) for name, value in (line.split(":") for line in lines)}


class Service:
    def __init__(self, guest):
        self.guest = guest

    def restart_with(self, *settings, drop_in=""):
        """The packaged settings and these, on eth0: Soft-RoCE has no sniffer rule."""
        lines = "\n".join(["iface = eth0", *settings])
        self.guest.run(f"""
            grep -v '^dev = ' {PACKAGED_CONFIG} >{CONFIG}
            echo '{lines}' >>{CONFIG}
            rm -f /var/lib/rocesniffd/.paused
            mkdir -p {DROP_INS}
            if [ "$(cat {DROP_INS}/lab.conf 2>/dev/null)" != '{drop_in}' ]; then
              echo '{drop_in}' >{DROP_INS}/lab.conf
              systemctl daemon-reload
            fi
            systemctl restart rocesniffd || {{ journalctl -u rocesniffd -n 20; false; }}""")
        self.scrape_when(lambda metrics: metrics.sum("rocesniff_capture_up") == 1, "the capture to start")

    def property(self, name):
        return self.guest.run(f"systemctl show --value --property {name} rocesniffd").strip()

    def log(self):
        return self.guest.run("journalctl --unit rocesniffd --output cat")

    def get(self, path):
        """The status and the body. bash alone starts far sooner than curl under emulation."""
        reply = self.guest.run(f"exec 3<>/dev/tcp/127.0.0.1/9791; printf 'GET {path} HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3")
        head, _, body = reply.partition("\n\n")
        return int(head.split()[1]), body

    def scrape(self):
        return Metrics(self.get("/metrics")[1])

    def scrape_when(self, condition, what):
        return self.guest.wait_for(lambda: condition(metrics := self.scrape()) and metrics, what)

    def objects(self, subcommand):
        return [json.loads(line) for line in self.guest.run(f"rocesniff {subcommand} --json").splitlines()]
