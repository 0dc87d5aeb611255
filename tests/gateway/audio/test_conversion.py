"""Speed, rates and encodings, against FFmpeg run once over the whole signal."""

import io

import av
import numpy as np
import pytest
import sphn
from listening import decode, decode_raw

from voxtick.gateway.audio import audio_frame, faded
from voxtick.gateway.conversion import Converter
from voxtick.gateway.conversion_worker import Work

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
    data = streamed(Converter(encoding, rate, 1), SIGNAL)
    assert data == Converter(encoding, rate, 1).convert(SIGNAL, True, True)
    np.testing.assert_allclose(decode_raw(data, encoding, rate, rate), resampled(SIGNAL, rate), atol=error)


@pytest.mark.parametrize("speed", [0.5, 0.8, 1.25, 2])
@pytest.mark.parametrize("rate", [8000, 24_000])
def test_speed_keeps_the_pitch_and_has_no_seams(speed, rate):
    pcm = np.frombuffer(streamed(Converter("pcm_f32le", rate, speed), SIGNAL), "<f4")
    whole = np.frombuffer(Converter("pcm_f32le", rate, speed).convert(SIGNAL, True, True), "<f4")
    np.testing.assert_allclose(pcm, whole, atol=1e-6)
    assert len(pcm) / rate == pytest.approx(2 / speed, abs=0.05)
    assert np.abs(np.fft.rfft(pcm)).argmax() * rate / len(pcm) == pytest.approx(220, abs=2)


@pytest.mark.parametrize(
    ("encoding", "speed"), [("pcm_s16le", 0.5), ("pcm_s16le", 1.7), ("opus", 1), ("opus", 1.3)]
)
def test_the_clock_does_not_drift_over_many_segments(encoding, speed):
    converter, segment = Converter(encoding, 16_000, speed), np.where(TIME >= 0.4, TONE, 0)[: 10 * 1920]
    data = b"".join(streamed(converter, segment, ends_stream=False) for _ in range(30))
    onset = converter.time(30 * 0.8 + 0.4)
    data += streamed(converter, segment)
    pcm = decode(data, 16_000) if encoding == "opus" else decode_raw(data, encoding, 16_000, 16_000)
    quiet = np.flatnonzero(np.convolve(np.abs(pcm[:-1600]) > 0.1, np.ones(200))[: len(pcm) - 1600] == 0)
    assert quiet[-1] / 16_000 == pytest.approx(onset, abs=0.04)


@pytest.mark.parametrize("rate", [8000, 16_000, 22_050, 44_100, 48_000])
def test_a_segment_of_opus_can_be_decoded_whole_before_the_stream_ends(rate):
    converter = Converter("opus", rate, 1)
    data = streamed(converter, TONE, ends_stream=False)
    assert len(sphn.OpusStreamReader(24_000).append_bytes(data)) >= len(TONE) + 156  # the codec's delay
    data += converter.finish()
    assert np.corrcoef(decode(data)[: len(TONE)], TONE)[0, 1] > 0.95
    with av.open(io.BytesIO(data)) as container:
        assert len(container.streams) == 1


def test_fades_touch_only_their_few_milliseconds():
    pcm = faded(np.ones(1920, np.float32), 0.005, True, True)
    assert pcm[0] == pcm[-1] == 0
    assert (pcm[120:-120] == 1).all()
    assert np.abs(np.diff(pcm)).max() < 0.02
    assert pcm.dtype == np.float32


def test_the_stream_with_least_audio_in_hand_is_converted_first():
    work, frame = Work(), (np.zeros(1920, np.float32), False, False)
    for id, frames in [("far ahead", 2000), ("gone", 1), ("ahead", 1000)]:
        work.take(id, "open", ("pcm_s16le", 24_000, 1))
        work.take(id, "convert", [frame] * frames)
        work.serve_one()
    for id in ("far ahead", "gone", "ahead"):
        work.take(id, "convert", [frame])
    work.take("new", "open", ("pcm_s16le", 24_000, 1))
    work.take("new", "convert", [frame])
    work.take("gone", "close", None)
    assert [work.serve_one()[0] for _ in range(3)] == ["new", "ahead", "far ahead"]
    assert not work.requests
