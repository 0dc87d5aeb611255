"""How any phrase model's audio is levelled and cut into pieces."""

import numpy as np
import pytest
from support.voice_files import talk

from voxtick.engine.interface.slots import FRAME_SAMPLES, FRAME_SECONDS, SAMPLE_RATE, WordTime
from voxtick.engine.models.phrase.loudness import CEILING, TARGET_DBFS, Leveller, measure_gain
from voxtick.engine.models.phrase.pieces import pieces_of
from voxtick.engine.models.phrase.speaker import Phrase

RATE = 22_050


class Decoder:
    """Its clock runs only while it decodes, at `cost` seconds for a second of audio."""

    def __init__(self, pcm, cost=0.0):
        self.pcm, self.cost, self.done = pcm, cost, 0

    def read(self, seconds):
        start, self.done = self.done, round(seconds * RATE)
        return self.pcm[start : self.done]

    def now(self):
        return self.cost * self.done / RATE

    def pieces(self, gain=1, spoken=0):
        phrase = Phrase(self.read, len(self.pcm) / RATE, [WordTime(0.2, 1)], 0, RATE)
        return pieces_of(phrase, gain, spoken, self.now)


def joined(pieces):
    return np.concatenate([piece.frames.ravel() for piece in pieces])


@pytest.mark.parametrize("level", [0.05, 0.3, 1])
def test_a_voice_of_any_level_is_brought_to_the_target(level):
    class Tone:
        def speak(self, words, random, variation):
            return Phrase.of(talk(3, level=level), [], "")

    decibels = 20 * np.log10(measure_gain(Tone()) * talk(3, level=level).std())
    assert decibels == pytest.approx(TARGET_DBFS, abs=0.3)


def test_only_the_moments_around_a_peak_get_less_than_the_steady_gain():
    pcm = talk(2, SAMPLE_RATE, 0.1)
    pcm[SAMPLE_RATE] = 0.9
    heard = joined(pieces_of(Phrase.of(pcm, [], ""), 4, 0))
    assert np.abs(heard).max() == pytest.approx(CEILING, abs=0.01)
    changed = np.flatnonzero(np.abs(heard - 4 * pcm) > 1e-4) / SAMPLE_RATE
    assert 0.99 < changed.min() < changed.max() < 1.02


@pytest.mark.parametrize(("cost", "first_seconds"), [(0.1, 0.6), (0.5, 1.8), (0.9, 4.2), (5, 9)])
def test_a_phrase_starts_as_soon_as_it_can_play_without_a_gap_and_with_the_same_samples(cost, first_seconds):
    pcm = talk(9, RATE, 0.5)
    decoder = Decoder(pcm, cost)
    times, pieces = zip(*((decoder.now(), piece) for piece in decoder.pieces(gain=2)), strict=True)
    had = np.cumsum([len(piece.frames) * FRAME_SECONDS for piece in pieces])
    assert had[0] == pytest.approx(first_seconds, abs=0.1)
    assert all(time - times[0] <= seconds for time, seconds in zip(times[1:], had, strict=False))
    assert [len(piece.words) for piece in pieces] == [1] + [0] * (len(pieces) - 1)
    whole = Leveller(RATE, 2).convert(pcm, is_last=True)
    np.testing.assert_allclose(joined(pieces), np.pad(whole, (0, -len(whole) % FRAME_SAMPLES)), atol=1e-6)


def test_a_listener_with_speech_in_hand_gets_a_short_phrase_whole_and_a_long_one_in_bounded_pieces():
    for seconds, lengths in ((4, [4]), (13, [3, 3, 3, 4])):
        pieces = Decoder(talk(seconds, RATE)).pieces(spoken=60)
        assert [round(len(piece.frames) * FRAME_SECONDS) for piece in pieces] == lengths


def test_audio_that_is_not_finite_is_an_error():
    with pytest.raises(ValueError, match="not finite"):
        list(Decoder(np.full(RATE, np.nan, np.float32)).pieces())
