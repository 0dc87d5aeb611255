"""The documented Python API is as it was released."""

from pathlib import Path

import pytest
from support.coding import KANI
from support.released import assert_as_released, function_facts, member_facts, public

from voxtick import engine
from voxtick.engine import codecs

CONFIG_KEYS = """hf_repo config_path moshi_weight mimi_weight tokenizer voice_folder default_voice
prefetch_voices voice_encoder device dtype eager max_rows cache_mb n_q temp cfg_coef padding_bonus
initial_padding final_padding padding_between max_padding debug"""


def module_facts(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        yield f"{path}: is exported"
        if not isinstance(value, type):
            yield from function_facts(path, value)
        else:
            bases = [each.__name__ for each in value.__mro__ if not each.__module__.startswith("voxtick")]
            yield from (
                f"{path}: extends {base}" for base in bases if base in ("Exception", "int", "IntFlag")
            )


def test_the_engine(checkpoint):
    service = engine.init(1, {"hf_repo": checkpoint, "device": "cpu", "n_q": 1})
    facts = [*module_facts(engine), *member_facts("service", service, public(dir(service)))]
    facts += [f"Flag.{flag.name}: is {flag.value}" for flag in engine.Flag]
    assert_as_released(facts, Path(__file__).with_name("engine.txt"))


def test_the_engine_reads_every_key_of_its_config(tmp_path):
    """An unknown key would only be named in a warning."""
    for key in CONFIG_KEYS.split():
        with pytest.raises(engine.SetupError, match=rf"\b{key}\b"):
            engine.init(1, {"hf_repo": tmp_path, "device": "cpu", key: object()})


def test_the_codecs(codec_named):
    codec = codec_named(KANI)
    decoder = codec.streaming_decoder(1)
    with pytest.raises(codecs.RequestError) as refusal:
        codec.check([-1])
    facts = [
        *module_facts(codecs),
        *member_facts("codec", codec, public(dir(codec))),
        *member_facts("decoder", decoder, public(dir(decoder))),
        f"RequestError.code: is {refusal.value.code} for bad codes",
        f"codecs.SetupError is engine.SetupError: {codecs.SetupError is engine.SetupError}",
    ]
    assert_as_released(facts, Path(__file__).with_name("codecs.txt"))
