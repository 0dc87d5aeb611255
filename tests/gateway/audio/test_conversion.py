"""Speed, rates and encodings, against FFmpeg run once over the whole signal."""

import gc
import io
from time import monotonic

import av
import numpy as np
import pytest
import sphn
from support.listening import decode, decode_raw

from voxtick.gateway.audio.converter import Converter, Frames
from voxtick.gateway.audio.costs import Costs, Spent
from voxtick.gateway.audio.encoding import audio_frame, faded, to_s16le
from voxtick.gateway.audio.format import AudioFormat
from voxtick.gateway.audio.output_clock import OutputClock
from voxtick.gateway.audio.tick_audio import TickAudio
from voxtick.gateway.audio.worker import Requests

TIME = np.arange(25 * 1920) / 24_000
TONE = (0.5 * np.sin(2 * np.pi * 220 * TIME)).astype(np.float32)
SIGNAL = TONE + np.random.default_rng(0).normal(0, 0.05, len(TONE)).astype(np.float32)


def streamed(converter, pcm, ends_stream=True):
    *frames, last = pcm.reshape(-1, 1920)
    parts = [converter.convert(frame, False, False) for frame in frames]
    return b"".join(parts) + converter.convert(last, True, ends_stream)


def resampled(pcm, rate):
    resampler = av.AudioResampler("flt", "mono", rate)
    frames = resampler.resample(audio_frame(pcm, 24_000, 0)) + resampler.resample(None)
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


@pytest.mark.parametrize("rate", [8000, 11_025, 12_345, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000])
@pytest.mark.parametrize(
    ("encoding", "error"), [("pcm_f32le", 1e-6), ("pcm_s16le", 1e-4), ("mulaw", 0.02), ("alaw", 0.02)]
)
def test_streamed_audio_equals_the_whole_signal_converted_at_once(encoding, error, rate):
    data = streamed(Converter(AudioFormat(encoding, rate, 1)), SIGNAL)
    assert data == Converter(AudioFormat(encoding, rate, 1)).convert(SIGNAL, True, True)
    np.testing.assert_allclose(decode_raw(data, encoding, rate, rate), resampled(SIGNAL, rate), atol=error)


@pytest.mark.parametrize("rate", [8000, 11_025, 12_345, 24_000, 44_100])
@pytest.mark.parametrize("encoding", ["pcm_f32le", "mulaw"])
def test_frames_that_are_converted_together_come_out_as_if_one_by_one(encoding, rate):
    format = AudioFormat(encoding, rate)
    alone, together, frames = Converter(format), Converter(format), list(SIGNAL.reshape(-1, 1920))
    for start, stop, ends in [(0, 7, False), (7, 10, True), (10, 11, True), (11, 13, False), (13, 25, True)]:
        expected = [alone.convert(frames[at], ends and at == stop - 1, False) for at in range(start, stop)]
        parts, seconds, _ = together.convert_all(Frames(frames[start:stop], ends))
        assert (b"".join(parts), len(parts), seconds) == (b"".join(expected), len(expected), alone.seconds)
        if rate != 12_345:  # A frame of this rate has no whole number of samples.
            assert parts == expected


def test_samples_are_rounded_and_clipped():
    for samples, expected in [([0.5, -1], [16384, -32767]), ([0, 1.5], [0, 32767]), ([-2, 0], [-32767, 0])]:
        assert list(np.frombuffer(to_s16le(np.array(samples, np.float32)), "<i2")) == expected


@pytest.mark.parametrize("speed", [0.5, 0.8, 1.25, 2])
@pytest.mark.parametrize("rate", [8000, 24_000])
def test_speed_keeps_the_pitch_and_has_no_seams(speed, rate):
    pcm = np.frombuffer(streamed(Converter(AudioFormat("pcm_f32le", rate, speed)), SIGNAL), "<f4")
    whole = np.frombuffer(Converter(AudioFormat("pcm_f32le", rate, speed)).convert(SIGNAL, True, True), "<f4")
    np.testing.assert_allclose(pcm, whole, atol=1e-6)
    assert len(pcm) / rate == pytest.approx(2 / speed, abs=0.05)
    assert np.abs(np.fft.rfft(pcm)).argmax() * rate / len(pcm) == pytest.approx(220, abs=2)


