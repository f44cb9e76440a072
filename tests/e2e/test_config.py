"""Flags and the configuration file."""

import signal

import pytest
from harness import ROCESNIFFD, ROOT, run, wait_for

SAMPLE = "# A comment\ndev = mlx5_0, mlx5_1\nno-files\nmax-qp-series = 3  # few\nmute = congestion\n"


def check(tmp_path, content, *flags, status=0):
    path = tmp_path / "test.conf"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return run(ROCESNIFFD, "--config", path, "--check-config", *flags, status=status, cwd=tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE.encode(),
        b"\xef\xbb\xbf" + SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace(" ", "\u00a0").replace("\n", " \t\n  ").encode(),
        b'DEV=["mlx5_0", "mlx5_1"]\nno_files = true\n--max-qp-series = "3"',
        b"dev = all ; every port\nexclude = mlx5_2 mlx5_9\nno-files ; quiet\nmax-qp-series = 3 ; few",
    ],
    ids=["plain", "bom-crlf", "stray-spaces", "toml-like", "ini-like"],
)
def test_a_file_means_the_same_however_it_was_saved(daemon, tmp_path, content):
    (tmp_path / "test.conf").write_bytes(content)
    sniffer = daemon("--config", tmp_path / "test.conf", sim=["--devices", "3"])
    metrics = sniffer.scrape_when("rocesniff_qp_packets_total", 50, qp="other")
    assert [labels["device"] for labels, _ in metrics.series("rocesniff_capture_up")] == ["mlx5_0", "mlx5_1"]
    assert sum(labels["qp"] != "other" for labels, _ in metrics.series("rocesniff_qp_packets_total")) <= 3
    assert not sniffer.dir.exists()


@pytest.mark.parametrize(
    "content",
    [SAMPLE.encode("utf-16"), SAMPLE.encode("utf-16-le"), "dir = /srv/données".encode("latin-1"), b"# all\rno-files\r"],
    ids=["utf-16", "utf-16-no-bom", "latin-1", "cr"],
)
def test_a_file_in_another_encoding_is_refused_as_such(tmp_path, content):
    (tmp_path / "test.conf").write_bytes(content)
    message = run(ROCESNIFFD, "--check-config", "--config", tmp_path / "test.conf", status=2).stderr
    assert "test.conf:1:" in message and "Save the file as UTF-8" in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rotate-sise = 1G", "test.conf:3: there is no setting 'rotate-sise'. Did you mean 'rotate-size'?"),
        ("rotate-size = big", "test.conf:3: rotate-size: 'big' is not a size"),
        ("rotate-size 1G", "test.conf:3: the = is missing"),
        ('dir = "/a', "test.conf:3: the quote is not closed"),
        ("dir =", "test.conf:3: dir: it needs a value"),
        ("dir = ~/captures", "test.conf:3: dir: only a shell knows what ~ means"),
        ("dev = ,", "test.conf:3: dev: it needs a value"),
        ("disk-budget = 4", "test.conf:3: disk-budget: the disk budget is 4 B, and must be at least 4 KiB"),
        ("journal-size = 1", "test.conf:3: journal-size:"),
        ("filter = hots 1", "test.conf:3: filter:"),
        ("cpu-budget = 1,5", "test.conf:3: cpu-budget: '1,5' is not a number"),
        ("mute = nothing_known", "test.conf:3: mute:"),
        ("\x1b[2J = 1", "no setting '\\x1b[2J'"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line, message):
    assert message in check(tmp_path, f"# one\r\n\r\n{line}\r\n", status=2).stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--no-such-flag"],
        ["--workers", "-1"],
        ["--mode", "fast"],
        ["-w", "x", "--no-files"],
        ["-r", "x", "--dev", "mlx5_0"],
        ["--listen", "nowhere"],
        ["--cpus", "4-2"],
        ["udp", "porrt", "1"],
        ["--config", "/no/such/file"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_with_2_and_touches_nothing(tmp_path, flags):
    result = run(ROCESNIFFD, *flags, status=2, cwd=tmp_path)
    assert result.stderr.startswith("rocesniffd: error: ") and not result.stdout
    assert not list(tmp_path.iterdir())


def test_flags_win_over_the_file(daemon, tmp_path):
    (tmp_path / "test.conf").write_text("dev = all\ncount = 5\nno-files = on\n")
    sniffer = daemon("--config", tmp_path / "test.conf", "--dev", "mlx5_1", "-c", "7", "-w", "one.pcap", sim=["--devices", "2"])
    assert sniffer.wait()["written"] == 7


def test_a_copy_budget_that_may_be_meant_in_bits_draws_a_warning(tmp_path):
    assert "85.9 Gb/s. Write 10Gb/s for bits" in check(tmp_path, "copy-budget = 10G").stderr
    assert not check(tmp_path, "copy-budget = 10Gb/s").stderr


def test_the_packaged_file_is_valid(tmp_path):
    assert "valid" in check(tmp_path, (ROOT / "systemd" / "rocesniffd.conf").read_text()).stdout


@pytest.mark.sanitize
def test_sighup_rotates_and_reloads_and_a_bad_file_changes_nothing(daemon, tmp_path):
    config = tmp_path / "test.conf"
    config.write_text("slice = 192\n")
    sniffer = daemon("--config", config, sim=[])
    sniffer.scrape_when("rocesniff_written_packets_total", 1)

    config.write_text("filtre = tcp\n")
    sniffer.process.send_signal(signal.SIGHUP)
    sniffer.wait_for_log("test.conf:1.*\n.*stay as they were")
    wait_for(sniffer.files, "a closed file")
    assert sniffer.scrape().sum("rocesniff_skipped_packets_total") == 0

    config.write_text("filter = tcp\nslice = 256\n")
    sniffer.process.send_signal(signal.SIGHUP)
    sniffer.wait_for_log("only a restart applies the change to: slice")
    sniffer.scrape_when("rocesniff_skipped_packets_total", 1)
    sniffer.stop()
