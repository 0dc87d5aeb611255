"""Audio files that would cost far more to decode than their size suggests."""

import asyncio
import io
import struct
import threading
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import psutil
import pytest
from support.serving import has_ended, wait_until
from support.voice_files import encoded, talk

from voxtick.common.errors import RequestError
from voxtick.gateway.models.clip_encoder import ClipEncoder
from voxtick.gateway.models.usage import Usage
from voxtick.voices import audio_file
from voxtick.voices.audio_file import read_audio

MP3 = encoded(talk(1), "mp3", "libmp3lame")


def _crc(data, polynomial, bits):
    value = 0
    for byte in data:
        value ^= byte << bits - 8
        for _ in range(8):
            value = value << 1 ^ (polynomial if value >> bits - 1 else 0)
    return value.to_bytes(bits // 8)


def flac_frame(number, samples, channels=1, rate=None):
    """Each channel is a constant, which takes three bytes. Without `rate`, the file's holds."""
    header = b"\xff\xf8" + bytes([0x7D if rate else 0x70, channels - 1 << 4 | 8]) + chr(number).encode()
    header += struct.pack(">H", samples - 1) + (struct.pack(">H", rate) if rate else b"")
    frame = header + _crc(header, 0x107, 8) + b"\0\x10\0" * channels
    return frame + _crc(frame, 0x18005, 16)


def flac(rate, samples, frames=1, channels=1):
    format = rate << 44 | channels - 1 << 41 | 15 << 36
    header = b"fLaC\x80\0\0\x22" + struct.pack(">HH6xQ16x", samples, samples, format)
    return header + b"".join(flac_frame(number, samples, channels) for number in range(frames))


def wav(rate, channels=1, frames=100):
    data = bytes(2 * channels * frames)
    format = struct.pack("<IHHIIHH", 16, 1, channels, rate, 0, 2 * channels, 16)
    body = b"WAVEfmt " + format + b"data" + struct.pack("<I", len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


def repacked(clip, packets, container="matroska"):
    """A file with the track of `clip`, whose packets are these bytes."""
    with av.open(io.BytesIO(clip)) as source, av.open(data := io.BytesIO(), "w", container) as file:
        stream = file.add_stream_from_template(source.streams.audio[0])
        for number, content in enumerate(packets):
            packet = av.Packet(content)
            packet.stream, packet.pts, packet.dts = stream, number, number
            packet.time_base = source.streams.audio[0].time_base
            file.mux(packet)
    return data.getvalue()


def one_huge_packet():
    """It holds 2 GB of samples, and FFmpeg decodes a packet at once."""
    return repacked(flac(48_000, 65_535, channels=8), [flac_frame(0, 65_535, 8) * 2000])


def rate_that_drops_to_1_hz():
    return repacked(
        flac(24_000, 4096), [flac_frame(n, 4096, rate=1 if n > 20 else 24_000) for n in range(30)]
    )


def rate_that_keeps_changing():
    return repacked(flac(24_000, 16), [flac_frame(n, 16, rate=12_000 << n % 2) for n in range(200)])


def _box(kind, content):
    return struct.pack(">I", 8 + len(content)) + kind + content


def inflating_header(size=2**30):
    """An M4A whose compressed header claims to be of this size."""
    packed = _box(b"cmvd", struct.pack(">I", size) + zlib.compress(bytes(2**20)))
    return _box(b"ftyp", b"M4A \0\0\0\0") + _box(b"moov", _box(b"cmov", _box(b"dcom", b"zlib") + packed))


def with_id3(clip, kind, content):
    """An ID3v2.3 tag of one frame, in front of an MP3 or a FLAC."""
    frame = kind + struct.pack(">IH", len(content), 0) + content
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame + clip


def with_cover(clip, side):
    """The cover is a black PNG of `side` by `side` pixels."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(np.zeros((side, 1 + side // 8), np.uint8), 1))
    picture = b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
    return with_id3(clip, b"APIC", b"\0image/png\0\3\0" + picture)


def seconds_of(data, limit=300):
    return len(read_audio(io.BytesIO(data), 24_000, limit)) / 24_000


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: flac(1, 4096), "sample rate is 1 Hz, and must be 4,000 to 768,000 Hz"),
        (lambda: wav(2**31 - 1), "sample rate is 2,147,483,647 Hz"),
        (lambda: wav(8000, channels=200), "200 channels, and the limit is 64"),
        (rate_that_drops_to_1_hz, "sample rate is 1 Hz"),
        (rate_that_keeps_changing, "change more than 100 times"),
        (lambda: flac(655_350, 65_535, 200, channels=8), "too much audio for its size"),
        (one_huge_packet, "more than 48 MiB of memory"),
        (inflating_header, "more than 48 MiB of memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_is_refused_with_the_cause_and_costs_the_caller_little(make, cause):
    data = make()
    tracemalloc.start()
    try:
        with pytest.raises(RequestError, match=cause):
            seconds_of(data)
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()


def test_hours_in_a_few_kilobytes_are_read_only_as_far_as_asked_and_never_to_the_end():
    hours = flac(4000, 65_535, 500)
    assert 20 < seconds_of(hours, 20) < 20 + 65_535 / 4000
    with pytest.raises(RequestError, match=r"too much audio for its size: 6,914 bytes give over 655 s"):
        read_audio(io.BytesIO(hours), 4000)


def test_a_file_that_gives_too_little_audio_for_its_processor_time_is_stopped(monkeypatch):
    monkeypatch.setattr(audio_file, "PROCESSOR_SECONDS", 0.001)
    with pytest.raises(RequestError, match=r"more than 0\.001 s for 30 s of audio"):
        seconds_of(MP3 + bytes(20_000_000))


def test_a_cover_of_any_size_and_tags_in_any_encoding_do_no_harm():
    bad_comment = encoded(talk(1), "flac", "flac").replace(b"=Lavf", b"=\xe9\xff\xfe\xe9")
    assert b"\xe9\xff\xfe\xe9" in bad_comment
    for data in (with_cover(MP3, 16_000), with_id3(MP3, b"TIT2", b"\3\xff\xe9"), bad_comment):
        assert seconds_of(data) == pytest.approx(1, abs=0.05)


def test_decoders_are_few_are_kept_and_are_replaced_when_killed():
    def decoders():
        children = (each for each in psutil.Process().children() if not has_ended(each.pid))
        return {each for each in children if "voxtick.voices.decoder_process" in each.cmdline()}

    clips = [encoded(talk(length)) for length in range(1, 9)]
    with ThreadPoolExecutor(len(clips)) as pool:
        assert list(pool.map(seconds_of, clips)) == list(range(1, 9))
    before = decoders()
    assert 1 <= len(before) <= audio_file.MAX_DECODERS
    assert seconds_of(clips[0]) == 1 and decoders() == before
    for each in before:
        each.kill()
    wait_until(lambda: all(has_ended(each.pid) for each in before))
    assert seconds_of(clips[0]) == 1


def test_callers_who_leave_cannot_have_a_codec_read_several_clips_at_once():
    reads, may_end = [], threading.Event()

    def read():
        reads.append(None)
        may_end.wait()
        raise RequestError("it is damaged")

    async def leave_three_times():
        encoder = ClipEncoder([], usage := Usage())
        for _ in range(3):
            request = asyncio.create_task(encoder.encode(read))
            await asyncio.sleep(0.01)
            request.cancel()
        await asyncio.wait([request])
        may_end.set()
        await usage.is_unused.wait()

    asyncio.run(leave_three_times())
    assert len(reads) == 1
