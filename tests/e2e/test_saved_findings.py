"""What the daemon saw and its files cannot show, in the reports on those files."""

import json
import tarfile

import pytest
from harness import alarms, report, rocesniff, wait_for


@pytest.mark.parametrize(
    "kind, card",
    [
        ("storage_error", ["--scenario", "storage_error"]),
        ("icrc_errors", ["--scenario", "icrc_errors"]),
        ("transport_errors", ["--fault", "ramp=local_ack_timeout_err:50"]),
    ],
)
def test_every_report_on_an_incident_has_the_daemons_finding(daemon, tmp_path, kind, card):
    sniffer = daemon(sim=card)
    wait_for(lambda: list(sniffer.dir.glob(f"incidents/*{kind}*.pcap")), "the incident")
    sniffer.stop()
    incident = next(sniffer.dir.glob(f"incidents/*{kind}*.pcap"))
    reports = [report(incident), report(sniffer.dir)]
    for number, flags in enumerate([[], ["--anonymize"]]):
        rocesniff("bundle", incident, "-w", tmp_path / f"{number}.tgz", *flags)
        with tarfile.open(tmp_path / f"{number}.tgz") as archive:
            archive.extractall(tmp_path / str(number))
        folder = next((tmp_path / str(number)).iterdir())
        reports += [json.loads((folder / "report.json").read_text()), report(folder / "incident.pcap")]
    assert "10.0.0." not in (folder / "report.txt").read_text() and str(tmp_path) not in (folder / "report.txt").read_text()
    for each in reports:
        assert each["verdict"] in ("warning", "error") and kind in [finding["kind"] for finding in each["findings"]]
    assert kind not in alarms(report(incident, "--mute", kind)["findings"])
