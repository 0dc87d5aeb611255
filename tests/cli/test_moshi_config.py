"""`voxtick worker --config`, with files laid out as Kyutai's are."""

import logging

import pytest
from support.serving import KEY, assert_fails, run, running_server
from websockets import InvalidStatus

from voxtick.cli.options import shared as options
from voxtick.cli.options.config_file import read_config
from voxtick.cli.options.first_models import first_models
from voxtick.common.errors import SetupError
from voxtick.engine.models.kyutai.checkpoint import files

VOICES = "hf-snapshot://kyutai/tts-voices/**/*.safetensors"
TOP = f"""
authorized_ids = ["{KEY}", "another"]
instance_name = "speech"
log_dir = "$HOME/logs"
static_dir = "./www/"
"""
TTS = f"""
[modules.speech]
batch_size = 3
path = "/api/tts_streaming"
text_bos_token = 1
text_tokenizer_file = "hf://kyutai/tts-1.6b-en_fr/tokenizer_spm_8k_en_fr_audio.model"
type = "Py"

[modules.speech.py]
cfg_coef = 2.5
cfg_is_no_text = true
default_voice = "unmute-prod-website/default_voice.wav"
log_folder = "$HOME/logs"
n_q = 24
padding_between = 2
voice_folder = "{VOICES}"
"""
ASR = """
[modules.ears]
path = "/api/asr-streaming"
type = "BatchedAsr"

[modules.ears.model]
audio_codebooks = 20
"""


@pytest.fixture
def settle(tmp_path, monkeypatch, caplog):
    def settle(text, gpu=True, honor_n_q=False, encoding="utf-8", **given):
        monkeypatch.setattr(options, "has_gpu", lambda: gpu)
        caplog.set_level(logging.INFO)
        (tmp_path / "tts.toml").write_bytes(text.encode(encoding))
        models, _ = first_models(read_config(tmp_path / "tts.toml", honor_n_q).moshi, given, None, None)
        ((name, (load,)),) = models.items()
        return name, load.slots, load.config

    return settle


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_the_file_says_is_used_or_named_in_a_warning(settle, caplog, encoding):
    name, slots, config = settle((TOP + ASR + TTS).replace("\n", "\r\n"), encoding=encoding)
    assert (name, slots, config.hf_repo, config.device) == (
        "tts-1.6b-en_fr",
        3,
        "kyutai/tts-1.6b-en_fr",
        "cuda",
    )
    assert (config.cfg_coef, config.padding_between, config.voice_folder, config.n_q) == (
        2.5,
        2,
        VOICES,
        None,
    )
    first, module, n_q, keys = caplog.messages
    assert first.startswith("Model: kyutai/tts-1.6b-en_fr on cuda")
    assert "'ears', of type 'BatchedAsr'" in module
    assert "modules.speech.py.n_q = 24" in n_q and "--honor-n-q" in n_q
    assert keys.endswith(
        "not using instance_name, log_dir, static_dir, "
        "modules.speech.py.cfg_is_no_text, modules.speech.py.log_folder"
    )


def test_n_q_needs_an_opt_in_and_options_override_the_file(settle):
    assert settle(TTS, honor_n_q=True)[2].n_q == 24
    config = settle(TTS, n_q=16, cfg_coef=1.0, voice_folder=["mine"])[2]
    assert (config.n_q, config.cfg_coef, config.voice_folder, config.default_voice) == (16, 1, ["mine"], None)


def test_without_a_gpu_piper_stands_in_only_for_a_file_that_names_no_model(settle, caplog):
    config = settle(TTS, gpu=False)[2]
    assert (config.hf_repo, config.voice_folder, config.default_voice) == ("piper", None, None)
    assert "no CUDA GPU is found" in caplog.messages[0] and "py.voice_folder" in caplog.messages[1]
    for line in ('hf_repo = "kyutai/tts-1.6b-en_fr"', 'moshi_weight = "my.safetensors"'):
        assert settle(TTS + line, gpu=False)[2].hf_repo == "kyutai/tts-1.6b-en_fr"


def test_files_may_be_on_the_hub_or_below_a_variable(settle, checkpoint, monkeypatch):
    monkeypatch.setenv("MODELS", str(checkpoint))
    monkeypatch.setattr(files, "download_file", lambda repo, name: checkpoint / {"a/b": name}[repo])
    own = files.locate(settle(f'{TTS}hf_repo = "$MODELS"')[2])
    parts = f'config_path = "$MODELS/config.json"\nmoshi_weight = "hf://a/b/{own.language_model.name}"'
    assert files.locate(settle(f'{TTS}hf_repo = "a/b"\n{parts}')[2]) == own


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (TOP + ASR, r"no module of type 'Py'.* ears \(BatchedAsr\)"),
        ("authorized_ids = [", "is not TOML"),
        ('authorized_ids = "key"' + TTS, "authorized_ids: "),
        (TTS.replace("= 3", "= 0"), "modules.speech.batch_size: "),
        (TTS.replace("2.5", '"high"'), "cfg_coef: "),
        (TTS + TTS.replace("speech", "twin"), "the same path"),
    ],
    ids=range(6),
)
def test_a_bad_file_names_its_fault(settle, text, phrase):
    with pytest.raises(SetupError, match=phrase):
        settle(text)


def test_a_worker_serves_each_module_at_its_path_with_the_files_keys(tmp_path):
    second = (
        TTS.replace("speech", "second").replace("/api/tts_streaming", "/api/second").replace("= 3", "= 1")
    )
    (file := tmp_path / "tts.toml").write_text(TOP + TTS + second)
    with running_server(
        "--config", file, "-a", "127.0.0.1", "--model", "hum", verb="worker", key=None
    ) as server:
        modules = server.http("GET", "/api/modules_info").json()
        assert {each["path"]: each["total_slots"] for each in modules} == {
            "/api/tts_streaming": "3",
            "/api/second": "1",
        }
        assert server.http("GET", "/v1/models").json()["models"] == ["speech", "second"]
        assert server.say("Hello.").words == server.say("Hello.", path="/api/second", key="another").words
        assert server.metric("voxtick_streams_ended_total", model="second") == 1
        with pytest.raises(InvalidStatus, match="401"):
            server.say("Hello.", key=None)


@pytest.mark.parametrize(
    ("verb", "top", "host"),
    [("worker", TOP, "0.0.0.0"), ("worker", "", "127.0.0.1"), ("serve", TOP, "127.0.0.1")],
)
def test_only_a_worker_with_keys_listens_on_every_address(tmp_path, monkeypatch, verb, top, host):
    from voxtick.cli import main
    from voxtick.cli.commands import serve
    from voxtick.gateway.web import server

    def listen(*address):
        raise SetupError(address)

    monkeypatch.setattr(server, "listen", listen)
    monkeypatch.setattr(serve.logs, "configure", lambda *_: None)
    (file := tmp_path / "tts.toml").write_text(top + TTS)
    with pytest.raises(SetupError) as error:
        main.app([verb, "--config", str(file), "--cpu", "-l", "warn", "--silent"], standalone_mode=False)
    assert error.value.args == ((host, 8080),)


def test_a_worker_needs_its_file():
    assert_fails(run("worker"), "--config")
