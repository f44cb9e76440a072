"""The manual stays true."""

import os
import re

import pytest
from harness import BUILD, ROCESNIFF, ROCESNIFFD, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_flag_reference_matches_the_help():
    help_text = re.sub(r"\n {10,}", "  ", run(ROCESNIFFD, "--help").stdout.partition("\nSources:")[2])
    flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)(?: (NAME=VALUE|[^\s=]+)(?:=(\S+))?)?  +(.*)$", help_text, re.MULTILINE)
    rows = re.findall(r"^\| `(?:-\w, )?(--[\w-]+)[^`]*`(?: ↻)? \| (.*?) \| `?(.*?)`? ?\|$", (ROOT / "docs/daemon.md").read_text(), re.MULTILINE)
    assert len(flags) == help_text.count("\n  -")
    assert rows == [(flag, meaning, default) for flag, _, default, meaning in flags]


def test_every_kind_of_finding_has_its_row(daemon):
    series = daemon("--no-files", sim=[]).scrape().series("rocesniff_findings_total")
    rows = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)
    assert len(series) > 20 and not [labels["kind"] for labels, _ in series if labels["kind"] not in rows]


def test_every_subcommand_is_in_the_manual():
    manual = " ".join(page.read_text() for page in PAGES)
    names = re.findall(r"^  (\w+)  ", run(ROCESNIFF, "--help").stdout.partition("Subcommands:")[2], re.MULTILINE)
    assert len(names) > 10 and not [name for name in names if f"rocesniff {name}" not in manual]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page, least", [("docs/walkthrough.md", 7), ("README.md", 1)])
def test_commands_print_what_is_shown(tmp_path, page, least):
    sessions = "".join(re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    steps = [step.partition("\n") for step in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]]
    assert len(steps) >= least
    for command, _, shown in steps:
        environment = os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
        printed = run("bash", "-o", "pipefail", "-c", command, cwd=tmp_path, env=environment).stdout
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("…"))
        assert re.fullmatch(pattern, " ".join(printed.split())), f"{command}\n{printed}"
