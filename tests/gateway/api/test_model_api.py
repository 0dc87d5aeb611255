"""Loading, listing, invoking and unloading models on a running server."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from support.callers import calling
from support.listening import decode
from support.oracle import Oracle
from support.serving import ADMIN, KEY, VOXTICK, has_ended, running_server, wait_until

from voxtick.common.errors import RequestError
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.messages import Load
from voxtick.engine.models.kyutai.family import KYUTAI
from voxtick.engine.models.registry import FAMILIES
from voxtick.gateway.models.sources import AllowedSources

TEXT = "The quick brown fox."


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def running(root, cloning):
    shutil.copytree(cloning, root / "cloning")
    options = ["--admin-key", ADMIN, "--model-root", root, "--max-models", 4, "--flush-after-word", 600]
    with running_server("--model", "hum", "--fade", 0, *options, command=VOXTICK) as server:
        assert server.load("clone", source="cloning", slots=3, compile=False).json()["slots"] == 3
        yield server


@pytest.fixture
def server(running):
    yield running
    running.wait_for(used=0)
    wait_until(lambda: [worker["model"] for worker in running.status()["workers"]] == ["hum", "clone"])


def pids(server, name):
    return {
        worker["state"]: worker["pid"] for worker in server.status()["workers"] if worker["model"] == name
    }


def assert_error(response, status, phrase):
    assert (response.status_code, response.json()["statusCode"]) == (status, status), response.text
    assert phrase in response.json()["message"]


def test_models_are_listed_and_each_route_can_name_one(server, root):
    listing = server.http("GET", "/v1/models").json()
    assert listing["models"] == [model["id"] for model in listing["data"]] == ["hum", "clone"]
    assert [(model["source"], model["default"]) for model in listing["data"]] == [
        ("hum", True),
        (str(root / "cloning"), False),
    ]
    assert server.http("GET", "/v1/models/default").json()["name"] == "hum"
    assert len(server.http("GET", "/v1/voices?model=clone").json()["voices"]) == 4
    expected = server.invoke("clone", text=TEXT, seed=1)
    assert expected.headers["content-disposition"] == "attachment; filename=audio.wav"
    np.testing.assert_allclose(
        server.speak(TEXT, model="clone", seed=1).pcm, decode(expected.content), atol=1e-4
    )
    assert_error(server.invoke("other", text=TEXT), 404, "this server has 'hum', 'clone'")
    assert_error(server.unload("other"), 404, "unknown model 'other'")


def test_invocations_share_the_batch_and_repeat_for_a_seed(server):
    def invoke(seed):
        return decode(server.invoke("clone", text=TEXT, seed=seed, top_p=0.9, repetition_penalty=1.5).content)

    alone, ticks = invoke(1), server.metric("voxtick_tick_seconds_count", model="clone")
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(invoke, [1, 1, 2]))
    ticks = server.metric("voxtick_tick_seconds_count", model="clone") - ticks
    assert ticks < sum(len(pcm) // 1920 + 18 for pcm in together)
    for pcm in together[:2]:
        np.testing.assert_allclose(pcm, alone, atol=1e-4)
    assert not np.allclose(together[2][:9600], alone[:9600], atol=0.01)
    short = server.invoke("clone", text=TEXT, seed=1, top_p=0.9, repetition_penalty=1.5, max_new_tokens=3)
    np.testing.assert_allclose(decode(short.content), alone[: 3 * 1920], atol=1e-4)


def test_prompt_tokens_clone_as_the_recording_that_they_come_from_does(server, cloning):
    tts = Oracle(cloning).tts
    codes = tts.get_prefix(cloning / "voices" / "team" / "alice.wav")[1:].tolist()
    by_codes = server.invoke("clone", text=TEXT, temperature=0, prompt_tokens=codes)
    by_name = server.invoke("clone", text=TEXT, temperature=0, speaker="team/alice.wav")
    np.testing.assert_allclose(decode(by_codes.content), decode(by_name.content), atol=1e-4)
    assert by_name.content != server.invoke("clone", text=TEXT, temperature=0).content
    for frames in (1, 125):
        assert len(server.invoke("clone", text="Hi.", prompt_tokens=[[5] * frames] * 32).content) > 1920


@pytest.mark.parametrize(
    ("model", "body", "status", "phrase"),
    [
        ("hum", {"top_k": 5, "top_p": 0.5, "seed": 1}, 400, "cannot honour top_k, top_p:"),
        ("hum", {"prompt_tokens": [[1]]}, 400, "cannot honour prompt_tokens"),
        ("clone", {"prompt_text": "Hi", "use_g2p": True}, 400, "cannot honour prompt_text, use_g2p"),
        ("clone", {"prompt_tokens": "/tmp/codes.npy"}, 400, "prompt_tokens"),
        ("clone", {"prompt_tokens": [[1, 2]] * 7}, 400, "prompt_tokens: give 8 lists"),
        ("clone", {"prompt_tokens": [[1, 2]] * 7 + [[1]]}, 400, "prompt_tokens: give 8 lists"),
        ("clone", {"prompt_tokens": [[1] * 126] * 8}, 400, "1 to 125 frames"),
        ("clone", {"prompt_tokens": [[2**70]] * 8}, 400, "prompt_tokens: a code is outside"),
        ("clone", {"prompt_tokens": [[1]] * 8, "speaker": "default"}, 400, "not both"),
        ("clone", {"speaker": "alise"}, 404, "did you mean"),
        ("clone", {"temperature": -1}, 400, "temperature"),
        ("clone", {"temprature": 1}, 400, "temprature"),
        ("clone", {"text": "a" * 2001}, 413, "too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_field_that_cannot_be_honoured_is_named(server, model, body, status, phrase):
    assert_error(server.invoke(model, **{"text": TEXT} | body), status, phrase)


def test_nulls_and_fishs_values_for_nothing_are_defaults(server):
    body = dict.fromkeys(["top_k", "top_p", "speaker", "prompt_tokens", "prompt_text", "seed"])
    assert server.invoke("hum", text=TEXT, max_new_tokens=0, use_g2p=False, **body).status_code == 200


def test_a_replacement_takes_over_when_warm_and_streams_on_the_old_one_finish(server):
    assert server.load("extra", source="hum", slots=1).status_code == 200
    old = pids(server, "extra")["serving"]
    with server.native() as socket:
        socket.start("Hello ", model="extra")
        socket.until("status")
        assert server.load("extra", source="hum", slots=2).json()["slots"] == 2
        assert pids(server, "extra")["retiring"] == old
        assert server.invoke("extra", text=TEXT).status_code == 200
        assert_error(server.load("fifth", source="hum"), 409, "the limit is 4 models")
        socket.send("flush")
        socket.send("text", text="there.")
        socket.send("end")
        assert socket.until("done").words == ["Hello", "there."]
        wait_until(lambda: has_ended(old))

        socket.start("Hello ", "last", model="extra")
        socket.until("status", "last")
        assert server.unload("extra").json() == {"message": "Model deleted.", "finishing": 1}
        assert server.invoke("extra", text=TEXT).status_code == 404
        socket.send("end", "last")
        assert socket.until("done", "last").words == ["Hello"]


def test_a_reload_of_the_same_source_keeps_what_it_does_not_name(server, root):
    (root / "my voices").mkdir()
    (root / "my voices" / "clip.wav").touch()
    assert server.load("extra", source="hum", slots=2, voices="my voices").status_code == 200
    assert server.load("extra", source="hum").json()["slots"] == 2
    assert server.http("GET", "/v1/voices?model=extra").json()["rejected"][0]["file"] == "clip.wav"
    server.unload("extra")


def test_a_model_named_default_becomes_the_default(server):
    assert server.load("default", source="hum").json()["default"]
    with server.native() as socket:
        assert socket.ready["model"] == "default"
    server.unload("default")


def test_a_failed_load_changes_nothing_and_pickles_are_refused(server, root, checkpoint):
    before = pids(server, "clone")
    folder = shutil.copytree(checkpoint, root / "pickled")
    settings = json.loads((folder / "config.json").read_text())
    (folder / settings["moshi_name"]).rename(folder / "model.pt")
    (folder / "config.json").write_text(json.dumps(settings | {"moshi_name": "model.pt"}))
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(server.load, "clone", source=str(folder))
        wait_until(lambda: "loading" in pids(server, "clone"))
        assert_error(server.unload("clone"), 409, "is being loaded")
        assert_error(server.load("clone", source="hum"), 409, "is being loaded")
        assert server.invoke("clone", text="Hi.").status_code == 200
        assert_error(loading.result(), 422, "'model.pt' must be a .safetensors file")
    assert_error(server.load("clone", source="hum", dtype="int8"), 422, "--dtype")
    assert_error(server.load("clone", source="hum", default_voice="nobody"), 422, "unknown voice")
    assert pids(server, "clone") == before


def test_only_an_admin_loads_and_only_from_where_the_server_allows(server, checkpoint):
    assert (server.load("x", None, source="hum").status_code, server.unload("hum", KEY).status_code) == (
        401,
        403,
    )
    assert server.http("GET", "/v1/models", key=None).status_code == 401
    assert_error(server.load("x", source=str(checkpoint)), 403, "--model-root")
    assert_error(server.load("x", source="hum", voices=str(checkpoint / "voices")), 403, "voices is neither")
    assert_error(server.load("a b", source="hum"), 400, "a model's name")
    assert_error(server.load("x", source="hum", llama={}), 400, "llama")


def test_allowed_sources(tmp_path, monkeypatch):
    for folder in ("root/inside", "root/$ELSEWHERE", "root-not/model", "own/voices", "friend/local"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "root/link").symlink_to(tmp_path / "root-not")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ELSEWHERE", "../root-not")
    started_with = [Load(KYUTAI, 1, Config(hf_repo=tmp_path / "own")), Load(KYUTAI, 1, Config())]
    sources = AllowedSources([str(tmp_path / "root")], ["friend"], started_with, FAMILIES)
    assert sources.model("inside") == sources.model(f"{tmp_path}/root/inside/") == f"{tmp_path}/root/inside"
    for source in ("piper", "friend/model", "kyutai/tts-0.75b-en-public", f"{tmp_path}/own"):
        assert sources.model(source) == source
    assert sources.voices("hf-snapshot://kyutai/tts-voices/**/*.wav")
    outside = ["../root-not", f"{tmp_path}/root-not/model", "link/model", "$ELSEWHERE", "/", "~", "a\0b"]
    for source in (*outside, "stranger/model", "friend/../..", "friend/local", "friendly/model", "x" * 4000):
        with pytest.raises(RequestError, match="--model-root"):
            sources.model(source)
    for address in (*outside, "hf-snapshot://stranger/voices", "hf-snapshot://kyutai/../stranger"):
        with pytest.raises(RequestError, match="--model-root"):
            sources.voices(address)


def test_ten_loads_and_unloads_give_the_memory_back_while_another_model_speaks(server):
    gateway = psutil.Process(server.process.pid)

    def cycle(name):
        assert server.load(name, source="hum", slots="auto").status_code == 200
        pid = pids(server, name)["serving"]
        assert server.invoke(name, text=TEXT).status_code == 200
        assert server.unload(name).status_code == 200
        wait_until(lambda: has_ended(pid))

    def usage():
        server.wait_for(used=0)
        wait_until(lambda: server.status()["sockets"] == 0)
        return gateway.memory_info().rss / 2**20, len(gateway.children())

    with calling(server, each=1) as outcomes:
        cycle("first")
        outcomes.wait_for_more()
    (megabytes, children), threads, files = usage(), gateway.num_threads(), gateway.num_fds()
    with calling(server, each=1) as outcomes:
        for index in range(10):
            cycle(f"model-{index}")
    assert set(outcomes) == {"whole"}
    assert usage()[0] < megabytes + 5 and usage()[1] == children
    wait_until(lambda: gateway.num_threads() <= threads and gateway.num_fds() <= files)
    assert "model-" not in server.http("GET", "/metrics").text
