"""The installed library, as a program outside the tree meets it."""

import re
import shutil
import struct

import pytest
from harness import BUILD, ROOT, run

EXAMPLE = ROOT / "docs" / "example"


@pytest.fixture(scope="module")
def output_of(tmp_path_factory):
    """Builds a source file as the example is built, and runs it."""
    if re.search(r"^ROCESNIFF_SANITIZE:STRING=.", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE):
        pytest.skip("a sanitized library links only into sanitized programs")
    folder = tmp_path_factory.mktemp("outside")
    run("cmake", "--install", BUILD, "--component", "library", "--prefix", folder / "prefix")
    shutil.copytree(EXAMPLE, folder / "source")
    run("cmake", "-GNinja", "-S", folder / "source", "-B", folder, f"-DCMAKE_PREFIX_PATH={folder / 'prefix'}")

    def build_and_run(source):
        shutil.copyfile(source, folder / "source" / "example.cpp")
        run("cmake", "--build", folder, "--clean-first")
        return run(folder / "example").stdout

    return build_and_run


def test_the_manuals_example_runs(output_of):
    assert (EXAMPLE / "example.cpp").read_text() in (ROOT / "docs" / "library.md").read_text()
    assert output_of(EXAMPLE / "example.cpp") == "CNP 0x00012a good\n"


def test_built_packets_equal_scapys(output_of):
    from scapy.contrib.roce import AETH, BTH, cnp
    from scapy.layers.inet import IP, UDP
    from scapy.layers.l2 import Dot1Q, Ether

    ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    ip = IP(src="192.0.2.1", dst="192.0.2.2", tos=106, id=0x1234, flags="DF") / UDP(sport=0xC000, dport=4791, chksum=0)
    bth = dict(solicited=1, migreq=1, padcount=3, version=1, pkey=0x8001, fecn=1, resv6=0x10, dqpn=0xABCDEF, ackreq=1, resv7=5, psn=0xFFFFFE)
    headers = {
        0x04: b"",
        0x0B: struct.pack(">QIII", 0x1000, 0x33, 5, 0x44),
        0x10: bytes(AETH(syndrome=0x60, msn=9)),
        0x65: struct.pack(">III", 0x11, 0x22, 0x44),
        0xE0: b"",
    }
    transports = [BTH(opcode=opcode, **bth) / (after + b"\1\2\3\4\5\0\0\0") for opcode, after in headers.items()]
    links = (ethernet, ethernet / Dot1Q(prio=3, vlan=100))
    expected = [bytes(link / ip / transport).hex() for link in links for transport in (*transports, cnp(0x12A))]
    assert output_of(ROOT / "tests" / "e2e" / "example" / "print_built.cpp").split() == expected
