"""Codecs load from their published files, strictly, and run no code from them."""

import gzip
import inspect
import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from support.coding import KANI, error, random_codes, sound

from voxtick.bench.synthetic_codecs import write_nemo
from voxtick.engine import codecs
from voxtick.engine.codecs import SetupError
from voxtick.engine.codecs.weights.reading import read_weight_file
from voxtick.engine.interface.config import Config
from voxtick.engine.models.codec.family import CODEC
from voxtick.engine.models.registry import FAMILIES


def load(source, **options):
    return codecs.load(source, "cpu", **options)


def is_codec(source):
    return FAMILIES.recognise(Config(hf_repo=source)) is CODEC


def assert_same(got, expected):
    pcm = sound(expected.sample_rate, 0.5)
    assert torch.equal(got.encode(pcm), expected.encode(pcm))
    if expected.can_decode:
        codes = random_codes(expected, 3)
        assert error(got.decode(codes), expected.decode(codes)) < 1e-4


def test_the_public_api_is_pinned(codec_named):
    def public(value):
        found = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
        return {
            name: " ".join(inspect.signature(each).parameters) if inspect.ismethod(each) else None
            for name, each in found.items()
        }

    codec = codec_named("fish")
    assert codecs.__all__ == ["RequestError", "SetupError", "load"]
    assert (
        " ".join(inspect.signature(codecs.load).parameters)
        == "path_or_hub_id device dtype n_q eager keep_encoder"
    )
    assert public(codec) == {
        **dict.fromkeys(["sample_rate", "frame_samples", "codebook_sizes", "can_decode", "device", "dtype"]),
        **dict.fromkeys(["check", "decode"], "codes id_offset"),
        "encode": "pcm",
        "streaming_decoder": "slots frames_per_step id_offset",
    }
    assert public(codec.streaming_decoder(1)) == {"slots": None, "step": "codes", "reset": "slot"}
    assert (codec.sample_rate, codec.frame_samples, codec.codebook_sizes) == (
        44_100,
        2048,
        (4096, *[1024] * 9),
    )


def test_fish_as_training_saves_it(codec_file, codec_named, tmp_path):
    state = {f"generator.{name}": each for name, each in torch.load(codec_file("fish")).items()}
    torch.save({"state_dict": state | {"discriminator.w": torch.ones(1)}, "epoch": 3}, tmp_path / "last.ckpt")
    assert is_codec(tmp_path)
    assert_same(load(tmp_path), codec_named("fish"))


def test_a_file_is_known_by_its_content(codec_file, codec_named, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(codec_file(KANI).read_bytes(), 1))
    assert_same(load(tmp_path / "packed"), codec_named(KANI))
    torch.save(torch.load(codec_file("s3")), tmp_path / "old.bin", _use_new_zipfile_serialization=False)
    try:
        torch.load(tmp_path / "old.bin", weights_only=True)
    except pickle.UnpicklingError:  # Recent versions of torch have no safe way to read this format.
        with pytest.raises(SetupError, match=r"before PyTorch 1\.6.*write it again"):
            load(tmp_path / "old.bin")
    else:
        assert_same(load(tmp_path / "old.bin"), codec_named("s3"))


@pytest.mark.parametrize(("version", "warned"), [("2.9.1+cu128", [KANI, "s3"]), ("2.10.0", [])])
def test_a_pickle_under_an_unsafe_torch_is_warned_of(codec_file, monkeypatch, caplog, version, warned):
    files = {name: codec_file(name) for name in (KANI, "s3", "mimi")}
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    for file in files.values():
        read_weight_file(file)
    warnings = [each for each in caplog.messages if "CVE-2026-24747" in each]
    assert [each.split(" is a pickle")[0] for each in warnings] == [str(files[name]) for name in warned]


def test_s3_within_chatterbox(codec_file, codec_named, tmp_path):
    state = {f"tokenizer.{name}": each for name, each in torch.load(codec_file("s3")).items()}
    state |= {"tokenizer._mel_filters": torch.ones(128, 201), "tokenizer.window": torch.ones(400)}
    save_file(state | {"flow.encoder.weight": torch.ones(3)}, tmp_path / "s3gen.safetensors")
    save_file({"other": torch.ones(1)}, tmp_path / "t3_cfg.safetensors")
    assert_same(load(tmp_path), codec_named("s3"))


def test_kyutais_checkpoint_is_served_whole_but_gives_its_mimi_when_asked(checkpoint, tmp_path):
    assert len(load(checkpoint).codebook_sizes) == 32
    damaged = shutil.copytree(checkpoint, tmp_path / "copy", ignore=shutil.ignore_patterns("config.json"))
    assert not any(is_codec(each) for each in (checkpoint, damaged, "piper"))
    assert is_codec(next(checkpoint.glob("tokenizer-*")))


def test_a_hub_id_loads_from_the_hubs_cache(codec_file, codec_named, offline_hub):
    (snapshot := offline_hub / "models--fishaudio--s2-pro/snapshots" / ("0" * 40)).mkdir(parents=True)
    shutil.copy(codec_file("fish"), snapshot)
    (snapshot / "model.pth").touch()
    assert is_codec("fishaudio/s2-pro")
    assert_same(load("fishaudio/s2-pro"), codec_named("fish"))
    with pytest.raises(SetupError, match="cannot download"):
        load("fishaudio/unknown")


