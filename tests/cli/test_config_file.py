"""voxtick's own config file."""

import json
import socket

import pytest
from support.serving import (
    ADMIN,
    KEY,
    PATIENCE,
    VOXTICK,
    Server,
    assert_fails,
    free_port,
    run,
    running_server,
    start,
)

from voxtick.cli.options import shared
from voxtick.cli.options.serve import ServeOptions
from voxtick.cli.options.setup import Setup
from voxtick.common.errors import SetupError

TWO_MODELS = """
device = "cuda"
slots = 3
temperature = 0.4
default_voice = "anna"

[models.small]
source = "piper"
voices = "voices"

[models.large]
source = "kyutai/tts-1.6b-en_fr"
slots = "auto"
compile = false
"""


@pytest.fixture
def setup(tmp_path, monkeypatch, offline_hub):
    def setup(text, encoding="utf-8", **given):
        monkeypatch.setattr(shared, "has_gpu", lambda: False)
        (file := tmp_path / "voxtick.toml").write_bytes(text.encode(encoding))
        return Setup(given | {"config": file})

    return setup


def summary(setup):
    loads = {name: load for name, (load,) in setup.resolve()[0].items()}
    return [(name, each.config.device, each.slots, each.config.default_voice) for name, each in loads.items()]


def test_every_option_may_be_written(setup):
    unwritable = ("config", "cpu", "silent")
    defaults = {each.name: each.default for each in ServeOptions.parameters() if each.name not in unwritable}
    text = "".join(f"{name} = {json.dumps(value)}\n" for name, value in defaults.items() if value is not None)
    options = setup(text).options
    assert {name: options.gateway.get(name, getattr(options, name, None)) for name in defaults} == (
        defaults | {"alias": []}
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tables_take_the_servers_options_and_paths_start_at_the_file(setup, tmp_path, encoding):
    written = setup(TWO_MODELS.replace("\n", "\r\n"), encoding)
    assert summary(written) == [("small", "cpu", 3, "anna"), ("large", "cuda", None, None)]
    (small,), (large,) = written.resolve()[0].values()
    assert (small.config.voice_folder, small.config.temp) == ([str(tmp_path / "voices")], 0.4)
    assert (large.config.hf_repo, large.config.temp, large.config.eager) == (
        "kyutai/tts-1.6b-en_fr",
        0.4,
        True,
    )


def test_options_beat_the_tables_and_choose_the_default(setup):
    assert summary(setup(TWO_MODELS, device="cpu", slots="5", model="large", default_voice="bob")) == [
        ("large", "cpu", 5, "bob"),
        ("small", "cpu", 5, None),
    ]
    assert [each[0] for each in summary(setup(TWO_MODELS, model="hum", device="cpu"))] == [
        "hum",
        "small",
        "large",
    ]
    assert [each[0] for each in summary(setup(TWO_MODELS.replace("large", "default")))] == [
        "default",
        "small",
    ]


def test_one_value_stands_for_a_list(setup, tmp_path):
    text = 'model = "hum"\napi_key = 1234\nvoices = "hf-snapshot://a/b"\nmodel_root = ["."]\nalias.a = "b"'
    written = setup(text, alias=["c=d"])
    settings = written.resolve()[1]
    assert (settings.api_keys, settings.model_roots) == (("1234",), (str(tmp_path),))
    assert (written.options.voices, settings.aliases) == (["hf-snapshot://a/b"], {"a": "b", "c": "d"})


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("max_queu = 3", "voxtick.toml: unknown key 'max_queu': the nearest is 'max_queue'"),
        ("Max-Lead = 3", "the nearest is 'max_lead'"),
        ('[modles.a]\nsource = "hum"', "the nearest is 'models'"),
        ('[model.a]\nsource = "hum"', r"\[models.NAME\]"),
        ('[[models]]\nsource = "hum"', r"\[models.NAME\]"),
        ('[models.a]\nsorce = "hum"', "'models.a.sorce': the nearest is 'models.a.source'"),
        ('[models.a]\nmodel = "hum"', "write source"),
        ('[models.a]\nsource = "hum"\nport = 1', "above the first table"),
        ('[models.tts-1.6b]\nsource = "hum"', "Quote a name with a dot"),
        ('model = "hum"\nlog_dir = "/x"', "unknown key 'log_dir'"),
        ('model_root = "~nobody-at-all"', "is not a folder"),
        ('model = "hum"\nmax_models = 1\n[models.a]\nsource = "hum"', "raise max_models"),
        ("[models.a]\nslots = 1", "models.a.source: Field required"),
        ('[models."a b"]\nsource = "hum"', "not 'a b'"),
        ('model = "hum"\n[models.default]\nsource = "hum"', "both set the default"),
        ("port = 70000", "port: .* 65535"),
        ("fade = nan", "fade: "),
        ('log_level = "loud"', "log_level: "),
        ('[alias]\nsonic-3.5 = "anna"', "Quote a name with a dot"),
        ("model = hum", "is not TOML"),
    ],
)
def test_a_mistake_is_named(setup, text, phrase):
    with pytest.raises(SetupError, match=phrase):
        setup(text).resolve()