@pytest.mark.parametrize(
    ("encoding", "speed"), [("pcm_s16le", 0.5), ("pcm_s16le", 1.7), ("opus", 1), ("opus", 1.3)]
)
def test_the_clock_does_not_drift_over_many_segments(encoding, speed):
    converter, segment = (
        Converter(AudioFormat(encoding, 16_000, speed)),
        np.where(TIME >= 0.4, TONE, 0)[: 10 * 1920],
    )
    data = b"".join(streamed(converter, segment, ends_stream=False) for _ in range(30))
    clock = OutputClock(speed)
    [first], _, clock.anchor = converter.convert_all(Frames([segment[:1920]]))
    onset = clock.time(30 * 0.8 + 0.4)
    data += first + streamed(converter, segment[1920:])
    pcm = decode(data, 16_000) if encoding == "opus" else decode_raw(data, encoding, 16_000, 16_000)
    quiet = np.flatnonzero(np.convolve(np.abs(pcm[:-1600]) > 0.1, np.ones(200))[: len(pcm) - 1600] == 0)
    assert quiet[-1] / 16_000 == pytest.approx(onset, abs=0.04)


@pytest.mark.parametrize("rate", [8000, 16_000, 22_050, 44_100, 48_000])
def test_a_segment_of_opus_can_be_decoded_whole_before_the_stream_ends(rate):
    converter = Converter(AudioFormat("opus", rate, 1))
    data = streamed(converter, TONE, ends_stream=False)
    assert len(sphn.OpusStreamReader(24_000).append_bytes(data)) >= len(TONE) + 156  # the codec's delay
    data += converter.finish()
    assert np.corrcoef(decode(data)[: len(TONE)], TONE)[0, 1] > 0.95
    with av.open(io.BytesIO(data)) as container:
        assert len(container.streams) == 1


def test_a_converters_filters_are_freed_without_the_garbage_collector():
    def graphs():
        return sum(type(each) is av.filter.Graph for each in gc.get_objects())

    gc.disable()
    try:
        before, converter = graphs(), Converter(AudioFormat("mulaw", 8000, 1.5))
        streamed(converter, TONE, ends_stream=False)
        converter.convert(TONE, False, False)
        assert graphs() == before + 1
        converter.close()
        assert graphs() == before
    finally:
        gc.enable()


def test_a_row_that_is_encoded_with_its_tick_is_as_if_alone_even_beside_one_that_clips():
    pcm = np.tile(SIGNAL, 3).reshape(-1, 1920) * np.linspace(0, 3, 75, dtype=np.float32)[:, None]
    audio, rows = TickAudio(pcm), [0, 1, 31, 32, 40, 74]
    frames = [audio.s16le(row) if row != 1 else audio.samples(row) for row in rows]
    parts, seconds, _ = Converter(AudioFormat()).convert_all(Frames(frames))
    assert (parts, seconds) == ([to_s16le(pcm[row]) for row in rows], 0.48)


def test_fades_touch_only_their_few_milliseconds():
    pcm = faded(np.ones(1920, np.float32), 0.005, True, True)
    assert pcm[0] == pcm[-1] == 0
    assert (pcm[120:-120] == 1).all()
    assert np.abs(np.diff(pcm)).max() < 0.02
    assert pcm.dtype == np.float32


def requests_with(seconds_in_hand):
    requests = Requests()
    for id, seconds in seconds_in_hand.items():
        requests.take(id, "open", (AudioFormat(), 24_000, id == "background"))
        requests.take(id, "convert", Frames([np.zeros(1920, np.float32)] * 2), due=monotonic() + seconds)
    return requests


def test_the_stream_with_least_audio_in_hand_is_converted_first():
    requests = requests_with({"far ahead": 160, "gone": -1, "ahead": 80, "new": 0})
    requests.take("gone", "close", None)
    assert [requests.serve_one()[0] for _ in range(3)] == ["new", "ahead", "far ahead"]
    assert not requests.waiting


def test_a_background_stream_is_converted_once_every_listener_has_a_second_in_hand():
    requests = requests_with({"comfortable": 160, "background": 0.08, "short": 0.48})
    ids, _, seconds = zip(*(requests.serve_one() for _ in range(3)), strict=True)
    assert ids == ("short", "background", "comfortable")
    assert seconds == pytest.approx([0.16] * 3)


def test_each_kind_has_its_own_cost_and_waits_for_a_core_count_until_they_stop():
    costs, now = Costs(least_stretch=1), 0
    for stretch in (1, 3, 1):
        for _ in range(2000):
            now += 0.01
            costs.record("opus", Spent(0.001, 0.001 * stretch, 0.1), now)
            costs.record("tempo", Spent(0.0002, 0.0002 * stretch, 0.1), now)
        assert costs.load({"opus": 30, "tempo": 100}) == pytest.approx(0.5 * stretch, rel=0.1)
    assert costs.load({"never measured": 1}) > costs.load({"opus": 1})
