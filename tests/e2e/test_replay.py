"""A capture kept whole replays with tcpreplay."""

import os
import subprocess

from harness import PATIENCE, ROCESNIFFD, needs_root, run
from made_captures import conversation, read_pcap, timed, write_pcap


@needs_root
def test_a_whole_capture_replays_onto_a_veth(tmp_path):
    records = timed(conversation(1, 20, lose={5}))
    kept, heard = tmp_path / "kept.pcap", tmp_path / "heard.pcap"
    source = write_pcap(tmp_path / "in.pcap", records)
    run(ROCESNIFFD, "-r", source, "-s", 0, "-w", kept, "--listen", "off", "--control", tmp_path / "control.sock")

    # The veth lives in a network namespace that ends with the listener.
    veth = "ip link add near type veth peer name far && ip link set near up && ip link set far up"
    listen = f'exec tcpdump -Z root -i far --nano -s 256 -c {len(records)} -w "$0" udp port 4791'
    with subprocess.Popen(["unshare", "-n", "sh", "-c", f"{veth} && {listen}", heard], stderr=subprocess.PIPE, text=True) as listener:
        try:
            assert "listening on far" in listener.stderr.readline()
            assert os.readlink(f"/proc/{listener.pid}/ns/net") != os.readlink("/proc/self/ns/net")
            run("nsenter", "-t", listener.pid, "-n", "tcpreplay", "-i", "near", kept)
            assert listener.wait(PATIENCE) == 0
        finally:
            listener.kill()
    assert [frame for _, frame in read_pcap(heard.read_bytes())] == [frame for _, frame in records]
