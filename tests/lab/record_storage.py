"""Records Linux's NVMe-oF and NFS over Soft-RoCE into tests/storage/recordings. Guest a is the client, b the target.

Each scenario gives NAME.client.pcap.zst, NAME.target.pcap.zst and an entry in truth.json, which holds what the
client's kernel counted and logged. Arguments name the scenarios to record again; the default is all.
"""

import json
import re
import shutil
import sys
from contextlib import ExitStack, contextmanager

from guests import Guest, Image
from harness import ROOT, run
from switch import Switch

WORK = ROOT / "build-lab"
RECORDINGS = ROOT / "tests/storage/recordings"
# The privacy tests look for this word in everything that the product writes.
SECRET = "hushhush"
NQN = f"nqn.2024-01.example:{SECRET}"
SECTORS = 32768
TABLES = {"healthy": "linear /dev/ram0 0", "slow": "delay /dev/ram0 0 0 /dev/ram0 0 1500", "failing": "error"}
DMSETUP = "DM_DISABLE_UDEV=1 dmsetup"

SERVE = f"""
modprobe -a nvmet-rdma brd dm-delay rpcrdma nfsd ext4
{DMSETUP} create disk --table '0 {SECTORS} {TABLES["healthy"]}'
mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
cd /sys/kernel/config/nvmet
mkdir subsystems/{NQN} subsystems/{NQN}/namespaces/1 ports/1
echo 1 >subsystems/{NQN}/attr_allow_any_host
echo -n /dev/dm-0 >subsystems/{NQN}/namespaces/1/device_path
cd ports/1
echo rdma >addr_trtype; echo ipv4 >addr_adrfam; echo 10.77.1.2 >addr_traddr; echo 4420 >addr_trsvcid
ln -s /sys/kernel/config/nvmet/subsystems/{NQN} subsystems/
"""
EXPORT = f"""
mkfs.ext4 -q -F -O ^has_journal -E lazy_itable_init=0 /dev/dm-0
mkdir -p /run/export; mount -o noatime,errors=continue /dev/dm-0 /run/export
dd if=/dev/zero of=/run/export/{SECRET} bs=64k count=4 conv=fsync
mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
mkdir -p /run/rpcbind; pidof rpcbind || rpcbind
exportfs -o rw,sync,fsid=0,insecure,no_root_squash,no_subtree_check 10.77.1.1:/run/export
rpc.mountd; rpc.nfsd -G 10 --rdma=20049 4
"""


class Lab:
    def __init__(self, client, target, switch):
        self.client, self.target, self.switch = client, target, switch
        self.truth = {}
        self.path = None

    def disk(self, table):
        self.target.run(f"{DMSETUP} reload disk --table '0 {SECTORS} {TABLES[table]}'; {DMSETUP} resume --nolockfs disk")

    @contextmanager
    def stuck_disk(self):
        self.target.run(f"{DMSETUP} suspend --nolockfs disk")
        yield
        self.target.run(f"{DMSETUP} resume disk")

    def read(self, size, count, status=0):
        self.client.run(f"dd if={self.path} of=/dev/null iflag=direct bs={size} count={count}", status)

    def write(self, size, count):
        self.client.run(f"dd if=/dev/zero of={self.path} oflag=direct conv=notrunc bs={size} count={count}")

    def exercise(self):
        self.read("4k", 12)
        self.write("4k", 8)
        self.read("32k", 2)
        self.write("32k", 2)

    @contextmanager
    def recording(self, name):
        ends = {"client": self.client, "target": self.target}
        tcpdump = "exec tcpdump -i eth0 -Z root -B 32768 --immediate-mode -w /run/capture.pcap udp port 4791"
        jobs = [guest.start(tcpdump) for guest in ends.values()]
        for job in jobs:
            job.wait_for_message("listening on")
        self.client.run("dmesg --clear")
        self.truth = {"dropped": 0}
        yield
        self.truth["log"] = re.findall(r"(?m)^.*(?:timeout|I/O error|not responding).*$", self.client.run("dmesg -t"))
        for job, (end, guest) in zip(jobs, ends.items()):
            job.stop()
            assert "\n0 packets dropped by kernel" in job.stderr
            guest.run("cp /run/capture.pcap /lab/")
            run("zstd", "-19", "-f", guest.share / "capture.pcap", "-o", RECORDINGS / f"{name}.{end}.pcap.zst")
        path = RECORDINGS / "truth.json"
        known = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps({**known, name: self.truth}, indent=1, sort_keys=True) + "\n")

    @contextmanager
    def nvme(self):
        self.client.run(f"modprobe nvme-rdma; nvme connect -t rdma -a {self.target.address} -s 4420 -n {NQN} -Q 16 -i 1")
        self.client.until("test -b /dev/nvme0n1")
        self.path = "/dev/nvme0n1"
        yield
        # With native multipath, the hidden path device is the one that counts. Its writes include the flushes.
        stat = [int(n) for n in self.client.run("cat /sys/block/nvme0c*n1/stat || cat /sys/block/nvme0n1/stat").split()]
        self.truth["block"] = {"reads": stat[0], "read_bytes": stat[2] * 512, "writes": stat[4],
                               "write_bytes": stat[6] * 512, "flushes": stat[15]}
        self.client.run(f"nvme disconnect -n {NQN}")

    @contextmanager
    def nfs(self, version):
        export = "/run/export" if version == "3" else "/"
        options = f"vers={version},proto=rdma,port=20049,nolock,timeo=30,retrans=1"
        self.client.run(f"modprobe rpcrdma; mkdir -p /run/nfs; mount -t nfs -o {options} {self.target.address}:{export} /run/nfs")
        self.path = f"/run/nfs/{SECRET}"
        yield
        rows = re.findall(r"(?m)^\s+([A-Z_]+): (\d+) (\d+)(?: \d+){6} (\d+)$", self.client.run("cat /proc/self/mountstats"))
        self.truth["mountstats"] = {name: {"calls": int(calls), "sent": int(sent), "errors": int(errors)}
                                    for name, calls, sent, errors in rows if int(calls)}
        self.client.run("umount /run/nfs")


