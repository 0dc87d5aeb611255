"""The headers of WAV and FLAC files, which state a length that is not known until the end."""

import struct

from .format import AudioFormat

WAV_TAGS = {"pcm_s16le": 1, "pcm_f32le": 3, "alaw": 6, "mulaw": 7}
UNKNOWN_SIZE = 0xFFFFFFFF
WAV_HEADER_BYTES = 44
USUAL_FORMAT = AudioFormat()
# In a FLAC file these bytes have the rate, the channels and the depth, and then the samples in 36 bits.
FLAC_COUNT_FIELD = slice(18, 26)


def wav_header(format: AudioFormat = USUAL_FORMAT, samples: int | None = None) -> bytes:
    """Without `samples`, readers go on to the end of the file."""
    width = format.sample_bytes
    size = UNKNOWN_SIZE if samples is None else samples * width
    return struct.pack(
        "<4sI8sIHHIIHH4sI",
        *(b"RIFF", min(size + WAV_HEADER_BYTES - 8, UNKNOWN_SIZE), b"WAVEfmt ", 16),
        *(WAV_TAGS[format.encoding], 1, format.rate, width * format.rate, width, 8 * width),
        *(b"data", min(size, UNKNOWN_SIZE)),
    )


def flac_with_length(start: bytes, samples: int) -> bytes:
    """`start` is the first bytes of a file that states no length."""
    field = (int.from_bytes(start[FLAC_COUNT_FIELD]) | samples).to_bytes(8)
    return start[: FLAC_COUNT_FIELD.start] + field + start[FLAC_COUNT_FIELD.stop :]
