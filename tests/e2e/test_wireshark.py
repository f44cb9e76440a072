"""The Wireshark profile, on header-only files as the daemon writes them."""

import os
import shutil
import struct

from harness import ROOT, run
from made_captures import ACK, roce, timed, write_pcap


def test_the_profile_shows_and_colours_what_matters(daemon, tmp_path):
    def answer(psn, syndrome):
        return roce("192.0.2.2", "192.0.2.1", 0x100, psn, ACK, struct.pack(">I", syndrome << 24))

    frames = [roce("192.0.2.1", "192.0.2.2", 0x200, 7), roce("192.0.2.1", "192.0.2.2", 0x200, 8, tos=3)]
    frames += [answer(7, 0x1F), answer(8, 0x60), answer(8, 0x21), answer(8, 0x62), roce("192.0.2.2", "192.0.2.1", 0x100, 0, 0x81, bytes(16))]
    sniffer = daemon("-r", write_pcap(tmp_path / "in.pcap", timed(frames)))
    sniffer.wait()
    shutil.copytree(ROOT / "tools/wireshark/rocesniff", tmp_path / "wireshark/profiles/rocesniff")

    def tshark(*flags):
        result = run("tshark", "-C", "rocesniff", "-n", "-r", *sniffer.files(), *flags, env=os.environ | {"WIRESHARK_CONFIG_DIR": str(tmp_path / "wireshark")})
        assert not [line for line in result.stderr.splitlines() if "root" not in line]
        return result.stdout.splitlines()

    colours = tshark("--color", "-T", "fields", "-e", "frame.coloring_rule.name")
    assert colours == ["", "CE mark", "ACK", "Sequence NAK", "RNR NAK", "Fatal NAK", "CNP"]
    rows = [[cell.strip() for cell in line.split("\t")][-7:] for line in tshark("-T", "tabs")]
    assert "SEND Only" in rows[0][0] and rows[0][1:3] == ["0x000200", "7"] and rows[1][5] == "Congestion Experienced"
    assert rows[3][1:5] == ["0x000100", "8", "Nak", "PSN Sequence Error"] and rows[5][4] == "Remote Access Error"
    for button, count in zip((ROOT / "tools/wireshark/rocesniff/dfilter_buttons").read_text().splitlines(), (3, 1, 1, 0), strict=True):
        assert len(tshark("-Y", button.split('","')[2])) == count
