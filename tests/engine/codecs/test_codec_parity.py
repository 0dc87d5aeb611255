"""Each codec against its makers' own code, on the same file. `make codec-check` runs the published sizes."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from support import makers
from support.coding import DECODERS, KANI, SIZE, error, frames_in, random_codes, sound

from voxtick.bench.shapes import CODECS
from voxtick.engine import codecs
from voxtick.engine.codecs.families.s3 import mel_filters
from voxtick.engine.codecs.weights.reading import read_weight_file

pytestmark = pytest.mark.skipif(
    not makers.PACKAGES.is_dir(), reason="make test installs the makers' packages"
)

# Past Fish's windows and the 95 s of its usual table, and past each length at which an encoder cuts a clip.
DECODED_SECONDS = {"fish": 101, "mimi": 14}
ENCODED_SECONDS = {KANI: 25.01, "fish": 13.01, "mimi": 83.01, "s3": 21.013}
S3_COUNTS = {0.0126: 1, 0.05: 2, 30: 750, 30.01: 751, 52.4: 1310, 55: 1375, 85: 2125}  # by seconds


@pytest.fixture(scope="module")
def onnx_files(tmp_path_factory):
    """Before opset 17, a norm is spelt out in several nodes."""
    folder = tmp_path_factory.mktemp("onnx")
    return {opset: str(folder / f"{opset}.onnx") for opset in (14, 17)}


@pytest.fixture(scope="module")
def theirs(codec_file, codec_named, onnx_files):
    """(codec, action, case) -> their input and result. One process does all, since it is slow to start."""
    jobs = {}
    for name in CODECS:
        codec = codec_named(name)
        jobs[name, "encode", 0] = sound(codec.sample_rate, ENCODED_SECONDS.get(name, 5.01))
        jobs[name, "encode", 1] = sound(codec.sample_rate, 0.03)
        if codec.can_decode:
            jobs[name, "decode", 0] = random_codes(codec, frames_in(codec, DECODED_SECONDS.get(name, 4)))
    jobs["mimi", "decode", 1] = random_codes(codec_named("mimi"), 9)[:8]
    jobs |= {("s3", "encode", seconds): sound(16_000, seconds) for seconds in S3_COUNTS}
    jobs |= {("s3", "export", opset): (file, opset) for opset, file in onnx_files.items()}
    asked = [(name, codec_file(name), action, given) for (name, action, _), given in jobs.items()]
    for opset, file in onnx_files.items():
        jobs["onnx", "encode", opset] = sound(16_000, 6)
        asked.append(("s3", file, "encode", jobs["onnx", "encode", opset]))
    return dict(zip(jobs, zip(jobs.values(), makers.ask(asked), strict=True), strict=True))


def assert_same_codes(got, expected):
    """A near-tie may fall either way, and in residual codebooks it changes the rest of its frame."""
    assert got.shape == expected.shape and got.dtype == torch.int64
    same = (got == expected).all(0).float().mean()
    print(f"{same:.2%} of {got.shape[1]} frames are the same, with {len(expected[0].unique())} first codes")
    assert same >= 0.98


@pytest.mark.parametrize("name", DECODERS)
def test_decoding(theirs, codec_named, name):
    codes, expected = theirs[name, "decode", 0]
    print(f"error {(found := error(codec_named(name).decode(codes), expected)):.1e}")
    assert found < 1e-3


@pytest.mark.parametrize("name", [KANI, "fish", "mimi"])
def test_decoding_in_plain_pytorch(theirs, codec_file, name):
    codec = codecs.load(codec_file(name), "cpu", eager=True)
    codes, expected = theirs[name, "decode", 0]
    got = codec.decode(codes[:, : 140 if name == "fish" else 30])
    assert error(got, expected[: len(got)]) < 1e-3


def test_mimi_decodes_its_first_codebooks_alone(theirs, codec_file, codec_named):
    codes, expected = theirs["mimi", "decode", 1]
    narrow = codecs.load(codec_file("mimi"), "cpu", n_q=8)
    assert max(error(codec.decode(codes), expected) for codec in (codec_named("mimi"), narrow)) < 1e-3
    pcm = sound(24_000, 1)
    assert torch.equal(narrow.encode(pcm), codec_named("mimi").encode(pcm)[:8])


@pytest.mark.parametrize("name", CODECS)
def test_encoding(theirs, codec_named, name):
    assert len(theirs[name, "encode", 0][1][0].unique()) > 30
    for case in (0, 1):
        pcm, expected = theirs[name, "encode", case]
        assert_same_codes(codec_named(name).encode(pcm), expected)


@pytest.mark.parametrize(("seconds", "count"), S3_COUNTS.items())
def test_s3_gives_every_token_of_a_clip_of_any_length(theirs, codec_named, seconds, count):
    pcm, expected = theirs["s3", "encode", seconds]
    got = codec_named("s3").encode(pcm)
    assert got.shape == (1, count)
    # Near the end of some lengths, their package drops tokens.
    known = {52.4: 1260, 55: 1325}.get(seconds, count)
    assert_same_codes(got[:, :known], expected[:, :known])


@pytest.mark.parametrize("opset", [14, 17])
def test_s3_from_onnx(theirs, onnx_files, codec_file, opset):
    pcm, expected = theirs["onnx", "encode", opset]
    assert_same_codes(codecs.load(onnx_files[opset], "cpu").encode(pcm), expected)
    found, state = read_weight_file(Path(onnx_files[opset])), torch.load(codec_file("s3"))
    torch.testing.assert_close(found.tensors, state, rtol=0, atol=0)
    layers = 6 if SIZE == "full" else 2
    assert list(found.settings["epsilons"].values()) == pytest.approx([1e-5] * 2 * layers)


def test_s3_takes_the_epsilon_that_its_onnx_file_states(theirs, onnx_files, tmp_path):
    model, (pcm, usual) = onnx.load(onnx_files[17]), theirs["onnx", "encode", 17]
    for node in (node for node in model.graph.node if node.name.endswith("attn_ln/LayerNormalization")):
        next(each for each in node.attribute if each.name == "epsilon").f = 10
    onnx.save(model, tmp_path / "changed.onnx")
    assert (codecs.load(tmp_path, "cpu").encode(pcm) != usual).float().mean() > 0.2


def test_the_mel_filters_are_whispers():
    expected = np.load(makers.PACKAGES / "s3tokenizer/assets/mel_filters.npz")["mel_128"]
    np.testing.assert_allclose(mel_filters(128), expected, atol=1e-8)
