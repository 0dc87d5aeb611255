"""The pages at `/` and `/docs`, in a headless browser. They are in one file so that they share it."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import wave
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support.listening import decode
from support.serving import ADMIN, KEY, PATIENCE, VOXTICK, environment, free_port, running_server, wait_until

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
expect.set_options(timeout=PATIENCE * 1000)

PHONE = {"width": 360, "height": 640}
RECORD_PIECES = """() => {
    window.pieces = [];
    const start = AudioBufferSourceNode.prototype.start;
    AudioBufferSourceNode.prototype.start = function (at) {
        pieces.push({ahead: at - this.context.currentTime, samples: this.buffer.getChannelData(0).slice()});
        start.call(this, at);
    };
}"""
# Whether the lit word is on the screen, with nothing over it.
LIT_WORD_SHOWS = """() => {
    const word = document.querySelector(".now"), line = word?.getClientRects()[0];
    return word && document.elementFromPoint(line.x + 5, line.y + 5) === word;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # The browser itself must not call home either.
        hosts = "MAP voxtick.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        arguments = [f"--host-resolver-rules={hosts}", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)


@pytest.fixture(scope="module")
def tab(browser):
    """It is shared, since a new one costs a process."""
    return browser.new_page(viewport=PHONE)


@contextmanager
def watched(page):
    urls, problems = [], []
    listeners = {
        "request": lambda request: urls.append(request.url),
        "pageerror": lambda error: problems.append(error),
        "console": lambda line: "Content Security Policy" in line.text and problems.append(line.text),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        yield page
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        page.goto("about:blank")
    assert not problems
    assert all(re.match(r"data:|(blob:)?http://(127.0.0.1|voxtick.test):", url) for url in urls)


@pytest.fixture
def page(tab):
    with watched(tab):
        yield tab


def open_with_key(page, url):
    page.goto(url)
    expect(page.get_by_role("alert")).to_have_text("This server needs its API key.")
    page.get_by_label("API key").fill(KEY)
    page.get_by_label("API key").blur()
    shows(page, server="Ready", error="")


def shows(page, **texts):
    for id, text in texts.items():
        expect(page.locator(f"#{id}")).to_have_text(text)


def speak(page, text):
    page.locator("#text").fill(text)
    page.get_by_role("button", name="Speak").click()


def speaks(page):
    speak(page, "Hi.")
    shows(page, state=re.compile(r"Spoke \d"), error="")


def saved_by(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.suggested_filename, download.value.path()


def saved_speech(page):
    with wave.open(str(saved_by(page, page.get_by_role("button", name="Save"))[1])) as file:
        assert file.getparams()[:3] == (1, 2, 24_000)
        return file.readframes(file.getnframes())


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


# Speaking


def test_each_word_lights_up_in_turn_and_stays_text_and_the_speech_can_be_saved(page, hum_server):
    text = "Hello <img/src=x> wonderful world"
    open_with_key(page, hum_server.url)
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    page.evaluate("""() => {
        window.lit = [];
        new MutationObserver(() => {
            const now = document.querySelector(".now")?.textContent;
            if (now && now !== lit.at(-1)) lit.push(now);
        }).observe(document.body, {subtree: true, attributes: true});
    }""")
    speak(page, text)
    shows(page, state=re.compile(r"Spoke \d"))
    expect(page.locator("#words .heard")).to_have_text(text.split())
    assert page.evaluate("lit") == text.split()
    assert page.locator("img").count() == 0
    expect(page.locator("#first-audio")).to_have_text(re.compile(r"^\d+ ms$"))
    assert saved_speech(page) == hum_server.speak(text).data


def test_a_long_text_is_scheduled_a_little_at_a_time_and_stays_in_view_until_interrupted(page, hum_server):
    open_with_key(page, hum_server.url)
    page.evaluate(RECORD_PIECES)
    text = "Pneumonoultramicroscopicsilicovolcanoconiosis-sufferers wait. " * 2000
    speak(page, text)
    shows(page, slots=re.compile("^1 of"))
    expect(page.locator("#words span").nth(300)).to_be_attached()
    # By now the server is over a minute ahead, and the lit word has had to be scrolled to.
    expect(page.locator("#words .heard").nth(12)).to_be_attached()
    wait_until(lambda: page.evaluate(LIT_WORD_SHOWS))
    assert page.evaluate("Math.max(...pieces.map((piece) => piece.ahead))") < 4
    assert page.evaluate("document.querySelectorAll('#words span:not(.heard)').length") < 310
    for top in (0, 9999):
        page.evaluate("top => scrollTo(0, top)", top)
        expect(page.get_by_role("button", name="Interrupt")).to_be_in_viewport(ratio=1)

    page.get_by_role("button", name="Interrupt").click()
    shows(page, state=re.compile("Interrupted at"), slots=re.compile("^0 of"))
    assert page.locator("#words .cut").count() > 0 == page.locator("#words .now").count()
    heard = np.frombuffer(saved_speech(page), "<i2")
    assert abs(len(heard) / 24_000 - 0.32 * page.locator("#words .heard").count()) < 0.2
    # The pieces join up, also where they came out of the browser's storage.
    played = page.evaluate(
        "pieces.flatMap((piece) => [...piece.samples]).filter((_, index) => index % 97 == 0)"
    )
    made = hum_server.speak(" ".join(text.split()[: len(played) * 97 // 7680 + 2])).data
    assert np.array_equal(np.array(played) * 32768, np.frombuffer(made, "<i2")[::97][: len(played)])
    assert made.startswith(heard.tobytes())
    speaks(page)


def test_errors_are_shown(page, hum_server):
    open_with_key(page, hum_server.url)
    speak(page, '<break time="99s"/>')
    shows(page, error=re.compile("the limit is 30 s"), state="Not spoken")
    page.get_by_label("API key").fill("clé")
    speak(page, "Hi")
    shows(page, error="That API key is wrong.", state="Not spoken")


# The server's state


@contextmanager
def loading_server(port):
    """Its Hub is the test's own, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as hub:
        env = environment(HF_ENDPOINT=f"http://127.0.0.1:{hub.getsockname()[1]}", HF_HUB_ETAG_TIMEOUT="99")
        command = [*VOXTICK, "serve", "--model", "owner/slow", "--device", "cpu", "--port", str(port)]
        with subprocess.Popen(command, env=env) as process:
            try:
                wait_until_listening(port)
                yield
            finally:
                process.terminate()


def wait_until_listening(port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening)


@pytest.mark.slow
def test_the_page_follows_a_server_that_loads_stops_returns_fills_up_and_drains(page):
    with loading_server(port := free_port()):
        page.goto(f"http://127.0.0.1:{port}")
        shows(page, server="Loading")
        speak(page, "Hi.")
        shows(page, state="Not spoken", error="The server is loading the model “slow”.")
    shows(page, server="Unreachable", error="Cannot reach the server.")

    with running_server("--model", "hum", "--port", port, "--max-sockets", 1, key=None) as server:
        shows(page, server="Ready", running="hum on cpu", error="")
        with server.native():
            speak(page, "Hi.")
            shows(page, error="The server refused the connection: the server is at its limit of 1 sockets.")
        wait_until(lambda: not server.status()["sockets"])
        speaks(page)

        # Any site could point such a name at loopback, so a server with no key refuses its scripts.
        expect(advice := page.get_by_text("open the page at localhost")).to_have_count(0)
        page.goto(f"http://voxtick.test:{port}")
        expect(advice).to_be_visible()
        page.goto(server.url)

        with server.native() as busy:
            busy.start("Hi")
            busy.sync()
            server.process.terminate()
            shows(page, server="Stopping", error="The server is shutting down.")


@pytest.mark.slow
def test_a_turn_outlasts_a_queue_but_not_a_hang_or_a_crash_and_its_error_goes_with_the_trouble(browser):
    options = ["--model", "hum", "--slots", 1, "--flush-after-word", 600, "--queue-timeout", 600]
    with running_server(*options, key=None) as server, browser.new_page() as page, watched(page):
        answers = []
        page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: answers.append(frame)))
        page.clock.install()
        page.goto(server.url)

        def pass_time_until(condition):
            """The clock jumps only once the page's requests have had time to be answered."""
            wait_until(lambda: page.wait_for_timeout(300) or condition() or page.clock.fast_forward(2500))

        with server.native() as other:
            other.start("Hold the slot ")
            server.wait_for(used=1)
            speak(page, "Hi.")
            shows(page, server="Busy, 1 waiting")
            pass_time_until(lambda: sum('"probe"' in frame for frame in answers) >= 2)
            shows(page, state="Waiting…")
            with frozen(server.process.pid):
                pass_time_until(lambda: page.locator("#state").inner_text() == "Not spoken")
                pass_time_until(lambda: page.locator("#server").inner_text() == "Not answering")
                shows(page, error="The server is not answering.")
        shows(page, server="Ready", error="")

        speak(page, "word " * 5000)
        shows(page, state="Speaking")
        server.process.kill()
        shows(page, server="Unreachable", state=re.compile("that arrived|Cut short"))
        expect(page.get_by_role("button", name="Save")).to_be_enabled()


@pytest.mark.slow
@pytest.mark.skipif(HAPROXY is None, reason="HAProxy is not installed")
def test_through_haproxy_it_waits_for_a_server_and_says_nothing_of_a_single_one(page):
    port, behind = free_port(), free_port()
    env = {f"VOXTICK_SERVER_{number}": f"127.0.0.1:{behind}" for number in (1, 2)}
    command = [HAPROXY, "-db", "-n", "200", "-f", Path(__file__).parents[3] / "deploy" / "haproxy.cfg"]
    with ExitStack() as stack:
        proxy = stack.enter_context(
            subprocess.Popen(command, env=env | {"VOXTICK_LISTEN": f"127.0.0.1:{port}"})
        )
        stack.callback(proxy.kill)
        wait_until_listening(port)
        wait_until(lambda: "Refresh" in httpx.get(f"http://127.0.0.1:{port}").headers)
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.get_by_text("No voxtick server is ready")).to_be_visible()
        with running_server("--model", "hum", "--port", behind, key=None):
            shows(page, server="Ready", running="hum on cpu")
            expect(page.get_by_text("Slots in use")).to_be_hidden()
            speaks(page)
        shows(
            page, server="Not ready", error=re.compile("the load balancer has no server that can take calls")
        )


# Models and voices


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    """The default is not the one that was loaded first."""
    from support.phrases.tiny_voice import write_voice

    folder = tmp_path_factory.mktemp("voices")
    for name in ("ann", "bob"):
        write_voice(folder, name)
    options = ["--model", "piper", "--voices", folder, "--slots", 3, "--admin-key", ADMIN]
    with running_server(*options, key=None) as server:
        assert server.load("default", source="hum", slots=5).status_code == 200
        yield server, folder


def test_the_chosen_model_speaks_and_is_named_and_is_never_swapped_for_another(page, two_models):
    server, _ = two_models
    assert server.load("spare", source="hum", slots=2).status_code == 200
    page.goto(server.url)
    shows(page, running="default on cpu", slots="0 of 5")
    page.get_by_role("combobox", name="Model").select_option("spare")
    shows(page, running="spare on cpu", slots="0 of 2")
    speaks(page)
    assert server.metric("voxtick_streams_ended_total", model="spare") == 1
    server.unload("spare")
    speak(page, "Hi.")
    shows(page, state="Not spoken", error="The model “spare” is no longer loaded.")
    expect(page.locator("#model option")).to_have_text(["spare (not loaded)", "piper", "default"])


def test_the_voices_follow_the_folder_and_their_names_stay_text(page, two_models):
    server, folder = two_models
    page.goto(server.url)
    page.get_by_role("combobox", name="Model").select_option("piper")
    voices, name = page.get_by_role("combobox", name="Voice"), "<img src=x>"
    voices.select_option("bob")
    for suffix in (".onnx", ".onnx.json"):
        (folder / f"bob{suffix}").rename(folder / f"{name}{suffix}")
    (broken := folder / "<img src=y>.onnx").write_text("not a model")
    wait_until(lambda: server.http("GET", "/v1/voices?model=piper").json()["voices"][0]["name"] == name)
    expect(voices.locator("option")).to_have_text(["bob (gone)", name, "ann"])
    speak(page, "Hi.")
    shows(page, state="Not spoken", error="The voice “bob” is gone. Choose another.")
    rejected = page.locator("#rejected li")
    expect(rejected).to_have_text(["<img src=y>.onnx: it is incomplete, or not an ONNX file"])
    expect(rejected).to_be_visible()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    broken.unlink()
    voices.select_option(name)
    sent = []
    page.once("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    speaks(page)
    assert json.loads(sent[0])["voice"] == name
    expect(rejected).to_have_count(0)


def test_back_from_the_docs_every_setting_is_as_it_was(page, two_models):
    page.goto(two_models[0].url)
    page.get_by_role("combobox", name="Model").select_option("piper")
    page.get_by_role("combobox", name="Voice").select_option("ann")
    page.get_by_role("slider", name="Speed", exact=True).fill("1.5")
    page.route("**/swagger-ui*", lambda route: route.fulfill(body="window.SwaggerUIBundle = () => {}"))
    page.get_by_role("link", name="API docs").click()
    expect(page).to_have_title("voxtick API")
    page.go_back()
    page.unroute_all()
    shows(page, running="piper on cpu")
    expect(page.get_by_role("slider")).to_have_value("1.5")
    expect(page.locator("#speed-value")).to_have_text("1.5×")


# /docs


def test_on_the_docs_page_the_example_speaks_and_the_answer_can_be_played_and_saved(page, two_models):
    page.goto(f"{two_models[0].url}/docs")
    page.get_by_text("/v1/audio/speech").click()
    page.locator(".try-out__btn").click()
    page.locator(".execute").click()
    wait_until(lambda: page.locator("audio").evaluate("audio => audio.duration > 0.5"))
    name, file = saved_by(page, page.get_by_text("Save speech"))
    assert name == "speech.mp3" and decode(file.read_bytes()).std() > 0.01


def test_the_example_of_every_speech_route_works_as_it_stands(hum_server):
    response, spoken = hum_server.http("GET", "/openapi.json"), set()
    assert "#/$defs" not in response.text  # Swagger UI could not follow such a reference.
    for path, methods in response.json()["paths"].items():
        if (route := methods.get("post")) and "codecs" not in route["tags"]:
            url = path.format(**{each["name"]: each["example"] for each in route.get("parameters", ())})
            body = route["requestBody"]["content"]["application/json"]["example"]
            answer = hum_server.http("POST", url, json=body)
            assert answer.status_code == 200 and len(answer.content) > 2000, (path, answer.text)
            spoken.add(path)
    assert spoken > {"/v1/audio/speech", "/v1/models/{name}/invoke", "/tts/bytes", "/api/tts_streaming"}
