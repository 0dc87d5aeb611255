"""The page at `/`, in a headless browser."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.serving import KEY, PATIENCE

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # The browser itself must not call home either.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)


@pytest.fixture
def page(browser, piper_server):
    page, urls, problems = browser.new_page(), [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", problems.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    page.goto(piper_server.url)
    expect(page.get_by_role("alert")).to_have_text("This server needs its API key.")
    page.get_by_label("API key").fill(KEY)
    page.get_by_label("API key").blur()
    expect(page.locator("#voice")).to_have_value("en_US-ljspeech-medium")
    yield page
    page.close()
    assert not problems
    assert all(url.startswith(piper_server.url) for url in urls)


def speak(page, text):
    page.locator("#text").fill(text)
    page.get_by_role("button", name="Speak").click()


def test_each_word_lights_up_in_turn_and_stays_text(page):
    text = "Hello <img/src=x> wonderful world"
    page.evaluate("""() => {
        window.lit = [];
        new MutationObserver(() => {
            const now = document.querySelector(".now")?.textContent;
            if (now && now !== lit.at(-1)) lit.push(now);
        }).observe(document.body, {subtree: true, attributes: true});
    }""")
    speak(page, text)
    expect(page.locator("#state")).to_have_text(re.compile(r"Spoke \d"))
    expect(page.locator("#words .heard")).to_have_text(text.split())
    assert page.evaluate("lit") == text.split()
    assert page.locator("img").count() == 0
    expect(page.locator("#first-audio")).to_have_text(re.compile(r"^\d+ ms$"))


def test_interrupting_frees_the_slot_and_the_page_speaks_again(page, piper_server):
    speak(page, "This is a long story that nobody wants to hear to its end. " * 400)
    expect(page.locator("#slots")).to_have_text("1 of 8")
    expect(page.locator("#words .heard").first).to_have_text("This")
    page.get_by_role("button", name="Interrupt").click()
    expect(page.locator("#state")).to_contain_text("Interrupted at")
    assert page.locator("#words .cut").count() > 0 == page.locator("#words .now").count()
    expect(page.locator("#slots")).to_have_text("0 of 8")
    speak(page, "Again.")
    expect(page.locator("#words .heard")).to_have_text(["Again."])


def test_errors_are_shown(page):
    speak(page, '<break time="99s"/>')
    expect(page.get_by_role("alert")).to_contain_text("the limit is 30 s")
    page.get_by_label("API key").fill("clé")
    speak(page, "Hi")
    expect(page.get_by_role("alert")).to_have_text("That API key is wrong.")


def test_the_api_docs_need_no_other_host_and_can_call_the_server(browser, hum_server):
    page, urls = browser.new_page(), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{hum_server.url}/docs")
    expect(page.get_by_text("/v1/audio/speech")).to_be_visible()
    page.get_by_text("/readyz").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"ready": true')
    assert all(url.startswith((hum_server.url, "data:")) for url in urls)
