"""The report's interactions, in Chromium at a phone's width."""

import csv
import os
import shutil

import numpy as np
import pytest

from aspect_jax.data.tables.metadata import Metadata
from aspect_jax.report import page

VIEWPORT_WIDTH = 375
MARKUP = 'bad tea &lt;x&gt; <unk onerror=alert(1)> <!-- "quoted", \u2028end'
SEGMENT_MARKUP = "</script><u>South"
TEXTS = [
    *["We came at noon. Lovely cake. Sadly enough, bad tea served cold."] * 30,
    *["Fine tea."] * 8,
    "=1+1 bad cake;=2+2 ;-)",
    MARKUP,
    "Nothing to add",
]
METADATA = Metadata(
    np.array(["2026-01-31"] * 25 + ["2026-02-01"] * 15 + ["NaT"], "M8[D]"),
    np.arange(len(TEXTS)) % 2,
    ["North", SEGMENT_MARKUP],
    np.arange(len(TEXTS)) % 5 + 1.0,
    {"date": "<i>Date", "segment": "<i>Branch", "rating": "<i>Stars"},
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium_path, driver_path = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium_path and driver_path):
        pytest.skip("requires chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium_path
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync"""
    for flag in [*flags.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(flag)
    if os.name == "posix" and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        viewport = {"width": VIEWPORT_WIDTH, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", viewport)
        yield driver


@pytest.fixture
def open_report(create_keyword_model, browser, tmp_path):
    def open_page():
        model = create_keyword_model(["tea", "cake", "<i>soup"], ["<i>low", "<i>high"])
        path = tmp_path / "report.html"
        path.write_bytes(page.render_report(model, TEXTS, "</title><u>Tea", METADATA))
        browser.get(path.as_uri())
        return lambda selector: browser.find_element("css selector", selector)

    yield open_page
    assert browser.get_log("browser") == []


def test_page_shows_markup_as_text_and_fits_the_viewport(open_report, browser):
    open_report()("[name=query]").send_keys("onerror")
    assert browser.title == "</title><u>Tea"
    assert "<unk onerror=alert(1)>" in browser.find_element("id", "results").text
    assert SEGMENT_MARKUP in browser.find_element("id", "segments").text
    assert not browser.find_elements("css selector", "unk, i, u, x")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= VIEWPORT_WIDTH
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_every_count_selects_that_many_reviews(open_report, browser):
    open_report()
    pairs = browser.execute_script("""
        return [...document.querySelectorAll("a[data-filter]")].map((link) => {
            link.click();
            return [link.textContent, document.getElementById("status").textContent];
        });""")
    counts = [(text.split()[0], status.split()[0]) for text, status in pairs if text.split()[0].isdigit()]
    assert len(counts) > 20
    assert [shown for shown, _ in counts] == [selected for _, selected in counts]


def test_keyboard_opens_sentences_and_whole_review(open_report, browser):
    find = open_report()
    find("#themes a[data-filter$='theme=0']").send_keys("\n")
    assert browser.switch_to.active_element == find("#sentences")
    assert (find("#status").text, find("#results mark").text) == ("30 reviews.", "bad tea served cold")
    assert not find("#results p").is_displayed()
    find("#results summary").send_keys("\n")
    assert find("#results p").text == TEXTS[0]
    find("#more").send_keys("\n")
    assert len(browser.find_elements("css selector", "#results li")) == 30
    assert not find("#more").is_displayed()


def test_filters_combine(open_report):
    find = open_report()
    find("#clear").click()
    assert find("#status").text == "41 reviews, with 71 labels."
    find("[name=aspect]").send_keys("tea")
    find("[name=polarity]").send_keys("Complaints")
    assert find("#status").text == "31 reviews."
    find("[name=segment]").send_keys("North")
    assert find("#status").text == "15 reviews."
    find("[name=since]").send_keys("02012026")
    assert find("#status").text == "2 reviews."
    find("[name=query]").send_keys("NOON")
    assert find("#results p").is_displayed()  # The match is outside the deciding sentence.
    find("[name=query]").send_keys("x")
    assert find("#status").text == "0 reviews."


def test_chart_opens_its_period(open_report):
    find = open_report()
    find("canvas").click()
    assert find("[name=since]").get_property("value") in ("2026-01-31", "2026-02-01")
    assert find("#status").text in ("25 reviews.", "6 reviews.")


def test_export_has_the_selection_and_no_formula(open_report, browser, tmp_path):
    from selenium.webdriver.support.wait import WebDriverWait

    find, path = open_report(), tmp_path / "sentences.csv"
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    find("#export").click()
    WebDriverWait(browser, 20, 0.05).until(lambda _: path.exists() and path.stat().st_size)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 32
    formula_row = next(row for row in rows if row["aspect"] == "cake")
    assert [formula_row[name] for name in ("date", "segment", "review")] == [
        "2026-02-01",
        "North",
        "'=1+1 bad cake;'=2+2 ;-)",
    ]
    assert any('<!-- "quoted",' in row["review"] for row in rows)


def test_sampled_page_keeps_exact_counts(open_report, browser, monkeypatch):
    monkeypatch.setattr(page, "MAX_SAMPLED_TEXTS", 10)
    find = open_report()
    find("#aspects a").click()
    sample_count = len(browser.find_elements("css selector", "#results li"))
    assert 0 < sample_count <= 10
    assert find("#status").text == f"31 reviews. The sample has {sample_count} sentences of them."
    assert "random sample of 10" in find("#sample").text
