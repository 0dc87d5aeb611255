"""However codes are cut, stalled and batched, a slot's audio is that of decoding them in one piece."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.coding import KANI, ONE_OF_EACH, SIZE, error, flat_ids, frames_in, random_codes, sound
from support.tracing import trace

from voxtick.engine import codecs
from voxtick.engine.codecs import RequestError, loading
from voxtick.engine.codecs.families.fish_parts import rotations
from voxtick.engine.codecs.loading import LoadedCodec
from voxtick.engine.codecs.nn.encoding import rope_frequencies
from voxtick.engine.codecs.streaming import StreamingDecoder
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.slots import Codes, Flag, Sampling
from voxtick.engine.kernels.cuda.operations import TritonKernels
from voxtick.engine.kernels.suite import PLAIN, Kernels
from voxtick.engine.models.codec.model import CodecModel
from voxtick.engine.runtime.placement import Tuning
from voxtick.engine.serving.scheduler import Scheduler

TINY_ONLY = pytest.mark.skipif(SIZE == "full", reason="the size makes no difference")


def stream_all(decoder, clips, rng, chunks):
    """Clips take slots as they come free, and a slot often gets nothing in a step."""
    waiting, running, heard = list(enumerate(clips)), {}, [[] for _ in clips]
    while waiting or running:
        for slot in range(decoder.slots):
            if slot not in running and waiting and rng.random() < 0.5:
                decoder.reset(slot)
                running[slot] = waiting.pop(0)
        counts = {slot: rng.choice(chunks) for slot in running if rng.random() < 0.8}
        for slot, pcm in decoder.step(
            {slot: running[slot][1][:, :count] for slot, count in counts.items()}
        ).items():
            index, codes = running.pop(slot)
            heard[index].append(pcm)
            if codes.shape[1] > counts[slot]:
                running[slot] = index, codes[:, counts[slot] :]
    return list(map(torch.cat, heard))


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_streaming_equals_decoding_in_one_piece(codec_named, name):
    codec = codec_named(name)
    # Attention's rings wrap twice in 15 s. The test against Fish's own code streams past its table too.
    seconds = 15 if SIZE == "tiny" else 101
    lengths = [frames_in(codec, seconds), 1, 140, 7, 33, 2]
    clips = [random_codes(codec, frames, seed) for seed, frames in enumerate(lengths)]
    heard = stream_all(codec.streaming_decoder(3), clips, random.Random(0), [0, 1, 1, 2, 3, 4, 7, 19, 131])
    print(f"error {(worst := max(map(error, heard, map(codec.decode, clips)))):.1e}")
    assert worst < 1e-4


@TINY_ONLY
@pytest.mark.parametrize("name", ["fish", "mimi"])
def test_replayed_traces_with_padding_rows_equal_the_eager_steps(codec_file, codec_named, name):
    loaded = LoadedCodec(Config(hf_repo=codec_file(name), device="cpu", eager=True))
    stepper = loaded.stepper(3, frames=2, capture=trace)
    assert stepper.uses_graphs
    clips = [random_codes(codec_named(name), frames, frames) for frames in (70, 9, 24, 12)]
    heard = stream_all(StreamingDecoder(stepper, None), clips, random.Random(1), [2, 2, 2, 2, 3])
    assert max(map(error, heard, map(codec_named(name).decode, clips))) < 1e-4


@TINY_ONLY
def test_nanocodec_can_be_a_graph(codec_file, codec_named):
    loaded = LoadedCodec(Config(hf_repo=codec_file(KANI), device="cpu", eager=True))
    stepper, codes = loaded.stepper(1, capture=trace), random_codes(codec_named(KANI), 5)
    (heard,) = stream_all(StreamingDecoder(stepper, None), [codes], random.Random(0), [1])
    assert stepper.uses_graphs and error(heard, codec_named(KANI).decode(codes)) < 1e-4


@TINY_ONLY
@pytest.mark.skipif(torch.cuda.is_available(), reason="Triton interprets only without a GPU")
def test_fish_on_tritons_kernels(codec_file, codec_named):
    loaded = LoadedCodec(Config(hf_repo=codec_file("fish"), device="cpu", eager=True))
    loaded.network.place.tuning.kernels, codes = TritonKernels(), random_codes(codec_named("fish"), 2)
    got = StreamingDecoder(loaded.stepper(1), None).step({0: codes})[0]
    assert error(got, codec_named("fish").decode(codes)) < 1e-3


@TINY_ONLY
def test_a_faulty_kernel_is_named_and_not_used(codec_file, monkeypatch, caplog):
    broken = type("Broken", (Kernels,), {"name": "broken", "snake": lambda self, x, terms: x})()
    monkeypatch.setattr(loading, "tuning_for", lambda *_: Tuning(broken))
    assert LoadedCodec(Config(hf_repo=codec_file("fish"), device="cpu")).network.place.kernels is PLAIN
    assert "cannot use the broken kernels (their audio is" in caplog.text


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_fish_in_bfloat16_stays_near_float32(codec_file, codec_named, device):
    codec = codecs.load(codec_file("fish"), device, dtype=torch.bfloat16 if device == "cpu" else None)
    codes, pcm = random_codes(codec, 6), sound(44_100, 1)
    got, expected = codec.decode(codes), codec_named("fish").decode(codes)
    assert (codec.dtype, got.dtype) == (torch.bfloat16, torch.float32)
    print(f"relative error {(found := (got - expected).norm() / expected.norm()):.1%}")
    assert 0 < found < 0.05
    same = codec.encode(pcm) == codec_named("fish").encode(pcm)  # The encoder stays in float32.
    assert same.all() if device == "cpu" else same[0].float().mean() > 0.9


@pytest.mark.cuda
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_codecs_on_cuda(codec_file, codec_named, name, caplog):
    codec = codecs.load(codec_file(name), "cuda", dtype="float32")
    clips = [random_codes(codec, frames, frames) for frames in (150, 9, 24, 12)]
    heard = stream_all(codec.streaming_decoder(3), clips, random.Random(0), [1, 1, 1, 5])
    assert max(map(error, heard, map(codec_named(name).decode, clips))) < 1e-3 and not caplog.text
    pcm, before = sound(codec.sample_rate, 3), None
    for _ in range(2):
        assert (codec.encode(pcm)[0] == codec_named(name).encode(pcm)[0]).float().mean() > 0.9
        assert (before := before or torch.cuda.memory_allocated()) == torch.cuda.memory_allocated()


def test_fishs_rotations_keep_their_distances_after_days():
    def turned(position):
        pair = torch.view_as_complex(
            rotations(torch.tensor([position, position + 3]), rope_frequencies("cpu"))
        )
        return pair[1] * pair[0].conj()

    torch.testing.assert_close(turned(10**8), turned(0), atol=0.02, rtol=0)


@TINY_ONLY
class TestInputs:
    def test_flat_ids_may_be_cut_anywhere(self, codec_named):
        codec = codec_named(KANI)
        codes = random_codes(codec, 6)
        expected, decoder = codec.decode(codes), codec.streaming_decoder(1, id_offset=7)
        assert torch.equal(codec.decode(flat_ids(codes)), expected)
        assert torch.equal(codec.check(flat_ids(codes, 0).tolist(), id_offset=0), codes)
        parts = [decoder.step({0: ids.tolist()})[0] for ids in flat_ids(codes, 7).split([1, 2, 6, 0, 15])]
        assert [len(part) // 1764 for part in parts] == [0, 0, 2, 0, 4]
        assert error(torch.cat(parts), expected) < 1e-4

    def test_codes_come_in_many_forms_and_are_never_changed(self, codec_named):
        codec = codec_named("fish")
        codes = random_codes(codec, 3)
        array, expected = codes.numpy().astype(">u2"), codec.decode(codes)
        array.flags.writeable = False
        forms = [
            array,
            codes.tolist(),
            codes[None],
            codes.int(),
            codes.T.contiguous().T,
            list(array),
            list(codes),
        ]
        assert all(torch.equal(codec.decode(each), expected) for each in forms)
        assert torch.equal(codes, random_codes(codec, 3))
        assert codec.decode(codes[:, :0]).shape == (0,) and not expected.is_inference()

    @pytest.mark.parametrize(
        ("codes", "message"),
        [
            ([[0, 1], [0, 1], [0, 4032], [0, 1]], "frame 1, codebook 2: 4032 is outside 0 to 4031"),
            (np.array([[0], [-1], [0], [0]]), "frame 0, codebook 1: -1 is outside"),
            (np.full((4, 1), 2**63, np.uint64), f"frame 0, codebook 0: {2**63} is outside"),
            ([[0], [1], [2]], "frame 0, codebook 3: it is missing: give 4 rows"),
            (np.zeros((9, 4), int), "frame 0, codebook 4: it does not exist"),
            ([[0, 1], [0, 1], [0], [0, 1]], "frame 1, codebook 2: its list has 1 codes"),
            ([[0, 1], [0, 1], 0, [0, 1]], "frame 0, codebook 2: a list was expected"),
            *(
                ([[0, 0]] * 3 + [[0, odd]], "frame 1, codebook 3: it is not a")
                for odd in (True, 1.5, "1", None, 2**70, [1])
            ),
            (torch.zeros(4, 2), "integers, not float32"),
            (np.zeros((2, 4, 3), int), "two dimensions"),
            (None, "integers"),
            (
                [64410, 68442, 72474, 76506, 64402],
                "frame 1, codebook 0: the id 64402 is outside 64410 to 68441",
            ),
            ([64410, 64410], "frame 0, codebook 1: the id 64410 is outside 68442 to"),
            ([64410, 68442], "frame 0, codebook 2: its id is missing"),
        ],
    )
    def test_bad_codes_are_named_by_frame_and_codebook(self, codec_named, codes, message):
        with pytest.raises(RequestError, match=message):
            codec_named(KANI).decode(codes)

    def test_each_of_fishs_codebooks_has_its_own_range(self, codec_named):
        codes = torch.full((10, 1), 4095)
        with pytest.raises(RequestError, match="codebook 1: 4095 is outside 0 to 1023"):
            codec_named("fish").decode(codes)
        assert (codes == 4095).all()

    def test_a_step_with_bad_codes_moves_no_slot(self, codec_named):
        codec = codec_named("mimi")
        codes, decoder = random_codes(codec, 4), codec.streaming_decoder(2)
        first = decoder.step({0: codes[:, :2], 1: codes[:, :3]})[0]
        for bad, message in (
            ({1: -codes}, "slot 1: bad codes: frame 3,"),
            ({1: codes[:8]}, "codebook 8"),
            ({2: codes}, "no slot 2"),
        ):
            with pytest.raises(RequestError, match=message):
                decoder.step({0: codes[:, 2:]} | bad)
        assert error(torch.cat([first, decoder.step({0: codes[:, 2:]})[0]]), codec.decode(codes)) < 1e-4

    @pytest.mark.parametrize(
        ("pcm", "message"),
        [
            (torch.zeros(2, 800), "one channel"),
            (np.zeros(800, np.int16), "floats"),
            ([0.0, np.nan], "not finite"),
            ([[0.1, 0.2], [0.1]], "one channel"),
        ],
    )
    def test_bad_audio(self, codec_named, pcm, message):
        with pytest.raises(RequestError, match=message):
            codec_named("s3").encode(pcm)

    def test_an_s3_clip_has_the_same_tokens_beside_any_other(self, codec_named):
        codec, quiet = codec_named("s3"), 1e-3 * sound(16_000, 2)
        alone = codec.encode(quiet)
        with ThreadPoolExecutor(3) as pool:
            together = list(
                pool.map(codec.encode, [sound(16_000, 3, 1), quiet.double().numpy(), quiet[None]])
            )
        assert all(torch.equal(each, alone) for each in together[1:]) and len(alone.unique()) > 10
        assert [codec.encode(torch.zeros(count)).shape[1] for count in (0, 159, 160, 800)] == [0, 0, 1, 2]
        with pytest.raises(RequestError, match="only encodes"):
            codec.decode(alone)


@TINY_ONLY
def test_overlapped_ticks_end_each_stream_once_and_leak_nothing(codec_file, codec_named):
    """As on a GPU, each tick is read after the next has been launched."""
    codec = codec_named("mimi")
    scheduler = Scheduler(CodecModel(3, Config(hf_repo=codec_file("mimi"), device="cpu")), overlap=True)
    clips = [random_codes(codec, frames, frames) for frames in (5, 2, 9, 4)]

    def start(slot, codes):
        scheduler.open(slot, (), Sampling())
        scheduler.push(slot, Codes(codes.T.numpy()))

    for slot in range(3):
        start(slot, clips[slot])
    scheduler.end(0)
    heard, ends = {0: [], 1: [], 2: []}, []
    for step in range(14):
        if step == 3:
            start(2, clips[3])  # while a frame of the slot's last stream is on its way
            heard[2].clear()
        if step == 9:
            scheduler.end(1)
            scheduler.end(2)
        tick = scheduler.tick()
        for slot, pcm in zip(tick.voiced, tick.pcm, strict=True):
            assert tick.flags[slot] & ~Flag.IS_EOS == Flag.AR_STEP | Flag.HAS_PCM
            heard[slot].append(pcm)
        ends += [slot for slot, flags in tick.flags.items() if Flag.IS_EOS in flags]
    assert sorted(ends) == [0, 1, 2]
    for slot, codes in enumerate([clips[0], clips[1], clips[3]]):
        assert error(np.concatenate(heard[slot]), codec.decode(codes)) < 1e-4