def healthy(lab):
    lab.exercise()
    lab.client.run(f"sync {lab.path}; ls {lab.path}-absent || true")


def slow(lab):
    lab.exercise()
    lab.disk("slow")
    lab.write("4k", 2)
    lab.write("32k", 1)
    lab.disk("healthy")
    lab.read("4k", 2)


def failing(lab):
    lab.exercise()
    lab.target.run("sync; echo 1 >/proc/sys/vm/drop_caches")
    lab.disk("failing")
    for _ in range(3):
        lab.read("4k", 1, status=1)
    lab.disk("healthy")


def stuck(lab):
    lab.exercise()
    lab.target.run("sync; echo 1 >/proc/sys/vm/drop_caches")
    with lab.stuck_disk():
        job = lab.client.start(f"dd if={lab.path} of=/dev/null iflag=direct bs=4k count=1")
        # NVMe gives up after 30 s. NFS over RDMA waits for 60 s or more, which is longer than it needs to.
        lab.client.run("for _ in {1..40}; do dmesg | grep -E 'timeout|not responding' && break; sleep 1; done"
                       if "nvme" in lab.path else "sleep 12")
    job.wait(status=None)


def lossy(lab):
    lab.exercise()
    # A command, a packet of its data, and its completion. Only a timeout repairs the first and the last.
    for act, drops in [(lab.read, {"a": {1}}), (lab.read, {"b": {3}}), (lab.read, {"b": {6}}), (lab.write, {"a": {2}})]:
        traffic = lab.switch.begin(**drops)
        act("4k", 1)
        lab.truth["dropped"] += len(traffic.dropped)
    lab.switch.begin()
    lab.read("4k", 2)


def record(lab, wanted):
    def each(protocol, connection, scenarios):
        for scenario in scenarios:
            name = f"{protocol}-{scenario.__name__}"
            if not wanted or name in wanted:
                print(name, flush=True)
                with lab.recording(name), connection():
                    scenario(lab)

    namespace = f"/sys/kernel/config/nvmet/subsystems/{NQN}/namespaces/1/enable"
    lab.target.run(f"{SERVE}\necho 1 >{namespace}")
    # Both would number their QPs alike, which hides any mix-up of the two ends.
    lab.client.run("for _ in 1 2 3; do ibv_rc_pingpong -g 1 -n 1 127.0.0.1 || true; done")
    each("nvme", lab.nvme, [healthy, slow, failing, lossy, stuck])
    lab.target.run(f"echo 0 >{namespace}\n{EXPORT}")
    each("nfs3", lambda: lab.nfs("3"), [healthy, slow, failing, lossy, stuck])
    each("nfs4", lambda: lab.nfs("4.2"), [healthy, failing])


def main():
    share = WORK / "share"
    shutil.rmtree(share, ignore_errors=True)
    (share / "jobs").mkdir(parents=True)
    RECORDINGS.mkdir(parents=True, exist_ok=True)
    image = Image(WORK)
    switch = Switch()
    with ExitStack() as running:
        guests = [Guest(name, image, share, wire) for name, wire in switch.guest_ends.items()]
        for guest in guests:
            running.callback(guest.power_off)
        for guest in guests:
            guest.wait_until_booted()
        record(Lab(*guests, switch), sys.argv[1:])


if __name__ == "__main__":
    main()
