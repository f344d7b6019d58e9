"""The HTML report in Chromium."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import isolated_decode as iso

from ..scanning import scenes
from ..scanning.support import ERROR_PAGE, MIXED, tar_of, write_files
from ..support.command import command

MARKUP = "</script><img src=x onerror=document.title='run'>{{7*7}}.mp4"
_OFFLINE = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)  # fmt: skip


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:  # Selenium would download its own.
        pytest.fail("this needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver)")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*_OFFLINE, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
            yield running


@pytest.fixture(scope="module")
def page_file(client, tmp_path_factory):
    members = [(MARKUP, ERROR_PAGE), *((f"empty{number}.mp4", b"") for number in range(250))]
    folder = write_files(tmp_path_factory.mktemp("videos"), {**MIXED, "z.tar": tar_of(*members)})
    list(iso.scan(folder, client=client, output=folder / "scan.jsonl"))
    command("report", folder / "scan.jsonl", "--html", folder / "scan.html")
    return folder / "scan.html"


@pytest.fixture
def page(browser, page_file):
    browser.get(page_file.as_uri())
    yield browser
    assert browser.get_log("browser") == []


def texts(page, selector):
    return page.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector
    )


def test_the_plots_count_the_corpus(page):
    assert texts(page, "h1") == ["253 of 254 videos failed the scan"]
    assert texts(page, ".plots figcaption") == [
        "Duration",
        "File size",
        "Frame size",
        "Frame rate",
        "Codec",
        "Audio",
    ]
    bars = [" ".join(text.split()) for text in texts(page, ".bar")]
    assert bars == [
        "2 s to 5 s 2",
        "under 10 kB 252",
        "10 kB to 100 kB 2",
        "192x128 2",
        "25 fps 2",
        "h264 2",
        "none 2",
    ]
    assert all(bar.size["width"] > 0 for bar in page.find_elements(By.CSS_SELECTOR, ".track i"))


def test_thumbnails_show_and_nothing_is_fetched(page):
    assert page.execute_script("return [...document.images].map(image => image.naturalWidth)") == [160] * 3
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_search_reaches_rows_that_are_not_shown_yet(page):
    assert len(texts(page, ".name")) == 200
    page.find_element(By.ID, "search").send_keys("INVALID empty249")
    assert [name.rpartition("::")[2] for name in texts(page, ".name")] == ["empty249.mp4"]
    assert texts(page, "#count") == ["1 of 253"]


def test_flaws_and_copies_are_shown_with_pictures(browser, client, tmp_path):
    scenes.write(tmp_path / "<b>large.mp4", scenes.pan(1), scenes.tone(2))
    scenes.write(tmp_path / "a_small.mp4", scenes.pan(1), scenes.tone(2), size=(80, 48))
    scenes.write(tmp_path / "muted.mp4", scenes.pan(1), scenes.tone(2, level=0))  # A flaw, and no copy.
    list(iso.scan(tmp_path, client=client, checks="all", output=tmp_path / "scan.jsonl"))
    command("report", tmp_path / "scan.jsonl", "--html", tmp_path / "scan.html")
    browser.get((tmp_path / "scan.html").as_uri())
    assert [os.path.basename(name) for name in texts(browser, "#copies .name")] == [
        "<b>large.mp4",
        "a_small.mp4",
    ]
    assert [os.path.basename(name) for name in texts(browser, "#flaws .name")] == ["muted.mp4"]
    assert (
        browser.execute_script("return [...document.images].map(image => image.naturalWidth > 0)")
        == [True] * 3
    )


def test_show_more(page):
    (more := page.find_element(By.ID, "more")).click()
    assert (len(texts(page, ".name")), more.is_displayed()) == (253, False)


def test_a_name_stays_text(page):
    assert texts(page, ".name")[2].endswith(f"z.tar::{MARKUP}")
    assert page.title == "Scan of 254 videos: scan.jsonl"