class Runs:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


@pytest.mark.parametrize("name", ["codec.pth", "plain.pt", "codec.nemo"])
def test_no_code_is_unpickled(codec_file, tmp_path, name):
    file, state = tmp_path / name, {"weight": Runs(tmp_path / "ran")}
    if name == "codec.nemo":
        write_nemo(file, read_weight_file(codec_file(KANI)).settings, state)
    elif name == "plain.pt":
        file.write_bytes(pickle.dumps(state))
    else:
        torch.save(state, file)
    with pytest.raises(SetupError, match="could run code"):
        load(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        (KANI, "audio_decoder.res_layers.4.res_blocks.2.res_blocks.2.skip_conv.conv.bias"),
        (KANI, "audio_encoder.down_sample_conv_layers.1.conv.parametrizations.weight.original0"),
        ("fish", "quantizer.post_module.layers.1.ffn_layer_scale.gamma"),
        ("fish", "encoder.block.2.block.1.block.2.alpha"),
        ("mimi", "decoder.model.3.block.1.conv.conv.bias"),
        ("s3", "encoder.blocks.1.attn.out.bias"),
    ],
)
def test_a_missing_misshapen_or_extra_tensor_is_named_at_once(codec_file, tmp_path, name, tensor):
    file = shutil.copytree(codec_file(name).parent, tmp_path / "copy") / codec_file(name).name
    whole = read_weight_file(codec_file(name))
    rest = {key: each for key, each in whole.tensors.items() if key != tensor}
    for state in (rest, rest | {tensor: torch.ones(1)}, whole.tensors | {f"{tensor}2": torch.ones(1)}):
        if name == KANI:
            write_nemo(file, whole.settings, state)
        else:
            (save_file if name == "mimi" else torch.save)(state, file)
        with pytest.raises(SetupError, match=tensor):
            load(file)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("audio_decoder", {"_target_": "nemo.modules.HiFiGANDecoder"}, "audio_decoder._target_"),
        ("audio_decoder", {"activation": None}, "audio_decoder.activation"),
        ("audio_decoder", {"output_activation": "tanh"}, "audio_decoder.output_activation"),
        ("audio_decoder", {"lookahead": 2}, "audio_decoder.lookahead"),
        ("audio_decoder", {"up_sample_rates": [7, 7, 6, 3, 3]}, "different rates"),
        ("audio_encoder", {"pad_mode": None}, "audio_encoder.pad_mode"),
        ("vector_quantizer", {"num_levels_per_group": [8, 9, 8, 7]}, "levels"),
    ],
)
def test_another_nemo_architecture_is_refused(codec_file, tmp_path, part, change, message):
    whole = read_weight_file(codec_file(KANI))
    changed = {key: value for key, value in (whole.settings[part] | change).items() if value is not None}
    write_nemo(tmp_path / "other.nemo", whole.settings | {part: changed}, whole.tensors)
    with pytest.raises(SetupError, match=message):
        load(tmp_path)


@pytest.mark.parametrize("name", [KANI, "fish", "mimi"])
def test_half_a_file(codec_file, tmp_path, name):
    data = codec_file(name).read_bytes()
    (tmp_path / codec_file(name).name).write_bytes(data[: len(data) // 2])
    with pytest.raises(SetupError, match="damaged or incomplete"):
        load(tmp_path)


def test_other_mistakes(codec_file, tmp_path):
    def refused(source, message, **options):
        with pytest.raises(SetupError, match=message):
            load(source, **options)

    refused(tmp_path, "found no codec")
    refused("models/codec.pth", "does not exist")
    refused("nanocodec", "neither a file")
    refused(codec_file("fish"), "10 codebooks", n_q=8)
    refused(codec_file("fish"), "int8", dtype="int8")
    for data, message in (
        (b"", "not a safetensors"),
        (b"version https://git-lfs.github.com", "git lfs pull"),
    ):
        (tmp_path / "a.nemo").write_bytes(data)
        refused(tmp_path, message)
    (tmp_path / "b.nemo").touch()
    refused(tmp_path, "several codecs")
    torch.save({"weight": torch.ones(1)}, file := tmp_path / "other.pt")
    refused(file, "it is not NanoCodec")
    torch.save(
        torch.load(codec_file("fish")) | {"decoder.model.6.conv.bias": torch.tensor([torch.nan])}, file
    )
    refused(file, "not finite")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_the_encoder_is_read_at_its_first_use_and_no_file_stays_mapped(codec_file, codec_named, tmp_path):
    file = Path(shutil.copy(codec_file("fish"), tmp_path))
    used, unused, pcm = load(file), load(file), sound(44_100, 0.3)
    used.encode(pcm)
    assert str(file) not in Path("/proc/self/maps").read_text()
    file.write_bytes(b"overwritten")
    assert_same(used, codec_named("fish"))
    assert unused.decode(random_codes(unused, 1)).shape == (2048,)
    with pytest.raises(SetupError, match="changed since it was loaded"):
        unused.encode(pcm)


def test_loading_mimi_draws_no_random_weights(codec_file):
    file, before = codec_file("mimi"), torch.get_rng_state()
    load(file, eager=True)
    assert torch.equal(torch.get_rng_state(), before)
