"""The unit, `cmake --install`, the .deb and what they carry. tests/lab runs them under a real systemd."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROCESNIFFD, ROOT, needs_root, rocesniff, run

pytestmark = pytest.mark.xdist_group("install")
UNIT = ROOT / "systemd/rocesniffd.service"
CONFIG = ROOT / "systemd/rocesniffd.conf"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def flags_in(help_text):
    return set(re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", help_text))


def test_the_unit_is_hardened():
    output = run("systemd-analyze", "security", "--offline=true", UNIT).stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", output)[1]) <= 2.5


def test_the_installed_unit_names_the_installed_files(prefix):
    unit = prefix / "lib/systemd/system/rocesniffd.service"
    assert "rocesniffd" not in run("systemd-analyze", "verify", "--man=no", unit).stderr
    command = re.search(r"ExecReload=(.*--check-config)", unit.read_text())[1].split()
    assert command[0] == str(prefix / "bin/rocesniffd")
    run(*command)


def test_every_commented_setting_is_valid(tmp_path):
    settings = re.findall(r"(?m)^#([a-z-]+ = .*)", CONFIG.read_text())
    assert len(settings) > 10
    (tmp_path / "all.conf").write_text(CONFIG.read_text() + "\n".join(settings))
    run(ROCESNIFFD, "--config", tmp_path / "all.conf", "--check-config")


def test_installing_again_keeps_the_settings(prefix):
    config = prefix / "etc/rocesniffd/rocesniffd.conf"
    config.write_text("dev = mlx5_3\n")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    assert config.read_text() == "dev = mlx5_3\n"


def test_the_installed_programs_capture(prefix, tmp_path):
    simnic, daemon, tool = (prefix / "bin" / name for name in ("simnic", "rocesniffd", "rocesniff"))
    run(simnic, "--load", "--", daemon, "-c", 100, "--listen", "off", "--control", "off", "-w", "x.pcap", cwd=tmp_path)
    assert len(run(tool, "read", tmp_path / "x.pcap").stdout.splitlines()) == 100


def test_man_pages_cover_every_subcommand_and_flag(prefix):
    subcommands = re.findall(r"(?m)^  ([a-z]+)", rocesniff("--help").stdout.partition("Subcommands:")[2].split("\n\n")[0])
    assert "mads" in subcommands
    helps = {f"man1/rocesniff-{name}.1": rocesniff(name, "--help").stdout for name in subcommands}
    for page, help_text in (helps | {"man8/rocesniffd.8": run(ROCESNIFFD, "--help").stdout}).items():
        rendered = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man" / page)
        assert rendered.stderr == ""
        assert flags_in(help_text) <= set(re.findall(r"--[\w-]+", rendered.stdout)), page


def test_a_man_page_gives_each_default_after_its_text(prefix):
    page = run("groff", "-man", "-Tascii", "-P-cbou", prefix / "share/man/man1/rocesniff-gen-packet.1").stdout
    assert "--encap rocev2|rocev1|ib The framing. Default: rocev2 --src ADDRESS The sender." in " ".join(page.split())


@pytest.mark.parametrize("line, offered", [
    ("rocesniff ma", ["mads"]),
    ("rocesniff mads --j", ["--json"]),
    ("rocesniff gen sc", ["scenario"]),
    ("rocesniffd --mode h", ["headers"]),
    ("rocesniffd --guard on --rotate-", ["--rotate-size", "--rotate-time"]),
])
def test_bash_completes(prefix, line, offered):
    program = line.split()[0]
    script = f'. "$0"; COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}; _{program}; echo "${{COMPREPLY[@]}}"'
    assert run("bash", "-c", script, prefix / "share/bash-completion/completions" / program).stdout.split() == offered


def test_the_prometheus_example_is_valid(prefix):
    run("promtool", "check", "config", "--syntax-only", prefix / "share/rocesniff/examples/prometheus-discovery.yml")


def test_the_slurm_epilog_never_fails_a_node(prefix):
    run(prefix / "share/rocesniff/examples/slurm-epilog.sh", env={"SLURM_JOB_ID": "77", "PATH": str(prefix / "bin")})


@needs_root
def test_the_deb_installs_and_purges_and_keeps_captures(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd")
    (package,) = tmp_path.glob("*.deb")
    assert {"libibverbs1", "procps"} <= set(re.split(r"[ ,]", run("dpkg-deb", "--field", package, "Depends").stdout.strip()))
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    (root / "var/lib/dpkg/status").touch()
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--force-depends", "--force-script-chrootless"]

    run(*dpkg, "--install", package)
    assert (root / "etc/passwd").read_text().startswith("rocesniff:")
    assert os.path.islink(root / "etc/systemd/system/multi-user.target.wants/rocesniffd.service")
    assert (root / "usr/share/man/man8/rocesniffd.8.gz").exists()
    assert (root / "usr/lib/systemd/system/rocesniffd.service").read_text() == UNIT.read_text()

    capture = root / "var/lib/rocesniffd/mlx5_0-p1-20260102T030405.000000Z.pcap"
    capture.parent.mkdir()
    capture.touch()
    (capture.parent / ".paused").touch()
    run(*dpkg, "--purge", "rocesniff")
    assert set(root.rglob("*rocesniff*")) == {capture.parent}
    assert list(capture.parent.iterdir()) == [capture]


@needs_root
def test_run_under_sudo_builds_as_the_user_and_captures_as_root():
    with tempfile.TemporaryDirectory() as folder:  # Other users cannot enter tmp_path.
        checkout = Path(folder)
        for name, script in {"tools/setup": "", "cmake": "echo cmake $(id -un) >&2", "build/bin/rocesniffd": "id -un"}.items():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (checkout / name).write_text(f"#!/bin/sh\n{script}\n")
            (checkout / name).chmod(0o755)
        shutil.copy(ROOT / "tools/run", checkout / "tools")
        shutil.chown(checkout, "nobody")
        sudo = {"SUDO_USER": "nobody", "SUDO_UID": str(checkout.stat().st_uid), "PATH": f"{checkout}:/usr/sbin:/usr/bin"}
        result = run(checkout / "tools/run", "--dev", "mlx5_0", env=sudo)
        assert (result.stderr, result.stdout) == ("cmake nobody\n" * 2, "root\n")