def test_a_server_has_both_models_and_an_option_beats_a_variable_which_beats_the_file(tmp_path):
    (file := tmp_path / "voxtick.toml").write_text(
        f'admin_key = "{ADMIN}"\nmax_contexts = 1\nmax_word = 10\nmax_pause = 1\n'
        '[models.one]\nsource = "hum"\nslots = 1\n[models.two]\nsource = "hum"\nslots = 2\n'
    )
    variables = {"VOXTICK_MAX_WORD": "20", "VOXTICK_MAX_CONTEXTS": "2"}
    with running_server("--config", file, "--max-contexts", 64, "--name", "hum", **variables) as server:
        models = server.http("GET", "/v1/models", ADMIN).json()["data"]
        assert [(each["id"], each["slots"], each["default"]) for each in models] == [
            ("hum", 1, True),
            ("two", 2, False),
        ]
        with server.native(KEY) as socket:
            for context, text in enumerate(["w" * 21, '<break time="2s"/>', "Hi", "Hi", "Hi"]):
                socket.start(f"{text} ", context, model="two")
            assert "20 characters" in socket.until("error", 0)[-1]["message"]
            assert "1 s" in socket.until("error", 1)[-1]["message"]
            assert socket.speak("Hi", model="two").words == ["Hi"]


def test_it_is_ready_and_speaks_while_a_second_model_loads(tmp_path):
    """That model waits for a Hub that never answers."""
    (file := tmp_path / "voxtick.toml").write_text(
        'model = "hum"\n[models.late]\nsource = "hum"\nvoices = "hf-snapshot://a/b"\n'
        '[models.last]\nsource = "hum"'
    )
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(PATIENCE)
        env, log = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}, tmp_path / "log"
        arguments = ["serve", "--config", file, "--port", port := free_port()]
        server = Server(start(VOXTICK, arguments, env, log, log), log, port)
        try:
            with hub.accept()[0]:
                assert (server.code("/readyz"), server.speak("Hi.").words) == (200, ["Hi."])
                for name in ("late", "last"):  # Neither may be taken for another service's model.
                    body = {"transcript": "Hi.", "model_id": name}
                    assert server.http("POST", "/tts/bytes", json=body).status_code == 503
                body = {"input": "Hi.", "voice": "a voice of the next model"}
                assert server.http("POST", "/v1/audio/speech", json=body).status_code == 503
        finally:
            server.process.kill()
            server.process.wait()


def test_a_misspelt_key_stops_the_start(tmp_path):
    (file := tmp_path / "voxtick.toml").write_text("prot = 1")
    assert_fails(run("serve", "--config", file), "'prot'", "'port'")
