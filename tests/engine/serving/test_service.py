"""The `init` and `step` contract, apart from what the model says."""

import inspect
import json
import shutil
import subprocess
import sys
import time
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.oracle import assert_same_speech
from support.stepping import END, FREE, RESET, speak, start, step, utterance

import voxtick.engine
from voxtick.engine import Flag, SetupError
from voxtick.engine.interface.config import Config
from voxtick.engine.models.kyutai.model import KyutaiModel
from voxtick.engine.serving.service import Service

SUFFIX = ".1e68beda@240.safetensors"


@pytest.fixture
def model(checkpoint):
    return KyutaiModel(3, Config(hf_repo=checkpoint, device="cpu", temp=0))


@pytest.fixture
def service(model):
    return Service(model)


def test_the_public_api_is_pinned(service):
    assert voxtick.engine.__all__ == ["Flag", "SetupError", "init"]
    assert list(inspect.signature(voxtick.engine.init).parameters) == ["batch_size", "config"]
    assert list(inspect.signature(service.step).parameters) == ["updates", "pcm_out", "flags_out", "code_out"]
    assert {name for name in dir(service) if not name.startswith("_")} == {"batch_size", "errors", "step"}
    flags = {"HAS_PCM": 1, "IS_EOS": 2, "WORD_FINISHED": 4, "AR_STEP": 8, "MISSING_WORDS": 16}
    assert {flag.name: flag.value for flag in Flag} == flags
    assert set(Config.model_fields) == {
        *(
            "hf_repo",
            "eager",
            "max_rows",
            "cache_mb",
            "config_path",
            "moshi_weight",
            "mimi_weight",
            "tokenizer",
            "device",
            "dtype",
            "codec_dtype",
            "n_q",
        ),
        *(
            "voice_folder",
            "default_voice",
            "prefetch_voices",
            "voice_encoder",
            "temp",
            "cfg_coef",
            "padding_bonus",
            "max_padding",
        ),
        *(
            "initial_padding",
            "final_padding",
            "padding_between",
            "interleaved_text_only",
            "debug",
            "log_folder",
        ),
    }


def test_the_gateway_and_the_command_line_do_not_load_torch():
    code = "import sys, voxtick.cli.main, voxtick.gateway.web.server; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_slot_waits_for_two_words_of_lookahead_and_speaks_at_its_19th_step(service):
    assert step(service, [(1, [RESET, 1, 9], None)])[1] == [0, Flag.AR_STEP, 0]
    step(service)
    assert step(service, [(1, [10], None), (1, [3, 3], None)])[1] == [0, Flag.MISSING_WORDS, 0]
    flags = [step(service, [(1, [11], None)] * 20)[1][1]] + [step(service)[1][1] for _ in range(16)]
    assert [bool(each & Flag.HAS_PCM) for each in flags] == [False] * 16 + [True]


def test_a_step_with_nothing_to_do_sleeps_and_one_with_work_does_not(service, monkeypatch):
    sleeps = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=sleeps.append)  # Other threads really sleep.
    monkeypatch.setattr("voxtick.engine.serving.service.time", clock)
    speak(service, [utterance(1, 3)])
    assert not sleeps
    step(service)
    step(service, [(0, [RESET], None)])
    assert [step(service)[1][0] for _ in range(2)] == [Flag.AR_STEP, Flag.MISSING_WORDS]
    assert sleeps == [0.002, 0.002]


def test_finished_and_freed_slots_are_silent_and_hold_no_memory(model, service):
    step(service, utterance(0, 40).updates(0) + utterance(4, 40).updates(1) + utterance(1, 1).updates(2))
    network = model.network
    assert (network.voices.voices_in_use, network.cache.pages_in_use) == (2, 3)
    while not step(service)[1][2] & Flag.IS_EOS:
        pass
    assert step(service, [(0, [FREE], None), (1, [FREE], None), (2, [7], None)])[1] == [0, 0, 0]
    assert network.voices.voices_in_use == network.cache.pages_in_use == network.codec.cache.pages_in_use == 0


def test_a_reused_page_does_not_pass_on_a_nan(model, service):
    (expected,) = speak(service, [utterance(1, 8)])
    with torch.inference_mode():
        model.network.cache.pool[:, 2:] = model.network.codec.cache.pool[:, 2:] = np.nan
    assert_same_speech(speak(service, [utterance(1, 8), utterance(2, 20)])[:1], [expected])


def test_n_q_skips_the_other_codebooks(checkpoint):
    def operations(n_q):
        service = start(checkpoint, 1, n_q=n_q, eager=True)  # The profiler does not see C++.
        step(service, utterance(0, 20).updates(0))
        while not step(service)[1][0] & Flag.HAS_PCM:
            pass
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            step(service)
        return len(profile.events())

    assert operations(2) < 0.7 * operations(8)


BAD_UPDATES = [
    (([], None), "at least one token"),
    (([500], None), "token 500 is outside"),
    (([7, -5], None), "token -5 is outside"),
    (([END, 7], None), "token -2 is outside"),
    (([2**70], None), "is outside"),
    (([7] * 2000, None), "limit is 1024"),
    (([1.5], None), "integers"),
    ((None, None), "integers"),
    (([7],), "an update is"),
    (([RESET, 7], 42), "a voice is"),
    (([RESET, 7], np.zeros((512, 125), "f4")), "shape [1, 512, 125]"),
    (([RESET, 7], np.zeros((1, 512, 0), "f4")), "shape [1, 512, 125]"),
    (([RESET, 7], np.full((1, 512, 125), np.nan)), "finite"),
    (([RESET, 7], np.full((1, 512, 125), 1e38, "f4")), "magnitude"),
    (([RESET, 7], np.full((1, 512, 125), "a")), "numbers"),
    (([RESET, 7], None, {"temperature": -1}), "temperature"),
    (([RESET, 7], None, {"temprature": 1}), "temprature"),
    (([RESET, 7], None, {"cfg": 1.7}), "one of 1.0, 1.5"),
]


