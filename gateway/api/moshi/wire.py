"""The messages of moshi-server's websocket."""

import math
import struct
from typing import Annotated, Literal

import msgpack
import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ....common.errors import RequestError
from ....engine.interface.config import explain
from ...session.request import Chunk, Output
from ...streams.events import Spoken
from ...web.decoding import decode

Format = Literal["OggOpus", "Pcm", "OggOpusMessagePack", "PcmMessagePack"]


class Text(BaseModel):
    type: Literal["Text"] = "Text"
    text: str


class InlineVoice(BaseModel):
    type: Literal["Voice"]
    embeddings: list[float] = Field(fail_fast=True)
    shape: list[Annotated[int, Field(gt=0)]] = Field(max_length=8, fail_fast=True)

    def array(self) -> np.ndarray:
        if math.prod(self.shape) != len(self.embeddings):
            raise RequestError(f"a voice of shape {self.shape} cannot have {len(self.embeddings)} values")
        return np.array(self.embeddings).reshape(self.shape)


class Eos(BaseModel):
    type: Literal["Eos"] = "Eos"


ClientMessage = Text | InlineVoice | Eos
_CLIENT_MESSAGE: TypeAdapter[ClientMessage] = TypeAdapter(
    Annotated[ClientMessage, Field(discriminator="type")]
)


def parse(frame: str | bytes) -> ClientMessage:
    if isinstance(frame, str):
        return Eos() if frame == "\0" else Text(text=frame)
    if frame == b"\0":
        return Eos()
    if (fields := decode(frame)) is None:
        raise RequestError("bad message: a binary frame must be one msgpack map, or the byte 0")
    try:
        return _CLIENT_MESSAGE.validate_python(fields)
    except ValidationError as error:
        raise RequestError(f"bad message: {explain(error)}") from None


_PACKER = msgpack.Packer()  # only for the event loop's thread


def _pack(**fields: object) -> bytes:
    return _PACKER.pack(fields)


_AUDIO_PREFIX = _pack(type="Audio", pcm=[])[:-1]  # up to the list
_PACKED_FLOAT = np.dtype([("marker", "u1"), ("value", ">f4")])


def pack_audio(pcm: np.ndarray) -> bytes:
    """What msgpack makes of a list of single floats, without a Python object for each."""
    floats = np.empty(len(pcm), _PACKED_FLOAT)
    floats["marker"], floats["value"] = 0xCA, pcm
    return _AUDIO_PREFIX + struct.pack(">BH", 0xDC, len(pcm)) + floats.tobytes()


class Encoder:
    """Makes one stream's outgoing frames. The formats without MessagePack send audio and nothing else."""

    def __init__(self, format: Format) -> None:
        self.sends_maps = format.endswith("MessagePack")
        self.is_opus = format.startswith("OggOpus")

    def ready(self, warning: str | None) -> list[bytes]:
        return self._map(type="Ready", warning=warning) if warning else self._map(type="Ready")

    def error(self, error: RequestError) -> list[bytes]:
        return self._map(type="Error", message=str(error), code=error.code)

    def translate(self, outputs: list[Output]) -> list[bytes]:
        """It leaves out every other kind of output, since an unknown type of message crashes Unmute."""
        frames: list[bytes] = []
        for output in outputs:
            if isinstance(output, Chunk):
                frames.append(self._audio(output.data))
            elif isinstance(output, Spoken):
                frames += self._map(
                    type="Text", text=output.text, start_s=output.start_s, stop_s=output.stop_s
                )
        return frames

    def _audio(self, data: bytes) -> bytes:
        if not self.sends_maps:
            return data
        return _pack(type="OggOpus", data=data) if self.is_opus else pack_audio(np.frombuffer(data, "<f4"))

    def _map(self, **fields: object) -> list[bytes]:
        return [_pack(**fields)] if self.sends_maps else []
