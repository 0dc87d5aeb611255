"""Reference audio as people have it."""

import io
import os

import numpy as np
import pytest
from support.voice_files import encoded, talk

from voxtick.common.errors import RequestError
from voxtick.gateway.audio.encoding import to_s16le
from voxtick.gateway.audio.headers import wav_header
from voxtick.voices.recording import Recording, read_recording


def read(data):
    return read_recording(io.BytesIO(data)).pcm


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [
        ("wav", "pcm_s24le", 96_000),
        ("wav", "pcm_mulaw", 8000),
        ("wav", "pcm_f32le", 22_050),
        ("flac", "flac", 44_100),
        ("mp3", "libmp3lame", 44_100),
        ("ipod", "aac", 48_000),
        ("ogg", "libopus", 48_000),
        ("webm", "libopus", 48_000),
    ],
)
def test_any_format_and_rate_with_sound_on_one_side_only(container, codec, rate):
    sound = talk(3, rate)
    pcm = read(encoded(np.stack([0 * sound, sound]), container, codec, rate, "stereo"))
    assert len(pcm) / 24_000 == pytest.approx(3, abs=0.06)
    assert np.abs(np.fft.rfft(pcm)).argmax() * 24_000 / len(pcm) == pytest.approx(200, abs=1)
    assert pcm.std() == pytest.approx(sound.std() / 2, rel=0.1)


def test_an_ordinary_clip_is_unchanged_also_when_stored_or_streamed():
    pcm = read(encoded(talk(10)))
    np.testing.assert_allclose(pcm, talk(10), atol=1e-4)
    np.testing.assert_array_equal(read(Recording(pcm).to_file()), pcm)
    np.testing.assert_allclose(read(wav_header() + to_s16le(pcm)), pcm, atol=1e-4)


def test_an_mp3_may_have_a_bad_frame():
    clip = encoded(talk(3), "mp3", "libmp3lame")
    assert [round(len(read(data)) / 24_000) for data in (clip + bytes(2000), clip + clip)] == [3, 6]


def test_files_of_different_rates_and_channels_may_be_joined():
    stereo = encoded(np.stack([talk(2, 44_100)] * 2), "mp3", "libmp3lame", 44_100, "stereo")
    pcm = read(encoded(talk(2), "mp3", "libmp3lame") + stereo)
    assert len(pcm) / 24_000 == pytest.approx(4, abs=0.1)
    assert np.abs(np.fft.rfft(pcm[-24_000:])).argmax() == pytest.approx(200, abs=2)


def test_a_file_can_be_read_again_after_it_was_decoded(tmp_path):
    (path := tmp_path / "clip.wav").write_bytes(data := encoded(talk(5)))
    with path.open("rb") as file:
        read_recording(file)
        assert os.lseek(file.fileno(), 0, os.SEEK_CUR) < len(data)
        file.seek(0)
        assert file.read() == data


def test_a_quiet_clip_is_made_louder():
    assert read(encoded(talk(5, level=0.003))).std() == pytest.approx(0.06, abs=0.02)


def test_a_long_clip_is_cut_from_its_first_speech_to_a_lull():
    lead_in = np.zeros(30 * 24_000, np.float32)
    lead_in[5000] = 1  # the click of the record button
    pcm = read(encoded(np.concatenate([lead_in, talk(200)])))
    assert 8 <= len(pcm) / 24_000 <= 10
    assert np.abs(pcm[:12_000]).max() > 0.2 > 0.03 > np.abs(pcm[-120:]).max()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encoded(talk(0.4)), "too short: 0.4 s"),
        (encoded(talk(0.0005)), "too short"),
        (encoded(np.full(72_000, 0.2, np.float32)), "silent"),
        (encoded(np.pad(talk(0.3), 48_000)), "too little speech"),
        (encoded(talk(3) * np.nan, codec="pcm_f32le"), "not finite"),
        (encoded(talk(5))[:150_000], "incomplete"),
        (encoded(talk(5), "aiff", "pcm_s16be")[:150_000], "incomplete"),
        (b"", "not audio"),
        (b"<html>Not found</html>" * 99, "not audio"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not audio"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_a_voice_is_told_why(data, cause):
    with pytest.raises(RequestError, match=cause):
        read(data)
