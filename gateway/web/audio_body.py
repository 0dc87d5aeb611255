"""The body of a response that holds audio."""

import json
from typing import Literal, Self

from ...engine.interface.slots import SAMPLE_RATE
from ..audio.format import AudioFormat
from ..audio.headers import flac_with_length, wav_header
from ..session.request import Chunk, Output
from ..session.session import Session

EVENT_STREAM = "text/event-stream"
FileType = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]
MEDIA_TYPES: dict[str, str] = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}


class AudioBody:
    """An audio file as it is made. A dialect with an envelope for the bytes overrides `wrap` and `ending`."""

    def __init__(self, format: AudioFormat, is_wav: bool = False, is_whole: bool = False) -> None:
        """With `is_whole` it is held until the end, so that its header can state its length."""
        self.format, self.is_wav = format, is_wav
        self.is_whole = is_whole or format.encoding == "flac"  # libsndfile cannot read one without.
        self.media_type = MEDIA_TYPES.get("wav" if is_wav else format.encoding, MEDIA_TYPES["pcm"])
        self._header = wav_header(format) if is_wav else b""

    @classmethod
    def of_type(
        cls, type: FileType, rate: int = SAMPLE_RATE, speed: float = 1, is_whole: bool = False
    ) -> Self:
        encoding = "pcm_s16le" if type == "wav" or type == "pcm" else type
        return cls(AudioFormat(encoding, rate, speed), type == "wav", is_whole)

    @property
    def is_bare(self) -> bool:
        return self.media_type.startswith("audio/")

    def translate(self, outputs: list[Output]) -> list[bytes]:
        return [self.wrap(data)] if (data := self.file_bytes(outputs)) else []

    def file_bytes(self, outputs: list[Output]) -> bytes:
        if not (data := b"".join(output.data for output in outputs if isinstance(output, Chunk))):
            return b""
        header, self._header = self._header, b""
        return header + data

    def with_length(self, start: bytes, seconds: float) -> bytes:
        """Corrects the header in the file's first bytes."""
        samples = round(seconds * self.format.coded_rate)
        if self.is_wav:
            header = wav_header(self.format, samples)
            return header + start[len(header) :]
        return flac_with_length(start, samples) if self.format.encoding == "flac" else start

    def wrap(self, data: bytes) -> bytes:
        return data

    def ending(self, session: Session) -> bytes:
        return b""


def server_sent_event(message: object, name: str | None = None) -> bytes:
    return ((f"event: {name}\n" if name else "") + f"data: {json.dumps(message)}\n\n").encode()
