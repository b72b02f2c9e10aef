"""The page in headless Chromium."""

import os
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

import simulated
from gateway import rig
from gateway.rig import SENT, until

MARKUP = "<img src=x onerror=alert(1)>"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, address, width=1280):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.get(address)

    def count(self, selector):
        return len(self.driver.find_elements("css selector", selector))

    def shows(self, selector, text):
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"
        until(lambda: text in self.driver.execute_script(script, selector))

    def click(self, selector):
        from selenium.common import WebDriverException

        def attempt():
            try:
                self.driver.find_element("css selector", selector).click()
            except WebDriverException:  # not there yet, or just redrawn
                return False
            return True

        until(attempt)

    def type(self, selector, text):
        self.click(selector)
        field = self.driver.find_element("css selector", selector)
        field.clear()
        field.send_keys(text)

    def answer(self, *texts):
        until(lambda: self.count("dialog[open] input") == len(texts) and self.count("dialog[open]"))
        for place, text in enumerate(texts):
            self.type(f"#ask-{place}", text)
        self.click("#confirm")


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = rig.program("chromium")
    for flag in ("headless=new", "disable-gpu", "disable-dev-shm-usage"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:  # Chromium refuses root otherwise
        options.add_argument("--no-sandbox")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")  # offline
    service = webdriver.ChromeService(rig.program("chromedriver", "chromium-driver"))
    with webdriver.Chrome(options, service) as driver:
        driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
        yield driver


@pytest.fixture
def page(browser):
    yield Page(browser)
    browser.get("about:blank")
    faults = [entry for entry in browser.get_log("browser") if entry["source"] != "network"]
    assert not faults


def test_a_technician_enters_corrects_and_withdraws_a_lab_value(page, start, plc):
    running = start(plc.file(more='recalibration = "off"'))
    page.open(running.address)
    page.shows("#status", "Good")
    page.shows("#values", "(90% interval)")
    page.type("#value-0", "15,2")
    page.click("#save")
    page.shows("#saved", "say when the sample was taken")
    now = datetime.now(ZoneInfo("Asia/Kolkata")).strftime("%Y-%m-%dT%H:%M:%S")
    page.driver.execute_script("document.getElementById('sampled').value = arguments[0]", now)
    page.click("#save")
    page.answer(MARKUP, "not the token")
    page.shows("#saved", "Not saved: the token is wrong")
    page.click("#save")
    page.answer(MARKUP, running.token)
    page.shows("#saved", "Saved as lab value 1: brix 15.2, where the sensor gave 1")
    assert running.get("/labs")[0]["sampled_at"] == pytest.approx(time.time(), abs=120)
    page.shows("#labs", MARKUP)
    assert page.count("img") == 0
    until(lambda: page.count("#trend .lab") == 1 and page.count("#trend .band"))

    page.click(".correct")
    page.type("#value-0", "1,520")
    page.click("#save")
    page.shows("#saved", "could be 1.520 or 1520")
    page.type("#value-0", "152")
    page.click("#save")
    page.answer("misread")
    page.shows("dialog", "Check the decimal point")
    page.answer()
    page.shows("#labs", "corrected")
    page.click(".withdraw")
    page.answer("it was a slip after all")
    page.shows("#history", "it was a slip after all")
    assert [lab["state"] for lab in running.get("/labs")] == ["withdrawn", "corrected"]

    plc.stop()
    page.shows("#status", "No value")
    page.shows("#reason", "no connection")
    plc.start()
    page.shows("#status", "Good")
    running.stop()
    page.shows("#notices", "does not answer")
    assert not any(map(str.isdigit, page.driver.find_element("id", "values").text))


def test_on_a_phone_it_shows_the_spectrum_and_approves_and_rolls_back(page, start, pls, tmp_path):
    pls.to_sensor().save(tmp_path / "mill.pyedge")
    running = start(SENT)
    for number, (x, y) in enumerate(zip(*simulated.spectra(12, seed=4, new=True), strict=True)):
        running.post("/readings", inputs=x.tolist(), sample=f"s{number}")
        running.post(
            "/labs", sample=f"s{number}", values=dict(zip(simulated.TARGETS, y, strict=True))
        )
    proposal = running.settled()["proposal"]["id"]
    page.open(f"{running.address}/#token={running.token}", width=360)
    page.shows("#status", "Uncertain")
    page.shows("#notices", "waiting for approval")
    until(lambda: page.count("#inputs polyline") == 2 and page.count("#trend svg") == 2)
    assert page.driver.execute_script("return document.documentElement.scrollWidth") == 360
    assert running.token not in page.driver.current_url

    page.click("#approve")
    page.answer("new lamp")
    page.shows("dialog", "Sign in")
    page.answer("shift lead")
    page.shows("#calibration", f"In use: calibration {proposal}, fitted to 12 lab values")
    page.click("#rollback")
    page.answer("old lamp is back")
    page.shows("#calibration", "In use: calibration 1")
    assert [(e["who"], e["why"]) for e in running.get("/history")[:2]] == [
        ("shift lead", "old lamp is back"),
        ("shift lead", "new lamp"),
    ]
