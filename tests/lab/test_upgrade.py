"""The package's later life. This file sorts last, and must: it leaves the package purged."""

import re

from harness import run
from service import CONFIG, DROP_INS, run_workload

CAPTURES = "/var/lib/rocesniffd"


def make_next_version(package, output, scratch):
    tree = scratch / "package"
    run("dpkg-deb", "--raw-extract", package, tree)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
    run("dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, output)


def test_upgrade_and_purge_keep_the_captures(lab, service, tmp_path):
    run_workload(lab, "rping")
    service.scrape_when(lambda m: m.sum("rocesniff_written_packets_total") > 0, "written packets")
    pid, settings = service.property("MainPID"), lab.b.run(f"cat {CONFIG}")
    make_next_version(lab.share / "rocesniff.deb", lab.share / "upgrade.deb", tmp_path)
    lab.b.run("dpkg --no-triggers --force-confdef --install upgrade.deb")
    assert service.property("ActiveState") == "active"
    assert service.property("MainPID") != pid
    assert lab.b.run(f"cat {CONFIG}") == settings

    checksums = f"cd {CAPTURES}; find -name '*.pcap' | sort | xargs -r md5sum"
    captures = lab.b.run(checksums)
    assert captures
    lab.b.run(f"rm -r {DROP_INS}; dpkg --no-triggers --purge rocesniff")
    assert lab.b.run(checksums) == captures
    assert service.property("MainPID") == "0"
    places = "/etc/rocesniffd /etc/systemd/system/*/rocesniff* /run/rocesniffd /usr/{bin,lib,share}/rocesniff*"
    assert lab.b.run(f"ls -d {places}", status=None) == ""
