"""The forms of `rocesniff report`: text, JSON and the page."""

import gzip
import html
import json
import os
import re
import subprocess

import pytest
from harness import CAPTURES, CHROMIUM, CHROMIUM_FLAGS, needs_captures, report, rocesniff, run, tshark
from made_captures import conversation, timed, write_pcap

# Added to the page: reports what Chart.js has drawn.
PROBE = """<script>
const drawn = {};
for (const canvas of document.querySelectorAll("canvas")) {
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  const series = Chart.getChart(canvas).data.datasets.map((set) => [set.label, set.data]);
  drawn[canvas.id] = { inked: pixels.some((value) => value > 0), series: Object.fromEntries(series) };
}
const plot = Chart.getChart("psn0");
const box = plot.canvas.getBoundingClientRect();
const drag = (from, to) => {
  for (const [type, x] of [["pointerdown", from], ["pointerup", to]]) {
    plot.canvas.dispatchEvent(new PointerEvent(type, { clientX: box.left + x, clientY: box.top + 100 }));
  }
  return plot.scales.x.max - plot.scales.x.min;
};
const spans = [plot.scales.x.max - plot.scales.x.min, drag(200, 250), drag(200, 200)];
const heading = document.querySelector("header").textContent;
document.body.textContent = JSON.stringify({ drawn, spans, heading, images: document.images.length });
</script>"""


@pytest.fixture(scope="module")
def lossy(tmp_path_factory):
    """Sixty healthy connections, and one whose PSNs wrap and that loses two packets."""
    healthy = [conversation(n, 20) for n in range(1, 61)]
    records = timed(conversation(0, 3000, lose={2000, 2500}, first_psn=0xFFFF00), *healthy)
    return write_pcap(tmp_path_factory.mktemp("report") / "lossy.pcap", records)


def test_json_names_the_suffering_connection_and_its_frames(lossy):
    result = report(lossy)
    totals, finding = result["totals"], result["findings"][0]
    assert (result["verdict"], len(result["connections"])) == ("warning", 61)
    assert (totals["packets"], totals["payload_bytes"], totals["seq_naks"], totals["resent"]) == (8406, 16800, 2, 4)
    connection = result["connections"][finding["connection"]]
    assert (connection["a"], connection["b"]) == ({"address": "192.0.2.1", "qp": 256}, {"address": "192.0.2.10", "qp": 512})
    assert (finding["kind"], finding["where"], connection["service"]) == ("packet_loss", "after_capture", None)
    naks = tshark(lossy, "frame.number", display_filter="infiniband.aeth.syndrome == 0x60")
    assert int(naks[0][0]) in finding["frames"]


def test_text_is_a_verdict_then_findings_then_connections_on_one_screen(lossy):
    text = rocesniff("report", lossy).stdout
    lines = text.splitlines()
    assert lines[0].startswith("Warning") and "packet_loss" in lines[0]
    assert text.index("Findings") < text.index("Connections")
    assert len(lines) <= 40 and max(map(len, lines)) <= 120 and "\x1b" not in text
    assert re.search(r"^ +1 +192.0.2.1 QP 0x000100 +192.0.2.10 QP 0x000200 ", text, re.MULTILINE)
    assert rocesniff("report", "--all", lossy).stdout.count(" RC ") == 61


def test_findings_can_be_muted_or_given_a_threshold(lossy):
    assert report(lossy, "--mute", "packet_loss")["verdict"] == "healthy"
    assert report(lossy, "--mute", "packet_loss@192.0.2.11")["verdict"] == "warning"
    assert report(lossy, "--threshold", "loss_events=3")["verdict"] == "healthy"
    for flags in (("--mute", "nonsense"), ("--threshold", "nonsense=1"), ("--local-net", "nonsense")):
        assert "nonsense" in rocesniff("report", lossy, *flags, status=2).stderr


def test_among_several_files_a_finding_names_the_one_that_shows_it(tmp_path):
    records = timed(conversation(0, 100, lose={60}))
    write_pcap(tmp_path / "a.pcap", records[:100])
    second = write_pcap(tmp_path / "b.pcap", records[100:])
    finding = report(tmp_path)["findings"][0]
    assert 123 in finding["frames"] and {"file": str(second), "frame": 23} in finding["frames_in_files"]
    assert f" of {second}" in " ".join(rocesniff("report", tmp_path).stdout.split())


