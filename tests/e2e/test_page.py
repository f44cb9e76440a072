"""The live page, in Chromium."""

import os
import re
import shutil
from urllib.parse import urlsplit

import pytest
from harness import CHROMIUM, CHROMIUM_FLAGS, wait_for
from live import MARKUP_NAME, process_named, three_connections
from made_captures import SECOND, conversation, timed, write_pcap
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

pytestmark = pytest.mark.xdist_group("page")


class Page:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.driver.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector)

    def shows(self, selector, text):
        """Waits until the first element that matches has this text."""
        wait_for(lambda: text in "".join(self.texts(selector)[:1]), f"{text} in {selector}")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in (*CHROMIUM_FLAGS, "--window-size=1280,1000", f"--user-data-dir={tmp_path_factory.mktemp('browser')}"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as started:
        yield started


@pytest.fixture
def page(driver):
    """Fails the test on a script error or on anything that the content policy had to block."""
    yield Page(driver)
    driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    ActionChains(driver).move_to_element(driver.find_element(By.TAG_NAME, "h1")).perform()
    driver.get("about:blank")
    assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []


def test_a_finding_leads_to_its_connection_and_a_process_name_stays_text(daemon, page, tmp_path):
    with process_named(tmp_path, "trainer") as trainer, process_named(tmp_path, MARKUP_NAME) as markup:
        running = daemon(sim=three_connections(tmp_path, trainer, markup))
        page.driver.get(running.url)
        name = f"{MARKUP_NAME[:15]}[{markup}]"
        page.shows("#connections tbody tr", name)
    page.shows("#verdict", "1 active problem")
    page.shows("#findings", "/incidents/")
    page.find("#findings button.link").click()
    page.shows("#detail-title", "192.0.2.1 0x000102 ↔ 192.0.2.12 0x000202")
    page.shows("#detail", name)
    page.shows("#detail", "Resent\t0\t4")
    page.driver.refresh()
    page.shows("#detail .finding", "Packet loss")
    page.driver.back()
    wait_for(lambda: not page.find("#detail").is_displayed(), "Back to close the detail")

    page.shows("#connections", "Peer")
    page.find("[data-value=peer]").click()
    page.shows("#connections tbody tr", "192.0.2.10")
    page.find("[data-value=peer]").click()
    page.shows("#connections tbody tr", "192.0.2.12")
    Select(page.find("#group")).select_by_value("job")
    page.shows("#shown", "3 groups")
    page.find("#connections tbody tr").click()
    page.shows("#member", name)
    page.find("#connections tbody tr").click()
    page.shows("#detail[open] #detail-title", "192.0.2.12")
    page.find("#detail button").click()
    wait_for(lambda: "connection=" not in page.driver.current_url, "Close to leave the detail")
    page.shows("#member", name)
    page.find("#search").send_keys(MARKUP_NAME)
    page.shows("#table-note", "No connection matches")
    assert len(page.texts("img")) == 1, "the icon"


def test_no_traffic_then_no_daemon_then_a_partial_capture(daemon, page):
    running = daemon("--no-files", sim=["--idle"])
    page.driver.get(running.url)
    page.shows("#verdict", "No RDMA traffic")
    page.shows("#table-note", "No RDMA connection has been seen")
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        backgrounds.add(page.find("body").value_of_css_property("background-color"))
    assert len(backgrounds) == 2

    running.stop()
    page.shows("#banners", "The daemon cannot be reached")
    daemon("--no-files", "--mute", "ce_without_cnp,incast", "--listen", urlsplit(running.url).netloc, sim=["--load", "--rate", "2000", "--ce", "0.1", "--bond", "rx"])
    page.shows("#banners", "The capture is partial")
    page.shows("#verdict", "Inconclusive")
    page.shows("#connections tbody tr", "≈")
    assert "≈" not in page.texts("#now-bytes")[0], "the card's own figure"
    has_data = "return Chart.getChart(arguments[0]).data.datasets[0].data.some(p => p.y > 0)"
    for chart in ("chart-bytes", "chart-ce"):
        wait_for(lambda c=chart: page.driver.execute_script(has_data, c), f"data in {chart}")


def test_a_detail_stays_with_its_connection_when_the_daemon_restarts(daemon, page, tmp_path):
    first = daemon("--no-files", sim=three_connections(tmp_path))
    page.driver.get(first.url)
    page.shows("#connections tbody tr", "errors")
    page.find("#connections tbody tr").click()
    page.shows("#detail", "Resent\t0\t4")
    first.stop()
    page.shows("#detail", "cannot be reached")
    # The ids now go to other connections.
    frames = timed(conversation(3, 50), conversation(1, 50), conversation(4, 50), conversation(2, 50, lose=[20]))
    card = ["--replay", write_pcap(tmp_path / "later.pcap", frames), "--local", "192.0.2.1"]
    daemon("--no-files", "--listen", urlsplit(first.url).netloc, sim=card)
    for _ in ("while it is open", "as a link"):
        page.shows("#detail", "Resent\t0\t2")
        page.shows("#detail-title", "192.0.2.1 0x000102 ↔ 192.0.2.12 0x000202")
        page.driver.refresh()


def test_a_link_that_is_down_and_a_daemon_that_is_stuck_are_called_that(daemon, page):
    running = daemon("--no-files", sim=["--load", "--rate", "2000", "--qps", "2"])
    page.driver.get(running.url)
    page.shows("#verdict", "No problems")
    running.card("port-down")
    page.shows("#connections tbody tr", "link down")
    page.shows("#banners", "mlx5_0:1: link down")
    assert "good" not in page.find("#verdict").get_attribute("class")
    assert not re.search("sniffer|missed|partial", page.texts("#banners")[0]) and "link up" not in page.texts("#ports")[0]
    running.card("port-up", "stuck-poll")
    page.shows("#verdict", "Stuck")
    assert "stuck" in running.command("top").stdout


def test_rows_keep_their_places_under_the_pointer(daemon, page, tmp_path):
    frames = timed(conversation(1, 10), conversation(2, 10, lose=[4]))
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    whole = write_pcap(tmp_path / "whole.pcap", [*frames, *((time + SECOND, frame) for time, frame in timed(conversation(3, 90, lose=[9, 30, 60])))])
    start = write_pcap(tmp_path / "start.pcap", frames).stat().st_size
    with pipe.open("r+b", buffering=0) as writer:
        writer.write(whole.read_bytes()[:start])
        page.driver.get(daemon("-r", pipe, "--no-files").url)
        page.shows("#shown", "2 connections")
        ActionChains(page.driver).move_to_element(page.find("#connections tbody tr")).perform()
        page.shows("#shown", "order held")
        writer.write(whole.read_bytes()[start:])
        page.shows("#shown", "3 connections")
        page.shows("#connections tbody tr", "192.0.2.12")
        ActionChains(page.driver).move_to_element(page.find("#search")).perform()
        page.shows("#connections tbody tr", "192.0.2.10")


def test_on_a_phone_the_fault_is_on_the_screen(daemon, page, tmp_path):
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": False})
    page.driver.get(daemon("--no-files", sim=three_connections(tmp_path)).url)
    page.shows("#connections tbody tr [data-label=Resent]", "4")
    right_edges = "return [...document.querySelectorAll('td, th')].map(e => e.getBoundingClientRect().right)"
    assert max(page.driver.execute_script(right_edges)) <= 390


def test_100000_qps_are_counted_and_searched(daemon, page):
    frames = 9 * 100_032
    running = daemon("--no-files", sim=["--load", "--payload", "64", "--qps", "100000", "--count", frames])
    running.scrape_when("rocesniff_packets_total", frames)
    page.driver.get(running.url)
    page.shows("#shown", "the first 50 of 100,000 connections")
    assert len(page.texts("#connections tbody tr")) == 50
    last = running.api("connections?sort=id&reverse&limit=1")["connections"][0]
    page.find("#search").send_keys(str(last["b"]["qp"]))
    page.shows("#shown", "1 connection, among 100,000")
    page.shows("#connections tbody tr", f"{last['b']['qp']:#08x}")


def test_a_storage_connection_shows_its_commands(daemon, page):
    page.driver.get(daemon("--no-files", sim=["--scenario", "storage_error"]).url)
    page.shows("#findings", "Unrecovered Read Error")
    page.find("#findings button.link").click()
    page.shows("#detail", "10 read, 10 write; 3 failed, 0 unanswered")
    page.shows("#detail", "on average network")