def test_a_bad_update_ends_its_own_slot_and_no_other(service):
    text = utterance(1, 12)
    expected = speak(service, [text])
    for update, cause in BAD_UPDATES:
        flags = step(service, [(2, [RESET, 1, 9], None), (2, *update), (2, [8], None)])[1]
        assert flags == [0, 0, Flag.IS_EOS]
        assert cause in service.errors[2]

    bad = [[(2, [RESET, 1, 9], None), (2, *update)] for update, _ in BAD_UPDATES]
    bad.append([(3, [RESET], None), (-1, [RESET], None), ("0", [RESET], None), (), None])
    assert_same_speech(speak(service, [text], meddle=lambda: bad.pop() if bad else []), expected)
    assert not bad


def test_words_after_the_end_are_an_error_that_spares_the_slots_next_client(service):
    late = [*utterance(0, 2).updates(0), (0, [9], None)]
    assert step(service, late)[1][0] == Flag.IS_EOS
    assert "after the end" in service.errors[0]
    assert step(service, [*late, (0, [RESET, 1, 9], None)])[1][0] == Flag.AR_STEP


def test_voice_names(service, caplog):
    names = [
        "default.wav",
        None,
        "team/bobo",
        "équipe/zoé 2.wav",
        unicodedata.normalize("NFD", "équipe/zoé 2.wav"),
    ]
    codes = [heard.codes for heard in speak(service, [utterance(0, 2, voice=name) for name in names])]
    assert codes[0] == codes[1] == codes[2] != codes[3] == codes[4]
    assert caplog.messages == [
        "unknown voice 'team/bobo': using 'default.wav'. The nearest is 'team/bob.wav'"
    ]


def test_a_damaged_voice_file_ends_only_the_streams_that_ask_for_it(checkpoint, tmp_path):
    shutil.copy(checkpoint / "voices" / f"default.wav{SUFFIX}", tmp_path / f"a{SUFFIX}")
    (tmp_path / f"b{SUFFIX}").write_bytes(b"half a file")
    service = start(checkpoint, 2, voice_folder=tmp_path)
    assert step(service, [(0, [RESET, 9], None), (1, [RESET, 9], "b")])[1] == [Flag.AR_STEP, Flag.IS_EOS]
    assert f"b{SUFFIX}" in service.errors[1]


def test_unknown_config_keys_are_named(checkpoint, caplog):
    start(checkpoint, 1, cfg_is_no_text=True, log_folder="/nowhere")
    assert caplog.messages == ["ignoring unknown config keys: cfg_is_no_text"]


def test_a_hub_checkpoint_and_snapshot_voices_load_from_the_hubs_cache(checkpoint, offline_hub):
    for repo, source in (("owner--model", checkpoint), ("owner--voices", checkpoint / "voices")):
        shutil.copytree(source, offline_hub / f"models--{repo}" / "snapshots" / ("0" * 40))
        (offline_hub / f"models--{repo}" / "refs").mkdir()
        (offline_hub / f"models--{repo}" / "refs" / "main").write_text("0" * 40)
    service = start("owner/model", 1, voice_folder="hf-snapshot://owner/voices/**/*.safetensors")
    assert_same_speech(speak(service, [utterance(1, 2)]), speak(start(checkpoint, 1), [utterance(1, 2)]))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"n_q": 9}, "has 8 codebooks"),
        ({"cfg_coef": 1.7}, "cfg_coef"),
        ({"temp": "hot"}, "temp"),
        ({"dtype": "int3"}, "dtype"),
        ({"codec_dtype": "bfloat16"}, "codec_dtype"),
        ({"device": "gpu"}, "unknown device"),
        ({"device": "ipu"}, "cannot use 'ipu'"),
        ({"device": "cuda:99"}, "finds no GPU"),
        ({"default_voice": "nobody"}, "default voice: unknown voice 'nobody'"),
        ({"voice_folder": "/no/such/folder"}, "does not exist"),
        ({"hf_repo": "./no/such/folder"}, "neither a folder"),
        ({"moshi_weight": "/no/such/file"}, "does not exist"),
        ({"moshi_weight": __file__}, "must be a .safetensors file"),
        ({"config_path": __file__}, "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_setup_gets_one_line(checkpoint, config, message):
    with pytest.raises(SetupError, match=message) as error:
        start(checkpoint, 1, **config)
    assert "\n" not in str(error.value)


def test_damaged_weights_get_one_line(checkpoint, tmp_path):
    (tmp_path / "half.safetensors").write_bytes(b"\0" * 100)
    with pytest.raises(SetupError, match=r"^cannot load the checkpoint.*$"):
        start(checkpoint, 1, moshi_weight=tmp_path / "half.safetensors")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positional_embedding": "rope_concat"}, "positional_embedding = 'rope_concat'"),
        ({"tts_config": {"audio_delay": 1.28, "max_speakers": 2}}, "max_speakers = 2"),
    ],
)
def test_another_architecture_is_refused_rather_than_run_wrongly(checkpoint, tmp_path, change, message):
    config = json.loads((checkpoint / "config.json").read_text()) | change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SetupError, match=message):
        start(checkpoint, 1, config_path=tmp_path / "config.json")
