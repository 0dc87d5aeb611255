"""ElevenLabs' settings and errors."""

import re
from typing import cast

from pydantic import BaseModel

from ....common.errors import RequestError
from ...audio.format import AnyEncoding, AudioFormat
from ..vendors.wire import Lenient, Speed

KEY_HEADER = "xi-api-key"
ENCODINGS = {"pcm": "pcm_s16le", "wav": "pcm_s16le", "ulaw": "mulaw"}
_FORMAT = re.compile(r"(pcm|wav|ulaw|alaw|mp3|opus)_([0-9]{4,5})(?:_([0-9]{1,3}))?")


class VoiceSettings(Lenient):
    speed: Speed | None = None


class Query(Lenient):
    output_format: str = "mp3_44100_128"

    @property
    def is_wav(self) -> bool:
        return self.output_format.startswith("wav")

    def format(self, settings: VoiceSettings | None = None) -> AudioFormat:
        parts = _FORMAT.fullmatch(self.output_format)
        if not (parts and 8000 <= int(parts[2]) <= 48_000):
            raise RequestError(
                f"bad query: output_format is {self.output_format[:40]!r}: give one such as mp3_44100_128, "
                "pcm_24000, wav_16000, ulaw_8000, alaw_8000 or opus_48000_64, at 8000 to 48000 Hz",
                field="output_format",
            )
        encoding = cast(AnyEncoding, ENCODINGS.get(parts[1], parts[1]))
        bit_rate = 1000 * int(parts[3]) if parts[3] and encoding in ("mp3", "opus") else None
        return AudioFormat(encoding, int(parts[2]), (settings and settings.speed) or 1, bit_rate)


class Detail(BaseModel):
    status: str
    code: str
    message: str


class ElevenLabsError(BaseModel):
    detail: Detail


def error_body(error: RequestError, status: int) -> ElevenLabsError:
    return ElevenLabsError(detail=Detail(status=error.code, code=error.code, message=str(error)))
