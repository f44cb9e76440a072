"""The live page, in Chromium."""

import shutil
from urllib.parse import urlsplit

import pytest
from harness import CHROMIUM, CHROMIUM_FLAGS, wait_for
from live import MARKUP_NAME, process_named, three_connections
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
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
    page.find("#detail button").click()

    page.shows("#connections", "Peer")
    page.find("[data-value=peer]").click()
    page.shows("#connections tbody tr", "192.0.2.10")
    page.find("[data-value=peer]").click()
    page.shows("#connections tbody tr", "192.0.2.12")
    Select(page.find("#group")).select_by_value("job")
    page.shows("#shown", "3 groups")
    page.find("#connections tbody tr").click()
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
    page.shows("#banners", "The daemon is not answering")
    daemon("--no-files", "--listen", urlsplit(running.url).netloc, sim=["--load", "--rate", "2000", "--ce", "0.1", "--bond", "rx"])
    page.shows("#banners", "Rates are partial")
    page.shows("#now-bytes", "≥")
    has_data = "return Chart.getChart(arguments[0]).data.datasets[0].data.some(p => p.y > 0)"
    for chart in ("chart-bytes", "chart-ce"):
        wait_for(lambda c=chart: page.driver.execute_script(has_data, c), f"data in {chart}")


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