def test_local_net_gives_a_direction(lossy):
    connection = report(lossy, "--local-net", "192.0.2.1")["connections"][0]
    assert (connection["a_to_b"]["direction"], connection["b_to_a"]["direction"]) == ("tx", "rx")


def test_a_thinned_file_blames_nobody_for_its_gaps(tmp_path):
    records = [record for i, record in enumerate(timed(conversation(0, 500))) if i % 100 < 30]
    assert [f["kind"] for f in report(write_pcap(tmp_path / "a.pcap", records))["findings"]] == ["capture_gap"]
    thinned = report(write_pcap(tmp_path / "a.thinned.pcap", records))
    assert (thinned["findings"], thinned["thinned"]) == ([], True)


def test_any_file_name_stays_text(tmp_path, lossy):
    path = tmp_path / os.fsdecode(b"\xff\x1b[2J.pcap")
    path.symlink_to(lossy)
    assert "\\xff\\x1b[2J" in rocesniff("report", path).stdout
    assert report(path)["inputs"][0].endswith("\ufffd\x1b[2J.pcap")


def test_html_replaces_an_earlier_page_but_never_a_capture(lossy, tmp_path):
    (tmp_path / "old.gz").write_bytes(gzip.compress(lossy.read_bytes()))
    for capture in (lossy, tmp_path / "old.gz"):
        assert "write over" in rocesniff("report", "--html", capture, lossy, status=2).stderr
    for _ in range(2):
        rocesniff("report", "--html", tmp_path / "report.html", lossy)


@needs_captures
def test_lids_are_shown_with_their_ip_addresses():
    path = CAPTURES / "public" / "ib_ibdump_cm_rping.pcap"
    [[client]] = tshark(path, "infiniband.cm.req.ip_cm.sip4", display_filter="infiniband.cm.req")
    assert re.search(rf"lid:\d+ \({client}\) QP", rocesniff("report", path).stdout)


def test_a_pipe_gives_the_same_charts_as_a_file(lossy):
    with subprocess.Popen(["cat", lossy], stdout=subprocess.PIPE) as cat:
        pages = [rocesniff("report", "--html", "-", source, stdin=cat.stdout).stdout for source in (lossy, "-")]
    from_file, from_pipe = (json.loads(re.search(r'application/json">(.*?)</script>', page)[1]) for page in pages)
    assert from_file == from_pipe and from_file["plots"]


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_draws_its_charts_in_chromium(tmp_path, lossy):
    capture, page = tmp_path / "<img src=x>.pcap", tmp_path / "report.html"
    capture.symlink_to(lossy)
    rocesniff("report", "--html", page, capture)
    assert not re.search(r"<\w+[^<>]* (src|href)=", page.read_text().split("<script")[0])
    page.write_text(page.read_text().replace("</body>", PROBE + "</body>"))

    dom = run(CHROMIUM, *CHROMIUM_FLAGS, "--dump-dom", f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(\{.*\})", dom)[1]))

    assert "<img src=x>.pcap" in seen["heading"] and seen["images"] == 0
    assert {name for name, chart in seen["drawn"].items() if chart["inked"]} == {"throughput", "psn0", "close0"}
    whole, dragged, clicked = seen["spans"]
    assert dragged < whole / 4 and clicked == whole
    steps = seen["drawn"]["throughput"]["series"]["Throughput"]
    assert sum(point["y"] for point in steps[:-1]) * steps[1]["x"] / 8e9 == pytest.approx(8406 * 62)
    psns = seen["drawn"]["psn0"]["series"]
    assert [point["y"] - 0xFFFF00 for point in psns["NAK"]] == [2000, 2500]
    assert [point["y"] - 0xFFFF00 for point in psns["Resent or late"]] == [2000, 2001, 2500, 2501]
    assert len(psns["Request"]) <= 1024 and psns["Request"][-1]["y"] == 0xFFFF00 + 2999
